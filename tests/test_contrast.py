import warnings

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from helpers import joined, saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import integrate, sparse, stats

import cellfathom as cf
from cellfathom.core.counts import blocks
from cellfathom.core.markers.significance import log10_p_of_t

COLUMNS = ["mod", "group", "feature", "t", "log10_p", "log10_q", "auc", "log2_fold_change", "pct_in", "pct_out"]


def annotated(values, labels, names="gene{}"):
    obs = pd.DataFrame({"group": pd.Categorical(labels)}, [f"cell{i}" for i in range(len(labels))])
    var = pd.DataFrame(index=[names.format(i) for i in range(values.shape[1])])
    return AnnData(sparse.csr_matrix(values.astype(np.float32)), obs=obs, var=var)


def logged(adata):
    adata = adata.copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    return adata


def table(data, group, mod=None, **options):
    names = (data if mod is None else data[mod]).var_names
    return cf.get.contrast(data, group, mod=mod, **options).set_index("feature").loc[names]


def auc(ours, theirs):
    return stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic / (len(ours) * len(theirs))


def rna_of(mdata, column="lineage"):
    rna = mdata["rna"].copy()
    rna.obs["group"] = mdata.obs[column]
    return rna


@pytest.fixture
def rna(counts):
    return rna_of(counts)


@pytest.mark.parametrize("n_cells", [300, 6_000])
@pytest.mark.parametrize("reference", ["rest", "L1"])
def test_t_p_and_auc_agree_with_scipy(n_cells, reference, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 50_000)
    rna = logged(rna_of(cf.datasets.simulate(n_cells, n_genes=150, n_peaks=10, depth=0.3, damaged=0)))
    labels = rna.obs["group"].astype(str)
    labels = labels.where(~labels.isin(["L0", "L2"]), "L1")
    labels.iloc[:4] = "tiny"
    rna.obs["group"], values = labels, rna.X.toarray().astype(float)
    cf.tl.contrast(rna, "group", reference=reference)
    for group in set(labels) - {reference}:
        ours, theirs = values[labels == group], values[labels != group if reference == "rest" else labels == reference]
        with warnings.catch_warnings(action="ignore"):
            found, expected = table(rna, group), stats.ttest_ind(ours, theirs, equal_var=False)
        p = np.nan_to_num(expected.pvalue, nan=1)
        shown = p > 1e-300
        np.testing.assert_allclose(found["t"], np.nan_to_num(expected.statistic), rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(found["log10_p"][shown], np.log10(p[shown]), rtol=1e-4, atol=1e-4)
        with warnings.catch_warnings(action="ignore"):
            pooled = 2 * stats.t.sf(np.abs(stats.ttest_ind(ours, theirs).statistic), expected.df)
        is_rare = np.where(expected.statistic < 0, (ours > 0).sum(axis=0), (theirs > 0).sum(axis=0)) < 30
        q = stats.false_discovery_control(np.where(is_rare, np.fmax(p, pooled), p))
        np.testing.assert_allclose(found["log10_q"][shown], np.log10(q[shown]), rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(found["auc"], auc(ours, theirs), atol=1e-3)
        np.testing.assert_allclose(found["pct_in"], 100 * (ours > 0).mean(axis=0), atol=1e-3)
        np.testing.assert_allclose(found["pct_out"], 100 * (theirs > 0).mean(axis=0), atol=1e-3)


@given(arrays(np.float32, (12, 3), elements=st.sampled_from([-2.5, -0.5, 0, 0, 0.5, 0.75, 3.25])))
@pytest.mark.filterwarnings("ignore:Modality 'rna' has negative")
def test_auc_is_exact_with_any_ties_and_signs(values):
    values = np.column_stack([values, np.full(12, 0.5)])
    adata = annotated(values, list("aaabbbbccccc"))
    for reference, theirs in {"rest": values[3:], "b": values[3:7]}.items():
        cf.tl.contrast(adata, "group", reference=reference)
        np.testing.assert_allclose(table(adata, "a")["auc"], auc(values[:3], theirs), atol=1e-6)


def test_normalised_values_give_one_answer_on_any_scale_and_counts_the_same_ranks(rna):
    logs, base_two, normalised = logged(rna), rna.copy(), rna.copy()
    sc.pp.normalize_total(normalised)
    sc.pp.normalize_total(base_two)
    sc.pp.log1p(base_two, base=2)
    for adata in (logs, base_two, normalised, rna):
        cf.tl.contrast(adata, "group")
        columns = ["auc", "pct_in", "pct_out"] if adata is rna else COLUMNS[3:]
        np.testing.assert_allclose(table(adata, "L2")[columns], table(logs, "L2")[columns], rtol=1e-3, atol=1e-3)


def test_fold_changes_of_logged_values_are_scanpys(rna):
    logs = logged(rna)
    cf.tl.contrast(logs, "group")
    sc.tl.rank_genes_groups(logs, "group", method="t-test")
    common = table(logs, "L2").query("pct_in > 30 and pct_out > 30")
    theirs = sc.get.rank_genes_groups_df(logs, "L2").set_index("names")["logfoldchanges"]
    np.testing.assert_allclose(common["log2_fold_change"], theirs[common.index], rtol=0.05, atol=0.01)


def test_fold_changes_are_of_linear_means_and_modest_for_a_single_cell():
    values = np.random.default_rng(0).poisson(5, (2_000, 500))
    values[:1_000, 0] *= 4
    values[:, 1], values[0, 1] = 0, 900
    adata = annotated(values, np.repeat(["a", "b"], 1_000))
    cf.tl.contrast(adata, "group")
    np.testing.assert_allclose(table(adata, "a")["log2_fold_change"][:3], [2, 1, 0], atol=0.08)


def test_scaled_values_give_no_fold_change_and_say_why(rna):
    rna = logged(rna)
    cf.tl.contrast(rna, "group", key_added="logs")
    rna.X = stats.zscore(rna.X.toarray())
    with pytest.warns(UserWarning, match="scaled and has no fold changes"):
        cf.tl.contrast(rna, "group")
    found = table(rna, "L0")
    assert found[["log2_fold_change", "pct_in", "pct_out"]].isna().all(axis=None)
    np.testing.assert_allclose(found[["t", "auc"]], table(rna, "L0", key="logs")[["t", "auc"]], atol=1e-3)


@pytest.mark.parametrize(("t", "df"), [(45.0, 50_000.0), (300.0, 600.0), (1e5, 100.0)])
def test_p_does_not_underflow(t, df):
    density = stats.t(df).logpdf
    tail = integrate.quad(lambda x: np.exp(density(x) - density(t)), t, 2 * t, points=[1.01 * t])[0]
    assert log10_p_of_t(np.array([t]), df)[0] == pytest.approx((density(t) + np.log(2 * tail)) / np.log(10), abs=0.01)


def test_tiny_groups_are_skipped_by_name(rna):
    rna.obs["group"] = ["lone", *rna.obs["group"][1:]]
    with pytest.warns(UserWarning, match=r"Skipped .*\['lone'\]"):
        cf.tl.contrast(rna, "group")
    assert list(rna.uns["contrast"]["skipped"]) == ["lone"]
    assert list(cf.get.contrast(rna)["group"].unique()) == ["L0", "L1", "L2", "L3", "L4"]


def test_siblings_in_a_drill_down_leave_other_cells_out(counts):
    inside = counts.obs["lineage"] == "L1"
    counts.obs["zoom_cluster"] = counts.obs["cell_type"].where(inside)
    counts["rna"].X = logged(counts["rna"]).X
    alone = counts[inside].copy()
    cf.tl.contrast(counts, "zoom_cluster")
    cf.tl.contrast(counts, "cell_type", mask_obs=inside, key_added="masked")
    cf.tl.contrast(alone, "cell_type")
    for mod in counts.mod:
        for key in ("contrast", "masked"):
            found, expected = (
                table(d, "L1.2", mod, key=k)[COLUMNS[3:]] for d, k in ((counts, key), (alone, "contrast"))
            )
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=5e-3)


def test_two_masks_are_a_pair_of_groups(counts):
    lineage = counts.obs["lineage"]
    cf.tl.contrast(counts, "lineage", groups="L0", reference="L3", key_added="pair")
    cf.tl.contrast(counts, (lineage == "L0")[::-1], reference=(lineage == "L3").to_numpy())
    found, expected = table(counts, "selection", "rna"), table(counts, "L0", "rna", key="pair")
    np.testing.assert_allclose(found[COLUMNS[3:]], expected[COLUMNS[3:]], atol=1e-4)
    np.testing.assert_allclose(table(counts, "reference", "rna")["t"], -found["t"], atol=1e-4)
    assert counts.obs["contrast_group"].notna().equals(lineage.isin(["L0", "L3"]))


@pytest.mark.parametrize("mod", ["rna", "atac"])
def test_closest_is_the_least_favourable_pair(counts, mod):
    cf.tl.contrast(counts, "lineage", reference="closest")
    pairs = []
    for rival in ("L1", "L2", "L3", "L4"):
        cf.tl.contrast(counts, "lineage", groups="L0", reference=rival, key_added="pair")
        pairs.append(table(counts, "L0", mod, key="pair").drop(columns=["mod", "group", "log10_q", "specificity"]))
    expected = np.take_along_axis(np.array(pairs), np.array(pairs)[:, :, :1].argmin(axis=0)[None], axis=0)[0]
    np.testing.assert_allclose(table(counts, "L0", mod)[pairs[0].columns], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("form", ["counts", "paired insertions", "binarised", "logged"])
@pytest.mark.parametrize("per_cell", [150, 2_000])
def test_depth_makes_no_marker_peaks_but_planted_ones_are_found(form, per_cell):
    rng = np.random.default_rng(0)
    rates = np.outer(rng.lognormal(0, 0.5, 1_000), rng.dirichlet(np.ones(3_000))) * per_cell
    typical = rates.mean(axis=1, keepdims=True)
    rates[:, :40] = typical * np.kron([[2, 8], [8, 2]], np.ones((500, 20)))
    values = rng.poisson(rates)
    values[500:] = rng.binomial(values[500:], 1 / 3)
    values = {"binarised": values > 0, "paired insertions": 2 * values}.get(form, values)
    atac = annotated(values, np.repeat(["deep", "thinned"], 500), "chr1:{0}000-{0}500")
    atac = logged(atac) if form == "logged" else atac
    cf.tl.contrast(atac, "group")
    found = table(atac, "deep")
    called = found["log10_q"].to_numpy() < np.log10(0.05)
    assert called[:40].mean() > 0.9
    assert called[40:].sum() <= 5
    assert (found["log10_p"][40:] < np.log10(0.05)).mean() < 0.065
    assert abs(found["log2_fold_change"][40:].median()) < 0.1


@pytest.mark.parametrize("form", ["counts", "binarised", "logged"])
def test_a_thinned_half_of_a_real_cell_type_has_no_marker_peaks(real_data, form):
    mdata, rng = cf.read(real_data("snare_cortex_10k.h5mu")), np.random.default_rng(0)
    atac = mdata["atac"][mdata.obs["cell_type"] == "E2Rasgrf2"].copy()
    atac.obs["thinned"] = rng.random(atac.n_obs) < 0.5
    kept = np.repeat(np.where(atac.obs["thinned"], 1 / 3, 1), np.diff(atac.X.indptr))
    atac.X.data[:] = rng.binomial(atac.X.data.astype(int), kept).clip(max=1 if form == "binarised" else None)
    with warnings.catch_warnings(action="ignore"):
        atac = logged(atac) if form == "logged" else atac
    cf.tl.contrast(atac, "thinned")
    assert cf.get.contrast(atac)["log10_q"].min() > np.log10(0.05)


def test_cells_are_paired_by_barcode_and_may_lack_a_modality(counts):
    atac = counts["atac"][np.random.default_rng(0).permutation(counts.n_obs)[:900]].copy()
    mdata = joined(rna=counts["rna"].copy(), atac=atac.copy())
    mdata.obs["lineage"] = atac.obs["lineage"] = counts.obs["lineage"]
    cf.tl.contrast(mdata, "lineage")
    cf.tl.contrast(atac, "lineage")
    assert list(cf.get.contrast(mdata).columns) == [*COLUMNS, "specificity"]
    pd.testing.assert_frame_equal(cf.get.contrast(mdata, mod="atac"), cf.get.contrast(atac))
    pd.testing.assert_frame_equal(cf.get.contrast(mdata["atac"].copy()), cf.get.contrast(atac))


def test_dask_gives_the_same(rna):
    import dask.array

    lazy = rna.copy()
    lazy.X = dask.array.from_array(rna.X.toarray(), chunks=(400, -1))
    for adata in (rna, lazy):
        cf.tl.contrast(adata, "group", reference="L0")
    np.testing.assert_allclose(table(lazy, "L1")[COLUMNS[3:]], table(rna, "L1")[COLUMNS[3:]], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("values_to_plot", [None, "logfoldchanges"])
def test_scanpy_reads_and_plots_the_result(counts, values_to_plot):
    cf.tl.contrast(counts, "lineage", **({"n_markers": None} if values_to_plot else {}))
    ours, theirs = (
        cf.get.contrast(counts, "L1", mod="rna"),
        sc.get.rank_genes_groups_df(counts["rna"], "L1", key="contrast"),
    )
    assert theirs["names"].tolist() == ours["feature"].tolist()[: 600 if values_to_plot else 100]
    np.testing.assert_array_equal(theirs["scores"], ours["t"][: len(theirs)])
    plot = sc.pl.rank_genes_groups_dotplot(
        counts["rna"], key="contrast", n_genes=2, dendrogram=False, values_to_plot=values_to_plot, return_fig=True
    )
    plot.make_figure()
    assert list(plot.var_names[2:4]) == ours["feature"][:2].tolist()


@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
def test_any_label_survives_saving(counts, tmp_path, suffix):
    counts.obs["type"] = counts.obs["lineage"].cat.rename_categories(["CD4/CD8", "naïve $T$", "7", "a.b", "names"])
    cf.tl.contrast(counts, "type")
    again = saved_and_read(counts, tmp_path, suffix)
    pd.testing.assert_frame_equal(cf.get.contrast(again).astype(object), cf.get.contrast(counts).astype(object))
    assert len(sc.get.rank_genes_groups_df(again["rna"], "CD4/CD8", key="contrast")) == 100


def test_a_result_follows_reordering_and_renaming_and_is_otherwise_stale(rna):
    cf.tl.contrast(rna, "group")
    before = table(rna, "L0")["t"]
    rna = rna[::-1, ::2].copy()
    rna.obs["group"] = rna.obs["group"].cat.rename_categories({"L0": "L1", "L1": "L0"})
    pd.testing.assert_series_equal(table(rna, "L1")["t"], before[::2])
    with pytest.raises(ValueError, match="stale"):
        cf.get.contrast(rna[:1_000].copy())
    rna.obs["group"] = rna.obs["group"].to_numpy()[::-1]
    with pytest.raises(ValueError, match="stale"):
        cf.get.contrast(rna)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"groupby": "nothing"}, KeyError, "not a column"),
        ({"groupby": "time"}, ValueError, "continuous"),
        ({"groupby": "batch"}, ValueError, "nothing to contrast"),
        ({"groupby": "lineage", "reference": "L9"}, KeyError, "`reference` names 'L9'"),
        ({"groupby": "lineage", "reference": ["L0", "L1"]}, ValueError, "use masks"),
        ({"groupby": "lineage", "mask_obs": np.zeros(1_500, bool)}, ValueError, "nothing to contrast"),
        ({"groupby": np.arange(1_500) < 20, "reference": np.arange(1_500) > 9}, ValueError, "10 cells are in both"),
        ({"groupby": np.ones(7, bool)}, ValueError, "one boolean for each"),
        ({"groupby": "lineage", "layer": {"atac": "counts"}}, KeyError, "no layer"),
    ],
)
def test_bad_calls_name_the_cause_and_write_nothing(counts, options, error, cause):
    with pytest.raises(error, match=cause):
        cf.tl.contrast(counts, **options)
    assert not counts["rna"].varm
    assert "contrast_group" not in counts.obs


def test_a_random_group_has_no_markers_among_rare_genes():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.geomspace(0.003, 1, 1_500), (6_000, 1_500))
    adata = logged(AnnData(sparse.csr_matrix(counts, dtype=np.float32)))
    cf.tl.contrast(adata, np.arange(6_000) < 200, groups="selection")
    table = cf.get.contrast(adata)
    assert table["log10_p"].min() < -6
    assert table["log10_q"].min() > np.log10(0.05)
