import itertools
import math
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import joined, saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cellfathom as cf
from cellfathom.core.shapley import shapley as estimators
from cellfathom.store.results.shapley import Shapley


def table(x, prefix="f", **obs):
    names = pd.DataFrame(index=[f"{prefix}{i}" for i in range(x.shape[1])])
    return anndata.AnnData(x, obs=pd.DataFrame(obs, index=[f"c{i}" for i in range(x.shape[0])]), var=names)


def blobs(n_features, n_groups=4, n_cells=80, seed=0):
    rng, codes = np.random.default_rng(seed), np.arange(n_cells) % n_groups
    x = rng.normal(size=(n_groups, n_features))[codes] + rng.normal(size=(n_cells, n_features))
    return x.astype(np.float32), codes


def worth(x, codes, cell, known):
    """The game, straight from its definition, for each row of the boolean `known`."""
    x, others = x.astype(float), np.arange(len(x)) != cell
    centres = np.array([x[(codes == group) & others].mean(axis=0) for group in range(codes.max() + 1)])
    squared = known @ ((x[cell] - centres) ** 2).T + ~known @ ((x[:, None] - centres) ** 2).mean(axis=0).T
    return 1 - np.sqrt(squared[:, codes[cell]]) / np.sqrt(squared).mean(axis=1)


def brute_force(game, n):
    """Shapley's formula. `game` scores rows of booleans."""
    coalitions = np.array(list(itertools.product([False, True], repeat=n)))
    scores, sizes = game(coalitions), coalitions.sum(axis=1)
    weights = np.array([math.factorial(k) * math.factorial(n - k - 1) / math.factorial(n) for k in range(n)])
    return np.array([weights[sizes[~has]] @ (scores[has] - scores[~has]) for has in coalitions.T])


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize(("n_features", "tolerance"), [(12, 1e-5), (16, 0.01)])
def test_values_match_brute_force(n_features, tolerance):
    x, codes = blobs(n_features)
    adata = table(x, group=codes)
    cf.tl.shapley(adata, "group", n_cells=3)
    found = cf.get.shapley(adata, 2)
    columns = adata.var_names.get_indexer(found.feature_names[:-1])
    cells = adata.obs_names.get_indexer(found.instance_names)
    truth = np.array([brute_force(lambda known, c=cell: worth(x, codes, c, known), n_features) for cell in cells])
    assert error(found.values[:, :-1], truth[:, columns]) < tolerance
    assert np.abs(found.values[:, -1]).max() < 1e-12
    np.testing.assert_array_equal(found.data[:, :-1], x[np.ix_(cells, columns)])


def test_remainders_are_players_and_modalities_are_scaled_by_their_weights():
    x, codes = blobs(50)
    mdata = joined(a=table(x[:, :40], "a", group=codes), b=table(100 * x[::, 40:], "b")[::-1].copy())
    cf.tl.shapley(mdata, "group", n_features=8, weights={"a": 3, "b": 1})
    found, names = cf.get.shapley(mdata, "1"), np.array([*mdata["a"].var_names, *mdata["b"].var_names])
    owner = np.array([found.feature_names.index(n) if n in found.feature_names else 8 + (n[0] == "b") for n in names])
    scaled = np.hstack([part * np.sqrt(w / part.var(axis=0).sum()) for part, w in ((x[:, :40], 3), (x[:, 40:], 1))])
    cell = int(found.instance_names[0][1:])
    assert error(found.values[0], brute_force(lambda known: worth(scaled, codes, cell, known[:, owner]), 10)) < 1e-5
    summed = cf.get.shapley(mdata, "1", by="modality").values
    np.testing.assert_allclose(summed[:, 1], found.values[:, np.unique(owner[40:])].sum(axis=1))


@given(st.integers(0, 999), st.integers(2, 60), st.integers(2, 6), st.integers(1, 40), st.integers(1, 5))
def test_rows_add_up_to_the_centroid_function(seed, width, n_groups, n_features, n_permutations):
    x, codes = blobs(width, n_groups, 30, seed)
    adata = table(x, group=codes)
    cf.tl.shapley(adata, "group", n_features=n_features, n_permutations=n_permutations)
    found = Shapley.of(adata)
    np.testing.assert_allclose(
        found.cells["base_value"] + found.values.sum(axis=1), found.cells["closeness"], atol=1e-12
    )
    ends = np.repeat([[False], [True]], width, axis=1)
    truth = [worth(x, codes, cell, ends) for cell in adata.obs_names.get_indexer(found.cells["barcode"])]
    np.testing.assert_allclose(found.cells[["base_value", "closeness"]], truth, atol=1e-4)


def test_sampling_converges_on_the_exact_values(monkeypatch):
    rng = np.random.default_rng(0)
    before, after = rng.exponential(size=(2, 12, 5, 40)) ** 2
    game = before.sum(axis=0), after - before, 1
    exact = estimators.attribute(*game, 1, 0).values
    monkeypatch.setattr(estimators, "EXACT_UP_TO", 0)
    few, many = (error(estimators.attribute(*game, n, 0).values, exact) for n in (64, 16_384))
    assert many < min(few / 5, 0.005)


def test_planted_markers_pull_towards_their_group_and_noise_gets_no_share():
    rng, codes = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 200, 200])
    rates = np.ones((3, 100))
    rates[0, 7], rates[1:, 9] = 8, 8
    noise = sparse.csr_matrix(rng.poisson(0.02, (440, 5_000)).astype(np.float32))
    mdata = joined(rna=table(rng.poisson(rates[codes]).astype(np.float32), group=codes), atac=table(noise, "p"))
    cf.tl.shapley(mdata, "group")
    top = mdata.uns["shapley"]["features"].head(2).set_index("feature")
    assert (top["mean_in"] > top["mean_all"]).to_dict() == {"f7": True, "f9": False}
    assert (top["mean_value"] > 0).all()
    assert mdata.uns["shapley"]["modalities"]["share"][0] > 0.95


@pytest.mark.parametrize(("siblings", "mod"), [(["L0.0", "L0.1"], "rna"), (["L0.2", "L0.3"], "atac")])
def test_siblings_are_credited_to_the_modality_that_differs_and_unlabelled_cells_take_no_part(counts, siblings, mod):
    inside = counts.obs["cell_type"].isin(siblings)
    counts.obs["pair"] = counts.obs["cell_type"].where(inside)
    cf.tl.shapley(counts, "pair", n_cells=None)
    found = Shapley.of(counts)
    assert set(found.cells["barcode"]) == set(counts.obs_names[inside])
    pulls = found.modalities.groupby("mod")["mean_value"].sum()
    assert pulls[mod] > 0.7 * pulls.sum()


def test_unlabelled_cells_change_nothing():
    x, codes = blobs(30)
    whole = table(x, group=pd.Categorical.from_codes(codes - 1, list("abc")))
    part = whole[codes > 0].copy()
    for adata in (whole, part):
        cf.tl.shapley(adata, "group")
    np.testing.assert_allclose(whole.uns["shapley"]["values"], part.uns["shapley"]["values"], atol=1e-6)


def test_weights_come_from_the_integration_or_the_drill_down(analysed):
    cf.tl.shapley(analysed)
    expected = analysed.uns["integrated"]["modalities"]["mean_weight"].to_dict()
    assert analysed.uns["shapley"]["params"]["weights"] == pytest.approx(expected, abs=1e-5)
    cf.tl.drill_down(analysed, analysed.obs["lineage"].isin(["L0", "L1"]), key_added="two")
    cf.tl.shapley(analysed, "two_cluster", key_added="two_shapley")
    own = pd.Series(analysed.uns["two"]["weights"])
    assert analysed.uns["two_shapley"]["params"]["weights"] == pytest.approx((own / own.sum()).to_dict())
    barcodes = cf.get.shapley(analysed, "0", key="two_shapley").instance_names
    assert (analysed.obs.loc[barcodes, "two_cluster"] == "0").all()


def test_a_level_explains_its_landmarks(analysed):
    cf.tl.shapley(analysed, "lineage", level=None, n_cells=None)
    assert set(Shapley.of(analysed).cells["barcode"]) == set(cf.get.landmarks(analysed).index)


def test_a_missing_modality_counts_for_nothing(counts):
    lacking = counts.obs_names[(counts.obs["lineage"] == "L1") | (np.arange(counts.n_obs) < 300)]
    mdata = joined(rna=counts["rna"], atac=counts["atac"][~counts.obs_names.isin(lacking)].copy())
    mdata.obs["lineage"] = counts.obs["lineage"]
    cf.tl.shapley(mdata, "lineage")
    found = cf.get.shapley(mdata, "L0", by="modality")
    np.testing.assert_array_equal(np.abs(found.values[:, 1]) < 1e-12, np.isin(found.instance_names, lacking))
    assert np.isnan(cf.get.shapley(mdata, "L0").data[0, :100]).any()
    assert Shapley.of(mdata).modalities.query("group == 'L1'")["share"].tolist() == pytest.approx([1, 0])
    assert cf.pl.shapley(mdata, "L0", show=False).collections


@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
def test_results_survive_saving_reordering_and_renaming_but_not_relabelling(counts, tmp_path, suffix):
    counts.obs["kind"] = counts.obs["lineage"].cat.rename_categories({"L0": "CD4/CD8"})
    cf.tl.shapley(counts, "kind", n_cells=20)
    expected = cf.get.shapley(counts, "CD4/CD8")
    mdata = saved_and_read(counts, tmp_path, suffix)[::-1].copy()
    mdata.obs["kind"] = mdata.obs["kind"].cat.rename_categories({"CD4/CD8": "L1", "L1": "B"})
    found = cf.get.shapley(mdata, "L1")
    np.testing.assert_array_equal(found.values, expected.values)
    assert (found.feature_names, found.instance_names) == (expected.feature_names, expected.instance_names)
    with pytest.raises(ValueError, match="stale"):
        cf.get.shapley(mdata[:500].copy(), "L1")
    mdata.obs["kind"] = mdata.obs["kind"].to_numpy()[::-1]
    with pytest.raises(ValueError, match="stale"):
        cf.get.shapley(mdata, "L1")


def test_disk_and_dask_give_the_same_values(counts, tmp_path):
    import dask.array

    adata = counts["rna"].copy()
    adata.obs["lineage"] = counts.obs["lineage"]
    adata.write(tmp_path / "rna.h5ad")
    others = [anndata.read_h5ad(tmp_path / "rna.h5ad", backed="r"), adata.copy()]
    others[1].X = dask.array.from_array(adata.X.toarray(), chunks=(400, 200))
    for data in (adata, *others):
        cf.tl.shapley(data, "lineage", n_cells=10)
        np.testing.assert_allclose(data.uns["shapley"]["values"], adata.uns["shapley"]["values"], atol=1e-6)


def test_tiny_groups_are_skipped_by_name_and_others_can_be_chosen():
    x, codes = blobs(20)
    adata = table(x, group=np.where(np.arange(80) < 2, "rare", codes))
    with pytest.warns(UserWarning, match="rare"):
        cf.tl.shapley(adata, "group", n_cells=5)
    among_all = cf.get.shapley(adata, "3").values
    cf.tl.shapley(adata, "group", groups="3", n_cells=5)
    np.testing.assert_allclose(cf.get.shapley(adata, "3").values, among_all, atol=1e-7)
    with pytest.raises(KeyError, match=r"explained groups are \['3'\]"):
        cf.get.shapley(adata, "0")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"groupby": "batch"}, "two groups"),
        ({"groupby": "nothing"}, "not a column"),
        ({"groups": "L9"}, "L9"),
        ({"n_features": 0}, "n_features"),
        ({"level": 1}, "Run cf.tl.humap"),
        ({"weights": {"rna": 1}}, "entry for each"),
        ({"weights": {"rna": 0, "atac": 0}}, "not all zero"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(counts, arguments, cause):
    with pytest.raises((KeyError, ValueError), match=cause):
        cf.tl.shapley(counts, **{"groupby": "lineage", **arguments})
    assert "shapley" not in counts.uns


def test_a_name_in_two_modalities_is_told_apart():
    x, codes = blobs(4)
    mdata = joined(a=table(x[:, :3], group=codes), b=table(x[:, 3:]))
    cf.tl.shapley(mdata, "group")
    assert sorted(cf.get.shapley(mdata, 0).feature_names[:4]) == ["a:f0", "b:f0", "f1", "f2"]


def test_only_get_imports_shap():
    code = (
        "import sys, cellfathom as cf; m = cf.datasets.simulate(200); cf.tl.shapley(m, 'lineage');"
        "cf.pl.shapley(m, 'L0', show=False); print('shap' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "False"


def test_shaps_own_plots_work(counts):
    import shap

    cf.tl.shapley(counts, "lineage", n_cells=30)
    found = cf.get.shapley(counts, "L0")
    assert found.feature_names[0] in [text.get_text() for text in shap.plots.bar(found, show=False).get_yticklabels()]
    shap.plots.beeswarm(found, show=False)
    shap.plots.waterfall(found[0], show=False)
    shap.plots.heatmap(found, show=False)


def test_plots_draw_the_stored_numbers(counts):
    cf.tl.shapley(counts, "lineage", n_cells=30)
    found, features = cf.get.shapley(counts, "L2"), counts.uns["shapley"]["features"].query("group == 'L2'")
    ax = cf.pl.shapley(counts, "L2", n_features=5, remainder=True, cells=found.instance_names[3], show=False)
    dots = np.reshape(ax.collections[0].get_offsets()[:, 0], (30, 7))
    np.testing.assert_allclose(dots[:, :5], found.values[:, :5])
    np.testing.assert_allclose(dots.sum(axis=1), found.values.sum(axis=1))
    np.testing.assert_allclose(ax.lines[0].get_xdata(), dots[3])

    ax = cf.pl.shapley_importance(counts, "L2", mod="atac", n_features=4, show=False)
    expected = features.query("mod == 'atac'")["mean_abs_value"].nlargest(4)
    np.testing.assert_allclose([bar.get_width() for bar in ax.containers[0]], expected)

    ax = cf.pl.shapley_heatmap(counts, show=False)
    column = [text.get_text() for text in ax.get_xticklabels()].index(found.feature_names[0])
    assert abs(ax.collections[0].get_array()[2, column]) == 1

    ax, pulls = (
        cf.pl.shapley_shares(counts, show=False),
        cf.get.shapley(counts, "L2", by="modality").values.mean(axis=0),
    )
    np.testing.assert_allclose([bars[2].get_width() for bars in ax.containers], 100 * pulls / pulls.sum())


def test_cortex_types_are_explained_by_their_known_markers(real_data):
    mdata = cf.read(real_data("snare_cortex_10k.h5mu"))
    cf.tl.shapley(mdata, "cell_type")
    top = mdata.uns["shapley"]["features"].groupby("group")["feature"].agg(lambda names: " ".join(names[:3]))
    for group, marker in {"Ast": "Slc1a2", "OliM": "Plp1", "InP": "Erbb4", "E5Tshz2": "Tshz2"}.items():
        assert marker in top[group]


def test_shares_ignore_that_other_cells_lack_a_modality(analysed):
    half = joined(rna=analysed["rna"].copy(), atac=analysed["atac"][::2].copy())
    half.obs["lineage"] = analysed.obs["lineage"]
    cf.tl.integrate(half)
    for data in (analysed, half):
        cf.tl.shapley(data, "lineage")
    np.testing.assert_allclose(*(data.uns["shapley"]["modalities"]["share"] for data in (analysed, half)), atol=0.07)
