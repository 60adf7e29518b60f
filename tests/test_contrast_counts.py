"""The test for counts, in every modality, and the normalisation of antibodies."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import joined
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import cellfathom as cf
from cellfathom import store
from cellfathom.core.counts.background import isotype_controls

SIGNIFICANT = np.log10(0.05)
NOISE = {
    "poisson": lambda rng, shape: np.ones(shape),
    "negative binomial": lambda rng, shape: rng.gamma(2, 0.5, shape),
    "bursts": lambda rng, shape: rng.gamma(0.1, 10, shape),
    "heavy tails": lambda rng, shape: rng.lognormal(0, 1.2, shape),
}


def dataset(counts, groups, mod="rna", names=None):
    var = pd.DataFrame(index=names or [f"f{i}" for i in range(counts.shape[1])])
    mdata = joined(**{mod: AnnData(sparse.csr_matrix(counts, dtype=np.float32), var=var)})
    mdata.obs["group"] = pd.Categorical(groups)
    return mdata


def table(mdata, group):
    (adata,) = mdata.mod.values()
    return cf.get.contrast(mdata, group).set_index("feature").loc[adata.var_names]


def markers(mdata, group):
    return set(table(mdata, group).query("specificity > 0").index)


def test_without_overdispersion_it_is_the_g_test():
    rng = np.random.default_rng(0)
    in_first = np.arange(600) < 200
    counts = rng.random((600, 40)) < np.where(in_first[:, None], rng.uniform(0.3, 0.7, 40), 0.4)
    mdata = dataset(counts, np.where(in_first, "a", "b"))
    cf.tl.contrast(mdata, "group")
    observed = np.array([counts[in_first].sum(axis=0), counts[~in_first].sum(axis=0)])
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    g_test = stats.power_divergence(observed, expected, lambda_="log-likelihood")
    np.testing.assert_allclose(table(mdata, "a")["t"] ** 2, g_test.statistic, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(table(mdata, "a")["log10_p"], np.log10(g_test.pvalue), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("n_thinned", [100, 500, 900])
def test_thinning_makes_no_marker_genes_and_p_is_calibrated(noise, n_thinned):
    rng = np.random.default_rng(n_thinned)
    means = np.outer(rng.lognormal(0, 0.5, 1_000), rng.lognormal(-1, 1.8, 1_500))
    counts = rng.poisson(means * NOISE[noise](rng, means.shape))
    counts[:n_thinned] = rng.binomial(counts[:n_thinned], 1 / 3)
    mdata = dataset(counts, np.where(np.arange(1_000) < n_thinned, "thinned", "deep"))
    cf.tl.contrast(mdata, "group")
    genes = table(mdata, "deep")
    assert genes["log10_q"].min() > np.log10(0.01)
    assert 0.02 < (genes["log10_p"] < SIGNIFICANT).mean() < 0.065


def test_planted_genes_are_found_in_the_shallow_half_at_their_fold_change():
    rng = np.random.default_rng(0)
    means = np.outer(np.repeat([1 / 3, 1], 400) * rng.lognormal(0, 0.4, 800), np.ones(1_000))
    means[:400, :20] *= 2
    mdata = dataset(rng.poisson(means * rng.gamma(2, 0.5, means.shape)), np.repeat(["shallow", "deep"], 400))
    cf.tl.contrast(mdata, "group")
    planted = table(mdata, "shallow")[:20]
    assert (planted["log10_q"] < SIGNIFICANT).all()
    assert planted["log2_fold_change"].mean() == pytest.approx(1, abs=0.1)


def test_one_loud_cell_makes_no_marker_but_five_cells_that_agree_do():
    counts = np.random.default_rng(0).poisson(1, (2_000, 300))
    counts[0, 0] = 200
    counts[:5, 1] = 20
    mdata = dataset(counts, ["few"] * 5 + ["many"] * 1_995)
    cf.tl.contrast(mdata, "group")
    assert markers(mdata, "few") == {"f1"}


@pytest.mark.parametrize(
    ("name", "cell_type"),
    [
        ("snare_cortex_10k.h5mu", "E2Rasgrf2"),
        ("cite_pbmc_7k.h5mu", "CD4+ T cells"),
        ("cite_pbmc_7k.h5mu", "CD14+ monocytes"),
        ("teaseq_pbmc_1k.h5mu", "T.CD4.Memory"),
    ],
)
def test_a_thinned_half_of_a_real_cell_type_has_no_markers_in_any_modality(real_data, name, cell_type):
    rng = np.random.default_rng(0)
    mdata = cf.read(real_data(name))
    mdata = mdata[mdata.obs["cell_type"] == cell_type].copy()
    is_thinned = rng.random(mdata.n_obs) < 0.5
    for adata in mdata.mod.values():
        kept = np.repeat(np.where(is_thinned, 1 / 3, 1), np.diff(adata.X.indptr))
        adata.X.data[:] = rng.binomial(adata.X.data.astype(int), kept)
    cf.tl.contrast(mdata, is_thinned)
    assert cf.get.contrast(mdata)["log10_q"].min() > SIGNIFICANT


@given(
    seed=st.integers(0, 1_000),
    mod=st.sampled_from(["rna", "atac", "prot"]),
    form=st.sampled_from(["counts", "samples", "logged", "normalised"]),
    reference=st.sampled_from(["rest", "closest"]),
)
def test_a_fold_change_never_contradicts_its_test(seed, mod, form, reference):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.lognormal(0, 2, (90, 30)))
    values = {"logged": np.log1p(counts), "normalised": 1.01 * counts}.get(form, counts)
    mdata = dataset(values, np.repeat(list("abc"), [12, 30, 48]), mod)
    mdata.obs["donor"] = pd.Categorical(np.arange(90) % 3)
    cf.tl.contrast(mdata, "group", reference=reference, sample_key="donor" if form == "samples" else None)
    features = cf.get.contrast(mdata)
    assert (features["t"] * features["log2_fold_change"] >= 0).all()


def panel(rng, positive, stickiness=1.0, background=20.0, n_cells=400):
    """Counts of types whose rows of `positive` say which antibodies they have, and each cell's true level."""
    types = np.repeat(np.arange(len(positive)), n_cells)
    levels = rng.lognormal(0, 0.4, len(types)) * np.broadcast_to(stickiness, len(positive))[types]
    means = np.outer(levels, background * rng.lognormal(0, 0.5, positive.shape[1])) * np.where(positive, 25, 1)[types]
    return rng.poisson(means * rng.gamma(10, 0.1, means.shape)), types.astype(str), levels


@pytest.mark.parametrize("background", [2, 20, 200])
def test_background_is_no_marker_however_many_antibodies_a_type_has(background):
    positive = np.zeros((4, 14), dtype=bool)
    positive[0, 0] = positive[1, 1:9] = positive[2, 7:12] = True
    rng = np.random.default_rng(0)
    counts, types, levels = panel(rng, positive, stickiness=[1, 1, 0.5, 2.5], background=background)
    mdata = dataset(counts, types, "prot")
    cf.tl.contrast(mdata, "group")
    for group, has in enumerate(positive):
        assert markers(mdata, str(group)) == {f"f{i}" for i in np.flatnonzero(has)}
    exposures = store.modality(mdata, "prot").values(None).exposures
    assert np.corrcoef(np.log(exposures), np.log(levels))[0, 1] > 0.85


def test_isotype_controls_tell_a_type_that_has_every_antibody_from_a_sticky_one():
    positive = np.zeros((3, 10), dtype=bool)
    positive[0, :8] = True
    counts, types, _ = panel(np.random.default_rng(0), positive, stickiness=[1, 1, 25], background=5)
    names = [*(f"CD{i}" for i in range(8)), "IgG1_control", "Mouse IgG2a"]
    mdata = dataset(counts, types, "prot", names)
    cf.tl.contrast(mdata, "group", reference="1")
    assert markers(mdata, "0") == set(names[:8])
    assert markers(mdata, "2") == set()


def test_the_background_follows_the_controls_where_the_other_antibodies_are_all_a_little_higher():
    counts = np.random.default_rng(0).poisson(30 * np.kron([[2, 2, 1], [1, 1, 1]], np.ones((300, 3))))
    fold_changes = []
    for names in (None, [*"ABCDEF", "Isotype 1", "Isotype 2", "Isotype 3"]):
        mdata = dataset(counts, np.repeat(["a", "b"], 300), "prot", names)
        cf.tl.contrast(mdata, "group")
        fold_changes.append(table(mdata, "a")["log2_fold_change"][:6].mean())
    assert fold_changes[0] + 0.15 < fold_changes[1] <= 1


def test_controls_are_told_from_immunoglobulins_by_name():
    controls = ["IgG1_control_TotalSeqC", "IgG1.K.Isotype.Control", "Rat-IgG2b", "isotype_3", "Ctrl-IgG2a"]
    assert isotype_controls([*controls, "IgG", "IgM", "IgD", "IgG-Fc", "Hu.IgM", "CD3"]) == [0, 1, 2, 3, 4]


def test_plots_show_the_values_that_were_tested():
    counts, types, _ = panel(np.random.default_rng(0), np.tri(3, 10, dtype=bool), stickiness=[1, 1, 3])
    mdata = dataset(counts, types, "prot")
    cf.tl.contrast(mdata, "group")
    shown = store.feature_values(mdata, store.locate(mdata, list(mdata["prot"].var_names)), {"prot": None})
    wins = stats.mannwhitneyu(shown[types == "2"], shown[types != "2"]).statistic
    np.testing.assert_allclose(table(mdata, "2")["auc"], wins / (400 * 800), atol=1e-3)
    assert abs(shown[types == "2", 9].mean() - shown[types != "2", 9].mean()) < 0.1


def test_blood_cells_are_not_marked_by_antibodies_that_they_lack(real_data):
    mdata = cf.read(real_data("cite_pbmc_7k.h5mu"))
    cf.tl.contrast(mdata, "cell_type")
    listed = cf.get.contrast(mdata, mod="prot").query("specificity > 0")
    groups_of = listed.groupby("feature")["group"].agg(lambda groups: " / ".join(groups))
    assert "prot_CD15" not in groups_of
    assert set(groups_of["prot_CD45RA"].split(" / ")) <= {"B cells", "NK cells", "CD16+ monocytes"}
    first = listed.groupby("group")["feature"].first()
    assert first[["B cells", "CD14+ monocytes", "CD4+ T cells"]].tolist() == ["prot_CD19", "prot_CD14", "prot_CD4"]
