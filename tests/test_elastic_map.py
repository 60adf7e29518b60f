import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import label_error, neighbours_in, saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import cellfathom as cf
from cellfathom.core.grid_maps import elastic, surface
from cellfathom.core.grid_maps.grid import Grid

QUICK = {"use_rep": "points", "shape": 12}


def holding(points):
    return anndata.AnnData(np.abs(points), obsm={"points": points})


def half_pipe(n, seed=0):
    """Cells on three quarters of a cylinder, with their true angle and height."""
    rng = np.random.default_rng(seed)
    angle, height = rng.uniform(-2.3, 2.3, n), rng.uniform(0, 2.5, n)
    adata = holding(np.column_stack([np.sin(angle), height, np.cos(angle) / 2]) + rng.normal(0, 0.01, (n, 3)))
    adata.obs["angle"], adata.obs["height"] = angle, height
    return adata


def core_and_outliers():
    """Three close types that differ in axes 3 and 4, and far outliers that take up the first map."""
    rng = np.random.default_rng(0)
    types = np.repeat([0, 1, 2, 3], [200, 200, 200, 150])
    points = rng.normal(0, 0.1, (750, 5))
    points[:, 2:4] += np.array([(0, 0), (1, 0), (0, 1), (0, 0)])[types]
    angle = rng.uniform(0, 2 * np.pi, 150)
    points[600:, :2] = rng.uniform(60, 200, (150, 1)) * np.column_stack([np.cos(angle), np.sin(angle)])
    adata = holding(points)
    adata.obs["type"] = pd.Categorical(types.astype(str))
    return adata


@pytest.fixture(scope="module")
def _pipe():
    return cf.tl.elastic_map(half_pipe(1_000), **QUICK, copy=True)


@pytest.fixture
def pipe(_pipe):
    return _pipe.copy()


def energy(points, nodes, owners, grid, stretch, bend):
    sheet = nodes.reshape(*grid, -1)
    edges, ribs = (sum(np.sum(np.diff(sheet, order, axis) ** 2) for axis in (0, 1)) for order in (1, 2))
    return np.sum((points - nodes[owners]) ** 2) / len(points) + stretch * edges + bend * grid.size * ribs


@given(
    seed=st.integers(0, 999),
    grid=st.builds(Grid, st.integers(2, 7), st.integers(2, 7)),
    stretch=st.floats(1e-6, 1),
    bend=st.floats(0, 1),
)
def test_each_round_minimises_the_energy_which_never_rises(seed, grid, stretch, bend):
    rng = np.random.default_rng(seed)
    points, start = rng.normal(3, 1, (80, 4)).astype(np.float32), rng.normal(3, 1, (grid.size, 4))
    owners = cdist(points, start).argmin(axis=1)
    nodes, (reported,) = elastic.relax(points, start, grid, stretch, bend, 1)
    assert reported == pytest.approx(energy(points, nodes, owners, grid, stretch, bend), rel=1e-6)
    nudge = rng.normal(0, 0.01, nodes.shape)
    up, down = (energy(points, nodes + way * nudge, owners, grid, stretch, bend) for way in (1, -1))
    assert up == pytest.approx(down, rel=1e-8)  # a quadratic is symmetric about its minimum only
    assert (np.diff(elastic.relax(points, start, grid, stretch, bend)[1]) <= 1e-9).all()


@given(seed=st.integers(0, 999), collapsed=st.booleans())
def test_projection_finds_the_closest_spot_of_any_triangle(seed, collapsed):
    rng = np.random.default_rng(seed)
    mesh, points = rng.normal(size=(2, 2, 3)), rng.normal(size=(30, 3)).astype(np.float32)
    if collapsed:
        mesh[0, 1] = mesh[0, 0]

    def spots(x, y):
        x, y = x[:, None], y[:, None]
        lower = mesh[0, 0] * (1 - x - y) + mesh[0, 1] * x + mesh[1, 0] * y
        return np.where(x + y <= 1, lower, mesh[1, 1] * (x + y - 1) + mesh[1, 0] * (1 - x) + mesh[0, 1] * (1 - y))

    found = surface.onto_triangles(points, mesh)
    np.testing.assert_allclose(np.linalg.norm(spots(*found.positions.T) - points, axis=1), found.residuals, atol=1e-5)
    assert (found.residuals <= cdist(points, spots(*np.indices((61, 61)).reshape(2, -1) / 60)).min(axis=1) + 1e-5).all()


def test_a_flat_sheet_gives_exact_coordinates_also_beyond_its_border():
    rng, grid = np.random.default_rng(0), Grid(4, 6)
    truth, turn = rng.uniform([-1, -1, -2], [6, 4, 2], (300, 3)), stats.ortho_group.rvs(3, random_state=0)
    nodes = np.column_stack([grid.coordinates(), np.zeros(24)]) @ turn
    found = surface.project((truth @ turn).astype(np.float32), nodes, grid)
    np.testing.assert_allclose(found.positions, truth[:, :2], atol=1e-4)
    np.testing.assert_allclose(found.residuals, np.abs(truth[:, 2]), atol=1e-4)


def test_it_unrolls_a_curved_surface(pipe):
    agreement = np.abs(stats.spearmanr(pipe.obsm["X_elastic"], pipe.obs[["angle", "height"]]).statistic[2:, :2])
    entry = pipe.uns["elastic"]
    assert agreement.max(axis=1).min() > 0.95
    assert entry["unexplained"] < 0.002 < 0.05 < entry["unexplained_by_plane"]
    assert entry["unexplained"] == pytest.approx(
        (pipe.obs["elastic_residual"] ** 2).mean() / pipe.obsm["points"].var(0).sum()
    )
    assert (entry["energy"].groupby("epoch")["energy"].diff().dropna() <= 1e-9).all()


def test_softening_stops_on_noise_unless_a_schedule_is_given():
    noise = holding(np.random.default_rng(0).normal(size=(300, 20)))
    cf.tl.elastic_map(noise, **QUICK)
    assert noise.uns["elastic"]["epochs"]["bend"].nunique() == 1
    cf.tl.elastic_map(noise, **QUICK, schedule=[(1e-2, 1e-2), (1e-5, 0)])
    assert noise.uns["elastic"]["epochs"]["bend"].tolist() == [1e-2, 0, 0]


def test_moduli_mean_the_same_at_any_scale_and_grid_size():
    def unexplained(scale, shape):
        adata = holding(half_pipe(1_500).obsm["points"] * scale)
        cf.tl.elastic_map(adata, use_rep="points", shape=shape, schedule=(1e-3, 1e-3))
        return adata.uns["elastic"]["unexplained"]

    assert unexplained(1_024, 20) == pytest.approx(unexplained(1, 20), rel=1e-3)
    assert unexplained(1, 40) == pytest.approx(unexplained(1, 20), rel=0.3)


@pytest.mark.parametrize("points", [np.arange(12.0)[:, None], np.repeat([[0.0, 1], [5, 2]], 6, axis=0)])
@pytest.mark.parametrize("view", ["cells", "smooth", "3d"])
def test_few_cells_on_a_line_or_two_spots_get_finite_places(points, view):
    adata = cf.tl.elastic_map(holding(points), **QUICK, copy=True)
    assert np.isfinite(adata.obsm["X_elastic"]).all()
    assert adata.uns["elastic"]["unexplained"] < 0.01
    assert cf.pl.elastic_map(adata, color="density", view=view, show=False).get_title() == "density on the map"


@pytest.mark.parametrize("schedule", [[], 0.1, [(0, 1)], [(1, -1)], [(1, 1), (1,)], [(np.nan, 1)], "soft"])
def test_a_bad_schedule_is_named(pipe, schedule):
    with pytest.raises(ValueError, match="schedule"):
        cf.tl.elastic_map(pipe, **QUICK, schedule=schedule, key_added="again")
    assert "again" not in pipe.obsm


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_new_cells_land_among_their_like_on_a_saved_and_subset_reference(pipe, tmp_path, suffix):
    reference, new, same = saved_and_read(pipe, tmp_path, suffix)[::-2].copy(), half_pipe(200, seed=1), half_pipe(1_000)
    cf.tl.elastic_project(same, reference)
    np.testing.assert_allclose(same.obsm["X_elastic"], pipe.obsm["X_elastic"], atol=1e-4)
    cf.tl.elastic_project(new, reference)
    beside = cdist(new.obsm["X_elastic"], pipe.obsm["X_elastic"]).argmin(axis=1)
    assert np.abs(new.obs["angle"].to_numpy() - pipe.obs["angle"].to_numpy()[beside]).mean() < 0.07
    assert len(cf.pl.elastic_map(new, color="angle", show=False).collections[0].get_offsets()) == 200


def test_cells_with_rna_alone_land_in_their_lineage(counts):
    reference, query = cf.run(counts[:1_200], copy=True), counts["rna"][1_200:].copy()
    cf.tl.elastic_map(reference, shape=15)
    cf.tl.map_query(query, reference)
    cf.tl.elastic_project(query, reference)
    beside, truth = cdist(query.obsm["X_elastic"], reference.obsm["X_elastic"]).argmin(axis=1), counts.obs["lineage"]
    assert np.mean(truth.to_numpy()[beside] == truth.to_numpy()[1_200:]) > 0.95


def test_a_query_from_another_space_is_refused_or_warned_of(pipe):
    with pytest.raises(ValueError, match="reference itself"):
        cf.tl.elastic_project(pipe, pipe)
    with pytest.raises(KeyError, match="map_query"):
        cf.tl.elastic_project(anndata.AnnData(np.ones((5, 3))), pipe)
    with pytest.raises(ValueError, match="4 columns, not 3"):
        cf.tl.elastic_project(holding(np.ones((5, 4))), pipe)
    with pytest.warns(UserWarning, match="another space"):
        cf.tl.elastic_project(holding(pipe.obsm["points"][:, [1, 2, 0]]), pipe)


def test_a_sheet_is_stale_once_its_space_is_replaced(pipe):
    pipe.obsm["points"] = pipe.obsm["points"][:, ::-1]
    with pytest.raises(ValueError, match="stale"):
        cf.tl.elastic_project(half_pipe(20), pipe)
    with pytest.raises(ValueError, match="stale"):
        cf.pl.elastic_map(pipe, view="3d")


def test_a_zoom_finds_the_dense_core_and_resolves_it(tmp_path):
    adata = cf.tl.elastic_map(core_and_outliers(), **QUICK, copy=True)
    cf.tl.quasi_zoom(adata, shape=12)
    inside, types = np.isfinite(adata.obsm["zoom"][:, 0]), adata.obs["type"]
    np.testing.assert_array_equal(inside, types != "3")
    np.testing.assert_array_equal(inside, adata.obs["zoom_cluster"].notna())
    assert label_error(adata.obsm["X_elastic"][inside], types[inside].astype(str)) > 0.1
    assert label_error(adata.obsm["zoom"][inside], types[inside].astype(str)) == 0
    assert adjusted_rand_score(adata.obs["zoom_cluster"][inside], types[inside]) == 1

    adata = saved_and_read(adata, tmp_path)
    cf.tl.quasi_zoom(adata, "1", groupby="type", basis="zoom", shape=12, key_added="deeper")
    assert (adata.uns["deeper"]["params"]["parent"], adata.uns["deeper"]["n_clusters"]) == ("zoom", 1)
    outer, inner = cf.pl.elastic_map(adata, key="deeper", parent=True, show=False)
    assert [len(ax.collections[0].get_offsets()) for ax in (outer, inner)] == [600, 200]

    query = cf.tl.elastic_project(core_and_outliers(), adata, key="deeper", copy=True)
    np.testing.assert_allclose(query.obsm["deeper"], adata.obsm["deeper"], atol=1e-4)


def test_a_box_and_a_polygon_select_on_any_embedding(pipe):
    x, y = (pipe.obs[name].to_numpy() for name in ("angle", "height"))
    pipe.obsm["X_tsne"] = np.column_stack([x, y])
    cf.tl.quasi_zoom(pipe, basis="tsne", region=[(1, 2), (0, 0)], **QUICK)
    np.testing.assert_array_equal(pipe.obs["zoom_cluster"].notna(), (x > 0) & (x < 1) & (y < 2))
    cf.tl.quasi_zoom(pipe, basis="X_tsne", region=[(0, 0), (2, 0), (0, 2)], **QUICK)
    np.testing.assert_array_equal(pipe.obs["zoom_cluster"].notna(), (x > 0) & (x + y < 2))


def test_a_zoom_into_a_drill_down_can_be_explained_and_drilled_into(analysed):
    cf.tl.drill_down(analysed, ["L0", "L1"], groupby="lineage")
    cf.tl.quasi_zoom(analysed, "L1", groupby="lineage", basis="drill", use_rep="drill_integrated", shape=12)
    inside = analysed.obs["zoom_cluster"].notna()
    assert adjusted_rand_score(analysed.obs["zoom_cluster"][inside], analysed.obs["cell_type"][inside]) > 0.6
    cf.tl.contrast(analysed, "zoom_cluster")
    assert cf.get.contrast(analysed, group="0")["auc"].max() > 0.75
    cf.tl.drill_down(analysed, ["0", "1"], groupby="zoom_cluster", key_added="closer")
    np.testing.assert_array_equal(analysed.obs["closer_cluster"].notna(), analysed.obs["zoom_cluster"].isin(["0", "1"]))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"basis": "zoom"}, ValueError, "would replace"),
        ({"basis": "tsne"}, KeyError, "Set `basis`"),
        ({"region": [(0, 0), (1e-3, 1e-3)]}, ValueError, "at least 10"),
        ({"region": (0, 0, 5, 5)}, ValueError, "corners"),
        ({"region": [(0, 0), (5, 5)], "mask_obs": "left"}, ValueError, "not both"),
        ({"mask_obs": "left", "basis": "right"}, ValueError, "are not on 'right'"),
        ({"mask_obs": "left", "use_rep": "right"}, ValueError, "missing in 'right'"),
        ({"use_rep": "flat"}, ValueError, "identical"),
    ],
)
def test_a_bad_zoom_is_named_and_writes_nothing(pipe, arguments, error, message):
    pipe.obs["left"], pipe.obsm["flat"] = pipe.obs["angle"] < 0, np.ones((1_000, 3))
    pipe.obsm["right"] = np.where(pipe.obs[["left"]], np.nan, pipe.obsm["X_elastic"])
    with pytest.raises(error, match=message):
        cf.tl.quasi_zoom(pipe, **arguments)
    assert "zoom" not in pipe.obsm


def test_the_painted_sheet_shows_each_cells_value_where_the_cell_is(pipe):
    pipe.obs["side"] = np.where(pipe.obs["angle"] < 0, "a", "b")
    pipe.uns["side_colors"] = ["#ff0000", "#0000ff"]

    def under_cells(ax):
        (left, right, bottom, top), image = ax.images[0].get_extent(), ax.images[0].get_array()
        x, y = ((pipe.obsm["X_elastic"] - [left, bottom]) / [right - left, top - bottom] * image.shape[1::-1]).T
        return np.asarray(image[y.astype(int), x.astype(int)])

    height, side, density = map(
        under_cells, cf.pl.elastic_map(pipe, color=["height", "side", "density"], view="smooth", show=False)
    )
    assert stats.spearmanr(height[:, 1], pipe.obs["height"]).statistic > 0.98  # viridis grows greener all the way
    assert np.mean((side[:, 0] > side[:, 2]) == (pipe.obs["side"] == "a")) > 0.97
    crowding = (cdist(pipe.obsm["X_elastic"], pipe.obsm["X_elastic"]) < 0.5).sum(axis=1)
    assert stats.spearmanr(density[:, 1], crowding).statistic > 0.8


def test_pancreas_shows_the_path_from_ductal_to_endocrine_cells(real_data):
    pancreas = cf.read(real_data("pancreas_endocrine_4k.h5ad"))
    cf.pp.reduce(pancreas)
    cf.tl.integrate(pancreas)
    cf.tl.elastic_map(pancreas)
    # Ductal and Ngn3-low cells, Ngn3-high cells, pre-endocrine cells, and the four endocrine types.
    stage = np.array([0, 0, 1, 2, 3, 3, 3, 3])[pancreas.obs["cell_type"].astype(int)]
    beside = stage[neighbours_in(pancreas.obsm["X_elastic"])]
    assert np.mean(np.abs(beside - stage[:, None]) <= 1) > 0.99
    assert all(np.sum(beside[stage == step] == step + 1) > 100 for step in range(3))
    assert (pancreas.uns["elastic"]["energy"].groupby("epoch")["energy"].diff().dropna() <= 1e-9).all()
