import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import joined, saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from scipy import linalg, stats
from sklearn.datasets import load_iris

import cellfathom as cf
from cellfathom.core.counts import blocks
from cellfathom.core.ordination import alignment, regions, tables
from cellfathom.core.ordination.units import Units

MEDIA = pd.DataFrame(
    [
        [96, 118, 2, 71, 50, 17],
        [122, 136, 11, 76, 49, 41],
        [193, 184, 74, 63, 103, 79],
        [360, 365, 63, 145, 141, 184],
        [511, 593, 57, 217, 172, 306],
        [385, 457, 42, 174, 104, 220],
        [156, 185, 8, 69, 42, 85],
        [1474, 1931, 181, 852, 642, 782],
    ],
    ["farmer", "small business", "executive", "intermediate", "employee", "skilled", "unskilled", "home/retired"],
    ["radio", "television", "national daily", "regional daily", "magazine", "TV magazine"],
)


def analysed(data, *args, **kwargs):
    cf.tl.correspondence(data, *args, **{"n_replicates": 100, **kwargs})
    return data.uns["correspondence"]


def textbook(table, k):
    """Principal coordinates of rows and columns, and inertias, by a dense SVD."""
    share = table / table.sum()
    r, c = share.sum(axis=1), share.sum(axis=0)
    u, s, vt = np.linalg.svd((share - np.outer(r, c)) / np.sqrt(np.outer(r, c)), full_matrices=False)
    return (u * s)[:, :k] / np.sqrt(r)[:, None], (vt.T * s)[:, :k] / np.sqrt(c)[:, None], s**2


def donors(rng, n_genes=200, effect=0.7, n_donors=8, n_groups=5, unevenness=0.3):
    """A row for each donor and group, with noise of both, and the groups' true profiles."""
    profiles = np.exp(rng.normal(size=n_genes) + effect * rng.normal(size=(n_groups, n_genes)))
    profiles /= profiles.sum(axis=1, keepdims=True)
    noise = [rng.lognormal(-0.045, 0.3, (n_donors, g, n_genes)) for g in (1, n_groups)]
    means = 20_000 * rng.lognormal(0, unevenness, (n_donors, n_groups, 1)) * profiles * noise[0] * noise[1]
    data = anndata.AnnData(rng.poisson(means).reshape(-1, n_genes).astype(np.float32))
    data.obs["donor"], data.obs["group"] = np.divmod(np.arange(data.n_obs), n_groups)
    return data, profiles


def covered(rows, truth, centre="centre"):
    shapes = zip(rows[centre][:, :2], rows["covariance"][:, :2, :2], rows["df"], truth, strict=True)
    return [Path(regions.ellipse(*shape, 0.95)).contains_point(point) for *shape, point in shapes]


def on_fitted_axes(profiles, entry):
    features = entry["features"]
    return profiles[:, features["names"].astype(int)] @ features["position"][:, :2] / np.sqrt(entry["inertia"][:2])


def test_media_table_has_the_published_inertias():
    data = anndata.AnnData(MEDIA)
    entry = analysed(data)
    np.testing.assert_allclose(entry["inertia"][:3], [0.01386, 0.00721, 0.00082], atol=5e-6)
    assert entry["inertia"].sum() == pytest.approx(stats.chi2_contingency(MEDIA).statistic / 12_388)
    np.testing.assert_allclose(data.obsm["X_correspondence"], entry["rows"]["position"], atol=1e-6)
    p_values = entry["differences"].set_index(["first", "second"])["p_value"]
    assert p_values["farmer", "executive"] < 1e-6 < 0.05 < p_values["employee", "skilled"]


@given(st.integers(0, 1_000), st.integers(2, 9), st.integers(2, 9))
def test_axes_equal_a_dense_svd(seed, n_rows, n_columns):
    table = np.random.default_rng(seed).integers(1, 1_000, (n_rows, n_columns)).astype(float)
    fit = tables.Correspondence(table[None], 3)
    rows, columns, inertia = textbook(table, fit.points.rows.shape[1])
    signs = np.sign((columns * fit.points.columns).sum(axis=0))
    np.testing.assert_allclose(fit.inertia, inertia[: min(table.shape) - 1], atol=1e-10)
    np.testing.assert_allclose(np.vstack(fit.points), np.vstack([rows, columns]) * signs, atol=1e-6)


@pytest.mark.parametrize("kind", alignment.BOOTSTRAPS)
def test_replicates_equal_refits_one_by_one(kind):
    rng = np.random.default_rng(0)
    parts = donors(rng, 40, n_groups=7)[0].X.reshape(8, 7, 40).astype(float)
    fit, weights = tables.Correspondence(parts, 3), rng.multinomial(8, [1 / 8] * 8, 30)
    found, original, root = fit.reweighted(weights, kind), fit.points.columns, np.sqrt(fit.masses)[:, None]
    for b, table in enumerate(np.tensordot(weights, parts, 1)):
        rows, columns, _ = textbook(table, 5 if kind == "total2" else 3)
        if kind == "partial":
            spread = np.sqrt(fit.inertia[:3])
            rows = table / table.sum(axis=1)[:, None] @ original / spread
            columns, turn = (table / table.sum(axis=0)).T @ fit.points.rows / spread, np.eye(3)
        elif kind == "total3":
            turn = linalg.orthogonal_procrustes(columns * root, original * root)[0]
        else:
            cosines = (columns * root).T @ (original * root) / np.linalg.norm(columns * root, axis=0)[:, None]
            turn, free = np.zeros_like(cosines), list(range(len(cosines)))
            for axis in range(3):
                match = axis if kind == "total1" else free.pop(np.abs(cosines[free, axis]).argmax())
                turn[match, axis] = np.sign(cosines[match, axis])
        np.testing.assert_allclose(found.rows[b], rows @ turn, atol=2e-3)
        np.testing.assert_allclose(found.columns[b], columns @ turn, atol=2e-3)


def test_tied_axes_fail_type_1_and_pass_type_3():
    table = anndata.AnnData(np.full((3, 3), 300) + 600 * np.eye(3, dtype=int))
    spread = [np.trace(analysed(table, bootstrap=f"total{i}")["rows"]["covariance"].sum(axis=0)) for i in (1, 2, 3)]
    assert spread[0] > 2 * spread[1] > 20 * spread[2]


def test_redrawn_counts_are_poisson():
    means = np.array([[0, 1, 3, 30, 100, 101, 5_000, 1e6]])
    draws = tables._poisson(np.repeat(means, 40_000, axis=0))(0).astype(float)
    assert (np.abs(draws.mean(axis=0) - means) <= 4 * np.sqrt(means / 40_000)).all()
    np.testing.assert_allclose(draws.var(axis=0), means[0], rtol=0.04)
    assert np.mean(draws[:, 1] == 0) == pytest.approx(np.exp(-1), abs=0.01)


def test_count_regions_have_the_multinomial_covariance():
    entry = analysed(anndata.AnnData(MEDIA), n_replicates=4_000)
    standard = entry["features"]["position"] / np.sqrt(entry["inertia"][:4])
    for found, counts in zip(entry["rows"]["covariance"], MEDIA[entry["features"]["names"]].to_numpy(), strict=True):
        expected = np.cov(standard.T, fweights=counts, ddof=0) / counts.sum()
        np.testing.assert_allclose(found, expected, atol=0.1 * expected.max())


def test_packets_give_the_spread_of_resampled_cells(counts):
    entry, rna = analysed(counts, "lineage", n_replicates=1_000), counts["rna"]
    scores, depth = counts.obsm["X_correspondence"], np.ravel(rna.X.sum(axis=1))
    ratios = []
    for name, position, found in zip(
        *(entry["rows"][part] for part in ("names", "position", "covariance")), strict=True
    ):
        own = (counts.obs["lineage"] == name).to_numpy()
        influence = (scores[own] - position) * depth[own, None] / depth[own].sum()
        ratios.append(np.trace(found) / (influence**2).sum())
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("n_genes", "effect", "by_condition"), [(200, 0.7, False), (30, 0.1, False), (200, 0.7, True)])
def test_ellipses_of_eight_donors_cover_the_truth(n_genes, effect, by_condition):
    rng, hits = np.random.default_rng(1), []
    for _ in range(80):
        data, profiles = donors(rng, n_genes, effect)
        data.obs["arm"] = data.obs["donor"] % 2
        entry = analysed(data, "group", sample_key="donor", condition_key="arm" if by_condition else None, rng=rng)
        hits += covered(entry["rows"], on_fitted_axes(profiles, entry))
    assert 0.92 <= np.mean(hits) <= 0.98


def test_identical_groups_are_not_told_apart_however_many_genes():
    rng, held_out, fitted, p_values = np.random.default_rng(2), [], [], []
    for _ in range(30):
        data, profiles = donors(rng, 1_000, effect=0, unevenness=0)
        entry = analysed(data, "group", sample_key="donor", rng=rng)
        held_out += covered(entry["rows"], on_fitted_axes(profiles, entry))
        fitted += covered(entry["rows"], on_fitted_axes(profiles, entry), "position")
        p_values += list(entry["differences"]["p_value"])
    assert np.mean(held_out) > 0.88 > 0.2 > np.mean(fitted)
    assert np.mean(np.array(p_values) < 0.05) < 0.12


def test_equal_units_have_hotellings_radius():
    (df,), (inflation,) = Units(np.arange(8), np.zeros(8, dtype=int)).evidence(np.ones((8, 1)))
    assert inflation * regions.squared_radius(0.95, df) == pytest.approx(16 / 6 * stats.f.ppf(0.95, 2, 6))
    assert regions.squared_radius(0.95, np.inf) == pytest.approx(stats.chi2.ppf(0.95, 2))


def test_units_are_drawn_within_their_stratum():
    weights = Units(np.arange(7), np.array([0, 1, 0, 1, 0, 1, 1])).draw(50, np.random.default_rng(0))
    assert (weights[:, [0, 2, 4]].sum(axis=1) == 3).all()
    assert (weights.sum(axis=1) == 7).all()


def test_a_hull_leaves_out_the_outer_replicates():
    cloud = np.random.default_rng(0).normal(size=(2_000, 2)) @ [[3, 1], [0, 0.2]]
    assert Path(regions.hull(np.zeros(2), cloud, np.inf, 0.9)).contains_points(cloud).mean() == pytest.approx(0.9, 0.02)


def test_a_group_is_missing_from_replicates_without_its_donors():
    data = donors(np.random.default_rng(0))[0]
    data = data[data.obs.eval("(group != 0 or donor < 3) and (group != 1 or donor < 2)")].copy()
    with pytest.warns(UserWarning, match=r"no region.*\['1'\]"):
        entry = analysed(data, "group", sample_key="donor", n_replicates=2_000, bootstrap="total3")
    np.testing.assert_allclose(entry["rows"]["absent"][:3], [(5 / 8) ** 8, (6 / 8) ** 8, 0], atol=0.02)
    assert np.isnan(entry["rows"]["df"]).tolist() == [False, True, False, False, False]
    assert entry["differences"]["p_value"].isna().sum() == 4
    assert len(cf.pl.correspondence(data, n_features=0, regions="hull", show=False).patches) == 4


def test_equal_weights_undo_a_huge_donor():
    data = donors(np.random.default_rng(0), unevenness=0)[0]
    before = analysed(data, "group", sample_key="donor", equal_weights=True)["inertia"]
    data.X[:5] *= 50
    np.testing.assert_allclose(analysed(data, "group", sample_key="donor", equal_weights=True)["inertia"], before, 0.05)
    with pytest.warns(UserWarning, match="one or two samples"):
        analysed(data, "group", sample_key="donor")


@pytest.fixture
def iris():
    flowers = load_iris()
    data = anndata.AnnData(flowers.data)
    data.obs["species"] = flowers.target
    return data


@pytest.mark.parametrize("kind", ["partial", "total1"])
def test_pca_equals_a_bootstrap_by_hand(iris, kind):
    entry = analysed(iris, method="pca", bootstrap=kind, n_replicates=1_000)
    x, scores = iris[:, entry["features"]["names"]].X, iris.obsm["X_correspondence"]
    position = np.corrcoef(x.T, scores.T)[:4, 4:]
    np.testing.assert_allclose(entry["inertia"], np.linalg.eigvalsh(np.corrcoef(x.T))[::-1], rtol=1e-4)
    np.testing.assert_allclose(entry["features"]["position"], position, atol=1e-5)

    def replicate(rows):
        if kind == "partial":
            return np.corrcoef(x[rows].T, scores[rows].T)[:4, 4:]
        variances, axes = np.linalg.eigh(np.corrcoef(x[rows].T))
        refit = (axes * np.sqrt(variances))[:, ::-1]
        return refit * np.sign((refit * position).sum(axis=0))

    by_hand = np.std([replicate(rows) for rows in np.random.default_rng(0).integers(150, size=(1_000, 150))], axis=0)
    np.testing.assert_allclose(np.einsum("pii->pi", entry["features"]["covariance"]) ** 0.5, by_hand, rtol=0.15)


def test_pca_puts_groups_at_their_mean_scores(iris):
    entry = analysed(iris, "species", method="pca", bootstrap="total3")
    means = pd.DataFrame(iris.obsm["X_correspondence"]).groupby(iris.obs["species"].to_numpy()).mean()
    np.testing.assert_allclose(entry["rows"]["position"], means, atol=1e-5)
    assert "variance" in cf.pl.correspondence(iris, show=False).get_xlabel()


@pytest.mark.parametrize("method", ["ca", "pca"])
def test_pairing_blocks_and_dask_change_nothing(counts, method, monkeypatch):
    import dask.array

    counts.obs["donor"] = np.arange(counts.n_obs) % 8
    options = {"sample_key": "donor", "method": method, "n_features": 50}
    alone = counts["rna"][:1_000].copy()
    alone.obs = counts.obs.iloc[:1_000].copy()
    expected = analysed(alone, "lineage", **options)["rows"]

    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 40_000)
    partly = joined(atac=counts["atac"], rna=counts["rna"][:1_000][::-1].copy())
    partly.obs[["lineage", "donor"]] = counts.obs[["lineage", "donor"]]
    alone.X = dask.array.from_array(alone.X.toarray(), chunks=(300, -1))
    for data in (partly, alone):
        for part in ("centre", "covariance"):
            np.testing.assert_allclose(analysed(data, "lineage", **options)["rows"][part], expected[part], atol=1e-4)
    np.testing.assert_allclose(partly.obsm["X_correspondence"][:1_000], alone.obsm["X_correspondence"], atol=1e-4)
    assert np.isnan(partly.obsm["X_correspondence"][1_000:]).all()


@pytest.mark.parametrize(("suffix", "groupby", "method"), [(None, "label", "ca"), ("zarr", None, "pca")])
def test_results_survive_saving_and_reordering_but_not_subsetting(counts, tmp_path, suffix, groupby, method):
    counts.obs["label"] = counts.obs["lineage"].cat.rename_categories(lambda name: f"T/NK ${name}_$")
    cf.tl.correspondence(counts, groupby, method=method, mod="atac", n_features=80, n_replicates=20, key_added="mine")
    read = saved_and_read(counts, tmp_path, suffix)
    texts = [
        [text.get_text() for text in cf.pl.correspondence(d, key="mine", show=False).texts]
        for d in (counts, read[::-1])
    ]
    assert texts[0] == texts[1]
    assert len(texts[0]) == (17 if groupby else 13)
    with pytest.raises(ValueError, match="stale"):
        cf.pl.correspondence(read[:100], key="mine")


def test_changed_groups_are_stale(iris):
    analysed(iris, "species", method="pca")
    iris.obs["species"] = np.arange(150) % 2
    with pytest.raises(ValueError, match="have changed"):
        cf.pl.correspondence(iris)


def test_empty_rows_and_columns_are_left_out():
    padded = anndata.AnnData(MEDIA.reindex(index=["none", *MEDIA.index], columns=[*MEDIA, "web"], fill_value=0))
    entry = analysed(padded)
    np.testing.assert_allclose(entry["inertia"], textbook(MEDIA.to_numpy(), 2)[2][:5], atol=1e-10)
    assert list(entry["rows"]["names"]) == list(MEDIA.index)
    assert np.isnan(padded.obsm["X_correspondence"][0]).all()


@given(st.integers(0, 1_000), st.sampled_from(alignment.BOOTSTRAPS), st.sampled_from(["ca", "pca"]), st.booleans())
def test_tiny_sparse_data_gives_finite_points_or_a_reason(seed, kind, method, by_cells):
    rng = np.random.default_rng(seed)
    data = anndata.AnnData(rng.poisson(0.4, (rng.integers(4, 16), rng.integers(2, 12))).astype(np.float32))
    data.obs["group"] = rng.integers(3, size=data.n_obs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            entry = analysed(data, "group" if by_cells else None, method=method, bootstrap=kind, n_replicates=20)
        except ValueError as error:
            entry, reason = None, str(error)
    if entry is None:
        assert any(words in reason for words in ("rows with counts", "at least", "same profile", "only zeros"))
    else:
        assert np.isfinite(entry["rows"]["centre"]).all()
        assert np.isfinite(entry["features"]["centre"]).all()


@pytest.mark.parametrize("shape", ["ellipse", "hull"])
def test_the_plot_draws_what_is_asked(shape):
    data = anndata.AnnData(MEDIA)
    centre = analysed(data)["rows"]["centre"][2]
    ax = cf.pl.correspondence(data, components=(3, 1), group="executive", features=["radio"], regions=shape, show=False)
    assert [text.get_text() for text in ax.texts] == ["executive", "radio"]
    assert ax.patches[0].get_path().contains_point(centre[[2, 0]])
    assert ax.get_ylabel() == "Axis 1 (62.2% of inertia)"
    two = anndata.AnnData(MEDIA[:2])
    analysed(two)
    assert len(cf.pl.correspondence(two, regions=shape, show=False).patches) == 8
    for bad, message in (
        ({"components": (1, 9)}, "from 1 to 4"),
        ({"confidence": 95}, "0.95"),
        ({"features": "web"}, "web"),
    ):
        with pytest.raises((ValueError, KeyError), match=message):
            cf.pl.correspondence(data, **bad)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": None}, "1,000 rows"),
        ({"groupby": "batch"}, "it has 1"),
        ({"groupby": None, "sample_key": "donor"}, "name a `groupby`"),
        ({"resample": "samples"}, "sample_key"),
        ({"sample_key": "batch"}, "at least 3"),
        ({"sample_key": "patchy"}, "missing for"),
        ({"sample_key": "donor", "condition_key": "lineage"}, "paired design"),
        ({"sample_key": "donor", "condition_key": "donor"}, "in each condition"),
        ({"equal_weights": True}, "sample_key"),
        ({"method": "pca", "resample": "counts"}, "method='ca'"),
        ({"method": "pca", "mod": "atac", "n_features": 2_000}, "Lower `n_features`"),
        ({"layer": {"rna": "logged"}}, "needs counts"),
        ({"bootstrap": "total"}, "total1"),
        ({"n_replicates": 2}, "at least 20"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(counts, options, message):
    counts.obs["donor"] = np.arange(counts.n_obs) % 8
    counts.obs["patchy"] = counts.obs["donor"].where(counts.obs["donor"] > 0)
    counts["rna"].layers["logged"] = counts["rna"].X.log1p()
    with pytest.raises(ValueError, match=message):
        cf.tl.correspondence(counts, **{"groupby": "lineage", **options})
    assert "correspondence" not in counts.uns
    assert "X_correspondence" not in counts.obsm


def test_few_donors_are_warned_of():
    with pytest.warns(UserWarning, match="only 4 samples"):
        analysed(donors(np.random.default_rng(0), n_donors=4)[0], "group", sample_key="donor")
