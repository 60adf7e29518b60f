import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgba_array
from scipy.spatial.distance import cdist

import cellfathom as cf
from cellfathom.core.grid_maps import som
from cellfathom.core.grid_maps.grid import Grid


def places_of(nodes, columns):
    return np.column_stack([np.asarray(nodes, dtype=int) % columns, np.asarray(nodes, dtype=int) // columns])


@given(seed=st.integers(0, 999), rows=st.integers(2, 5), columns=st.integers(2, 5), sigma=st.floats(0.6, 3))
def test_a_step_is_the_textbook_batch_update(seed, rows, columns, sigma):
    rng = np.random.default_rng(seed)
    points, prototypes = rng.normal(size=(60, 3)).astype(np.float32), rng.normal(size=(rows * columns, 3))
    places = places_of(range(rows * columns), columns)
    pull = np.exp(-(cdist(places, places[cdist(points, prototypes).argmin(axis=1)]) ** 2) / (2 * sigma**2))
    expected = pull @ points / pull.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(som.step(points, prototypes, Grid(rows, columns), sigma), expected, atol=1e-6)


def test_nodes_and_errors_match_brute_force(analysed):
    cf.tl.som(analysed, shape=(7, 9))
    entry, nodes = analysed.uns["som"], analysed.obs["som_node"].astype(int)
    distances = cdist(analysed.obsm["X_integrated"], entry["prototypes"])
    first, second = np.argsort(distances, axis=1)[:, :2].T
    np.testing.assert_array_equal(nodes, first)
    np.testing.assert_array_equal(analysed.obsm["X_som"].round(), places_of(nodes, 9))
    assert entry["quantisation_error"] == pytest.approx(distances.min(axis=1).mean(), rel=1e-5)
    apart = np.abs(places_of(first, 9) - places_of(second, 9)).max(axis=1) > 1
    assert entry["topographic_error"] == pytest.approx(apart.mean())


@pytest.mark.parametrize("shape", [(6, 12), (12, 6)])
def test_it_unfolds_a_rectangle_along_its_longer_side(shape):
    truth = np.random.default_rng(0).random((2_000, 2)) * [2, 1]
    adata = anndata.AnnData(np.column_stack([truth, 0.2 * np.sin(2 * truth[:, 0])]) + 100)
    cf.tl.som(adata, use_rep="X", shape=shape)
    layout = adata.obsm["X_som"][:, :: 1 if shape[1] > shape[0] else -1]
    assert np.abs(np.corrcoef(layout.T, truth.T)[[0, 1], [2, 3]]).min() > 0.99
    assert adata.uns["som"]["topographic_error"] < 0.02


def test_nodes_are_pure_metacells_that_scanpy_aggregates(analysed):
    cf.tl.som(analysed)
    assert pd.crosstab(analysed.obs["som_node"], analysed.obs["lineage"]).max(axis=1).sum() > 0.98 * analysed.n_obs
    metacells = sc.get.aggregate(analysed["rna"], "som_node", "sum")
    assert metacells.n_obs == analysed.obs["som_node"].nunique()
    assert metacells.layers["sum"].sum() == analysed["rna"].X.sum()


@pytest.mark.parametrize("values", [np.arange(12.0)[:, None], np.repeat([[0.0, 1], [5, 2]], 6, axis=0)])
@pytest.mark.parametrize("view", ["grid", "contiguity"])
def test_few_cells_on_a_line_or_two_spots_get_finite_places(values, view):
    adata = anndata.AnnData(values)
    cf.tl.som(adata, use_rep="X", shape=20, sigma=0.05)
    assert np.isfinite(adata.obsm["X_som"]).all()
    assert adata.uns["som"]["quantisation_error"] < 0.5
    assert cf.pl.som(adata, view=view, show=False).collections


def test_the_same_seed_gives_the_same_map(analysed):
    first, second = (cf.tl.som(analysed, shape=4, rng=5, copy=True) for _ in range(2))
    np.testing.assert_array_equal(first.obsm["X_som"], second.obsm["X_som"])
    assert "X_som" not in analysed.obsm


@pytest.mark.parametrize("arguments", [{"shape": 1}, {"shape": (3, 4, 5)}, {"shape": (3.5, 4)}, {"sigma": 0}])
def test_bad_arguments_are_named(analysed, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        cf.tl.som(analysed, **arguments)


@pytest.mark.parametrize("suffix", [None, "zarr"])
def test_squares_show_the_remaining_cells_after_saving_and_subsetting(analysed, tmp_path, suffix):
    cf.tl.som(analysed, shape=(5, 6), key_added="grid")
    later = saved_and_read(analysed, tmp_path, suffix)[::-3].copy()
    later.uns["lineage_colors"] = ["red", "green", "blue", "black", "yellow"]
    squares = cf.pl.som(later, color="lineage", key="grid", show=False).collections[1]
    votes = pd.crosstab(later.obs["grid_node"].astype(int), later.obs["lineage"])
    centres = [path.vertices[:4].mean(axis=0) for path in squares.get_paths()]
    np.testing.assert_allclose(centres, places_of(votes.index, 6), atol=1e-9)
    expected = to_rgba_array(later.uns["lineage_colors"])[votes.to_numpy().argmax(axis=1)]
    np.testing.assert_array_equal(squares.get_facecolor(), expected)


def test_the_net_joins_exactly_the_grids_neighbours():
    adata = anndata.AnnData(np.random.default_rng(0).random((500, 2)))
    cf.tl.som(adata, use_rep="X", shape=(3, 4))
    _, outlines, net = cf.pl.som(adata, view="contiguity", show=False).collections
    centres = pd.DataFrame(adata.obsm["som_contiguity"]).groupby(adata.obs["som_node"].to_numpy(int)).mean()
    ends = places_of(cdist(np.vstack(net.get_segments()), centres).argmin(axis=1), 4)
    assert np.abs(ends[::2] - ends[1::2]).sum(axis=1).tolist() == [1] * 17
    assert len(outlines.get_paths()) == 12


def test_renamed_nodes_are_refused(analysed):
    cf.tl.som(analysed, shape=3)
    analysed.obs["som_node"] = "node " + analysed.obs["som_node"].astype(str)
    with pytest.raises(ValueError, match="no longer holds"):
        cf.pl.som(analysed)
