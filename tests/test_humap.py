from itertools import pairwise

import anndata
import numpy as np
import pytest
import scanpy as sc
from helpers import label_error
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cellfathom as cf
from cellfathom.core.graph.walk import Walk
from cellfathom.core.humap import frame, landmarks, layout, repulsion


def islands(sizes, width=10):
    rng = np.random.default_rng(0)
    labels = np.repeat(range(len(sizes)), sizes)
    points = 6 * rng.normal(size=(len(sizes), width))[labels] + rng.normal(size=(len(labels), width))
    return anndata.AnnData(points.astype(np.float32), obs={"island": labels})


@pytest.mark.parametrize("n_dims", [1, 2, 3])
def test_the_grid_gives_the_exact_repulsion(n_dims):
    points = np.random.default_rng(0).uniform(0, 1.5, size=(1_500, n_dims)).astype(np.float32)
    points[:500] *= 0.5
    offsets = points[:, None] - points
    softened = (offsets**2).sum(axis=2, keepdims=True) + repulsion._FINEST_SPACING**2
    pressure = repulsion._PRESSURE * n_dims / 2 / softened ** (n_dims / 2 + 1)
    exact = (offsets * (pressure + repulsion._LONG_RANGE / len(points) / softened)).sum(axis=1)
    assert np.linalg.norm(repulsion.repulsion(points) - exact) < 0.35 * np.linalg.norm(exact)


def test_pinned_points_stay():
    start = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    pinned = np.arange(50) % 2 == 0
    moved = layout.optimise(start, Walk.on(sparse.csr_array(np.eye(50)[::-1])), 1.0, pinned)
    np.testing.assert_array_equal((moved == start).all(axis=1), pinned)


@given(st.integers(10, 120), st.floats(0, 0.2), st.sampled_from([1, 2]), st.sampled_from([0, 1]), st.integers(0, 99))
@settings(max_examples=15)
def test_any_graph_gives_a_finite_map_without_coincident_points(n, density, n_dims, scale, seed):
    rng = np.random.default_rng(seed)
    upper = sparse.triu(sparse.random_array((n, n), density=density, random_state=seed, dtype=np.float32), k=1)
    levels = landmarks.build(sparse.csr_array(upper + upper.T), [0.2, 0.2], 0, rng)
    cells = frame.lay_out(levels, scale * rng.normal(size=(n, 4)).astype(np.float32), n_dims, rng)[0]
    assert cells.dtype == np.float32
    assert frame.spread(cells) == pytest.approx(frame.MAP_SPREAD, rel=1e-3)
    assert len(np.unique(cells, axis=0)) > n / 2


@given(st.integers(5, 200), st.floats(0.005, 0.2), st.floats(0.05, 0.9), st.floats(0, 1), st.integers(0, 99))
def test_any_graph_gives_a_hierarchy_that_reaches_every_component(n, density, fraction, beta, seed):
    upper = sparse.triu(sparse.random_array((n, n), density=density, random_state=seed, dtype=np.float32), k=1)
    graph = sparse.csr_array(upper + upper.T)
    levels = landmarks.build(graph, [fraction] * 2, beta, np.random.default_rng(seed))
    component = sparse.csgraph.connected_components(graph)[1]
    for below, level in pairwise(levels):
        np.testing.assert_array_equal(component[level.cells[level.parents]], component[below.cells])
        np.testing.assert_array_equal(level.parents[np.isin(below.cells, level.cells)], range(len(level.cells)))
        assert level.influence.sum() == n
        assert abs(level.graph - level.graph.T).max() == 0


def test_rare_types_reach_the_top_and_levels_share_a_frame():
    adata = islands([9_000, 3_000, 300, 25, 25])
    cf.tl.humap(adata, use_rep="X", fractions=(0.2, 0.2, 0.2))
    assert adata.uns["humap"]["sizes"].tolist() == [12_350, 2_470, 494, 98]
    assert adata.obs["island"][adata.obs["humap_level"] == 3].nunique() == 5
    for level in (1, 2, 3):
        shown = adata.obs["humap_level"].to_numpy() >= level
        upper, lower = adata.obsm[f"X_humap_{level}"], adata.obsm[f"X_humap_{level - 1}" if level > 1 else "X_humap"]
        np.testing.assert_array_equal(np.isfinite(upper[:, 0]), shown)
        np.testing.assert_array_equal(upper[shown], lower[shown])


@pytest.mark.parametrize(("n_cells", "n_levels"), [(50, 1), (5_000, 1), (5_001, 2), (100_000, 3), (3_000_000, 5)])
def test_levels_follow_the_size(n_cells, n_levels):
    assert len(landmarks.default_fractions(n_cells)) == n_levels


@pytest.mark.parametrize("n_components", [1, 2, 3])
@pytest.mark.parametrize("sizes", [(25, 25), (400, 300, 200)])
def test_islands_stay_apart_in_any_dimension(n_components, sizes):
    adata = islands(sizes)
    cf.tl.humap(adata, use_rep="X", n_components=n_components, beta=0.3)
    assert adata.obsm["X_humap"].shape[1] == n_components
    assert label_error(adata.obsm["X_humap"], adata.obs["island"]) < 0.01


def test_it_maps_a_scanpy_graph_that_has_no_points():
    adata = islands([200, 200, 100])
    sc.pp.neighbors(adata, use_rep="X", key_added="theirs", method="gauss")
    cf.tl.humap(adata, neighbors_key="theirs", key_added="map")
    assert label_error(adata.obsm["map"], adata.obs["island"]) == 0
    assert cf.get.landmarks(adata, key="map")["influence"].sum() == 500


def test_parents_and_influence_agree_and_survive_reordering(analysed):
    cf.tl.humap(analysed, fractions=(0.3, 0.3))
    parents, top = cf.get.parents(analysed), cf.get.landmarks(analysed)
    assert parents[2].value_counts().to_dict() == top["influence"].to_dict()
    assert (cf.get.landmarks(analysed, 1)["parent"][parents[1]].to_numpy() == parents[2]).all()
    assert (analysed.obs["lineage"][parents[2]].to_numpy() == analysed.obs["lineage"]).mean() > 0.97
    assert cf.get.parents(analysed[::-1].copy()).loc[parents.index].equals(parents)
    with pytest.raises(ValueError, match="stale"):
        cf.get.landmarks(analysed[:500].copy())


def test_a_shallower_hierarchy_leaves_no_old_levels(analysed):
    cf.tl.humap(analysed, fractions=(0.3, 0.3))
    cf.tl.humap(analysed, fractions=(0.3,))
    assert "X_humap_2" not in analysed.obsm
