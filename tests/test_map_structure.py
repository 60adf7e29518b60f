"""The map shows the structure that was planted, and no other: on every level, and in both kinds of drill-down."""

import anndata
import numpy as np
import pytest
import scanpy as sc
from helpers import neighbours_in
from scipy import spatial
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

import cellfathom as cf
from cellfathom.core.graph.neighbors import nearest
from cellfathom.core.graph.walk import Walk, connectivities
from cellfathom.core.humap import repulsion
from cellfathom.core.humap.layout import optimise

N_CELLS = 4_000


def clumping(layout):
    """The density among a point's 8 nearest over that among its 120 nearest. Random points in a disc score 1.1."""
    near, far = spatial.KDTree(layout).query(layout, [9, 121])[0].T
    return np.median((8 / near**2) / (120 / far**2))


def islands(layout):
    """Join points within 2.5% of the map's width, or as much further as fewer points lie apart."""
    reach = 0.025 * np.ptp(layout, axis=0).max() * np.sqrt(max(N_CELLS / len(layout), 1))
    return DBSCAN(reach, min_samples=1).fit_predict(layout)


def largest_island(layout):
    return np.bincount(islands(layout)).max() / len(layout)


def shown(layout):
    return layout[np.isfinite(layout[:, 0])]


def mapped(points, **options):
    return cf.tl.humap(anndata.AnnData(points.astype(np.float32)), use_rep="X", copy=True, **options)


def cloud(n_dims, n_cells=N_CELLS, seed=0):
    return np.random.default_rng(seed).normal(size=(n_cells, n_dims))


@pytest.mark.parametrize("n_dims", [2, 3, 5, 30])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_cloud_is_one_smooth_piece_on_every_level(n_dims, seed):
    adata = mapped(cloud(n_dims, seed=seed), fractions=(0.4, 0.4), rng=seed)
    for key in ("X_humap", "X_humap_1", "X_humap_2"):
        assert largest_island(shown(adata.obsm[key])) >= 0.98
        assert clumping(shown(adata.obsm[key])) < 1.4


def test_a_cloud_in_a_scanpy_graph_is_smooth():
    adata = anndata.AnnData(cloud(5))
    sc.pp.neighbors(adata, use_rep="X", method="gauss", transformer="sklearn")
    cf.tl.humap(adata, neighbors_key="neighbors")
    assert largest_island(adata.obsm["X_humap"]) >= 0.98
    assert clumping(adata.obsm["X_humap"]) < 1.4


def test_the_grid_grows_with_the_number_of_cells(monkeypatch):
    monkeypatch.setitem(repulsion._MOST_NODES, 2, 16)
    assert clumping(mapped(cloud(5, 12_000)).obsm["X_humap"]) < 1.2


def test_a_dense_centre_has_no_ripples():
    layout = mapped(cloud(30, 12_000)).obsm["X_humap"]
    counts = np.histogram2d(*layout.T, bins=10, range=[[-4, 4], [-4, 4]])[0]
    assert counts.var() < 0.6 * counts.mean()  # random points have a variance of their mean


def test_a_lineage_holds_together_where_few_cells_join_two_states():
    rng = np.random.default_rng(0)
    time = np.concatenate([rng.normal(0, 1, 1_900), rng.uniform(0, 12, 200), rng.normal(12, 1, 1_900)])
    adata = mapped(np.column_stack([time, 0.7 * cloud(4)]))
    assert largest_island(adata.obsm["X_humap"]) >= 0.98
    assert largest_island(shown(adata.obsm["X_humap_1"])) >= 0.98


def test_a_well_connected_group_that_starts_far_away_is_drawn_in():
    points = cloud(5, 1_000).astype(np.float32)
    is_far = points[:, 0] > 1.5
    start = 2 * points[:, :2]
    start[is_far, 0] += 25
    walk = Walk.on(connectivities(nearest(points, 15).to_csr()))
    assert largest_island(optimise(start, walk, springs=0.2)) >= 0.98


def test_separate_types_are_separate_smooth_islands():
    types = np.repeat(range(5), [2_000, 1_200, 600, 170, 30])
    adata = mapped(cloud(8) + 9 * np.eye(8)[types])
    layout = adata.obsm["X_humap"]
    assert adjusted_rand_score(types, islands(layout)) > 0.99
    assert not np.isin(islands(layout)[types == 4], islands(layout)[types != 4]).any()
    assert clumping(layout[types == 0]) < 1.4
    is_landmark = adata.obs["humap_level"].to_numpy() == 1
    assert adjusted_rand_score(types[is_landmark], islands(layout[is_landmark])) > 0.97


def test_smoothness_does_not_cost_the_neighbours():
    points = cloud(2)
    true, drawn = neighbours_in(points), neighbours_in(mapped(points).obsm["X_humap"])
    assert (true[:, :, None] == drawn[:, None]).any(axis=2).mean() > 0.75


def test_the_top_level_keeps_its_neighbours_in_noisy_types():
    rng = np.random.default_rng(0)
    types = rng.integers(4, size=12_000)
    points = cloud(40, len(types)) + 8 * np.eye(40)[types]
    points[:, 4:6] *= 2
    adata = mapped(points, fractions=(0.3, 0.3))
    is_top = adata.obs["humap_level"].to_numpy() == 2
    true, drawn = neighbours_in(points[is_top], 30), neighbours_in(adata.obsm["X_humap_2"][is_top], 30)
    assert (true[:, :, None] == drawn[:, None]).any(axis=2).mean() > 0.3


@pytest.mark.parametrize("context", [False, True])
@pytest.mark.parametrize("level", [1, 2])
def test_an_opened_cloud_is_one_smooth_piece(level, context):
    inside = np.arange(6_000) < N_CELLS
    adata = mapped(cloud(5, len(inside)) + 9 * inside[:, None], fractions=(0.3, 0.3))
    cf.tl.drill_down(adata, inside, recompute=False, level=level, context=context)
    layout = shown(adata.obsm["drill"][inside])
    assert largest_island(layout) >= 0.98
    assert clumping(layout) < 1.4


@pytest.mark.filterwarnings("ignore:There is nothing further to split")
def test_a_recomputed_cloud_is_one_smooth_piece():
    rng = np.random.default_rng(0)
    adata = anndata.AnnData(rng.poisson(np.exp(0.2 * cloud(5) @ rng.normal(size=(5, 300)))).astype(np.float32))
    cf.tl.drill_down(adata, np.ones(N_CELLS, bool))
    assert largest_island(adata.obsm["drill"]) >= 0.98
    assert clumping(adata.obsm["drill"]) < 1.4


@pytest.mark.parametrize("seed", [0, 1])
def test_the_pancreas_is_one_piece(real_data, seed):
    adata = cf.read(real_data("pancreas_endocrine_4k.h5ad"))
    cf.run(adata, rng=seed)
    assert largest_island(adata.obsm["X_humap"]) >= 0.98
