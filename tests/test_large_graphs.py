"""The shortcuts for large graphs, forced on small ones."""

import igraph
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import cellfathom as cf
from cellfathom.core.counts import ranks
from cellfathom.core.graph import communities, locality
from cellfathom.core.graph.spectral import slow_modes
from cellfathom.core.graph.walk import Walk
from cellfathom.core.integrate.entropy import spectral_entropy
from cellfathom.core.linalg import largest


@pytest.fixture(scope="module")
def _mapped():
    return cf.run(cf.datasets.simulate(2_500, n_genes=500, n_peaks=2_000), copy=True)


@pytest.fixture
def mapped(_mapped, monkeypatch):
    monkeypatch.setattr(locality, "_FITS_IN_CACHE", 0)
    return _mapped.copy()


@pytest.mark.parametrize("resolution", [0.3, 1, 3])
def test_communities_from_pieces_are_as_good_as_igraphs(mapped, monkeypatch, resolution):
    graph = sparse.csr_array(mapped.obsp["integrated_connectivities"])
    network = igraph.Graph.Weighted_Adjacency(sparse.csr_matrix(graph), mode="max")
    expected = network.community_leiden("modularity", "weight", resolution=resolution).membership
    monkeypatch.setattr(communities, "_WHOLE_UP_TO", 0)
    found = communities.leiden(graph, resolution, np.random.default_rng(0))
    ours, theirs = (network.modularity(list(labels), "weight", resolution) for labels in (found, expected))
    assert ours > theirs - 0.005
    assert adjusted_rand_score(found, expected) > 0.6


def test_a_renumbered_walk_equals_dense_powers(mapped):
    graph = sparse.random_array((80, 80), density=0.1, random_state=0, format="csr") + sparse.eye_array(80)
    values, steps = np.random.default_rng(0).normal(size=(80, 3)), graph.toarray() / graph.sum(axis=1)[:, None]
    np.testing.assert_allclose(Walk.on(graph).apply(values, 3), steps @ steps @ steps @ values, atol=1e-5)


def test_a_renumbered_map_is_as_faithful(mapped):
    cf.tl.humap(mapped, key_added="again")
    maps = mapped.obsm
    before, after = (cf.metrics.neighborhood_preservation(maps["X_integrated"], maps[k]) for k in ("X_humap", "again"))
    assert after > before - 0.02
    assert cf.metrics.disparity(maps["again"], maps["again_1"]) < 0.01


def test_renumbering_leaves_contiguity_alone(mapped, monkeypatch):
    cf.tl.contiguity(mapped, key_added="renumbered")
    monkeypatch.undo()
    cf.tl.contiguity(mapped)
    np.testing.assert_allclose(*(mapped["atac"].var[f"{key}_ratio"] for key in ("renumbered", "contiguity")), rtol=1e-4)
    np.testing.assert_allclose(mapped.obsm["renumbered"], mapped.obsm["X_contiguity"], atol=1e-3)


def test_renumbering_leaves_spectra_and_paths_alone(mapped, monkeypatch):
    def found():
        walk = Walk.on(sparse.csr_array(mapped.obsp["integrated_connectivities"]))
        values, vectors = slow_modes(walk, 5, np.random.default_rng(0))
        steps = vectors / np.sqrt(walk.degrees)[:, None]
        np.testing.assert_allclose(walk.steps @ steps, steps * values, atol=2e-3)
        demap = cf.metrics.demap(mapped.obsm["X_integrated"], mapped.obsm["X_humap"], n_queries=50)
        return spectral_entropy(walk, np.random.default_rng(0)), demap

    entropy, demap = found()
    monkeypatch.undo()
    assert found() == (pytest.approx(entropy, abs=0.1), pytest.approx(demap))


def test_ranks_do_not_depend_on_the_strips(mapped, monkeypatch):
    monkeypatch.setattr(ranks, "_STRIP", 10**9)
    cf.tl.contrast(mapped, key_added="whole")
    np.testing.assert_array_equal(mapped["atac"].varm["whole_auc"], mapped["atac"].varm["contrast_auc"])


@given(st.lists(st.integers(0, 5), max_size=20), st.none() | st.integers(1, 25))
def test_largest_is_the_head_of_a_stable_sort(values, n):
    assert largest(np.array(values), n).tolist() == sorted(range(len(values)), key=lambda i: -values[i])[:n]
