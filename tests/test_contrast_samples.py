import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse, stats

import cellfathom as cf
from cellfathom.core.markers import glm
from cellfathom.core.markers.significance import weighted_log10_q


def donors(*, cells=(60, 60), depth=(1_500, 1_500), noise=0.3, paired=False, changed=0, peaks=False, n_features=1_500):
    """Three donors in each condition. The first `changed` features are tripled in the treated."""
    rng = np.random.default_rng(0)
    shares, spread = rng.dirichlet(np.ones(n_features)), noise * rng.lognormal(0, 0.4, n_features)
    own = rng.normal(0, 0.8, (3, n_features)) * paired
    counts, obs = [], []
    for side, condition in enumerate(["treated", "control"]):
        for donor in range(3):
            rates = shares * np.exp(own[donor] + spread * rng.normal(size=n_features))
            rates[:changed] *= 3 if condition == "treated" else 1
            counts.append(rng.poisson(np.outer(rng.lognormal(0, 0.4, cells[side]) * depth[side], rates)))
            obs += [(condition, f"d{donor}" if paired else f"{condition}{donor}")] * cells[side]
    return AnnData(
        sparse.csr_matrix(np.vstack(counts), dtype=np.float32),
        obs=pd.DataFrame(obs, [f"cell{i}" for i in range(len(obs))], ["condition", "donor"]),
        var=pd.DataFrame(index=[f"chr1:{i}00-{i}50" if peaks else f"gene{i}" for i in range(n_features)]),
    )


def treated(adata, **options):
    cf.tl.contrast(adata, "condition", reference="control", **options)
    return cf.get.contrast(adata, "treated").set_index("feature").loc[adata.var_names]


def share_called(table):
    return (table["log10_p"] < np.log10(0.05)).mean()


@pytest.mark.parametrize(
    "design",
    [{}, {"paired": True}, {"cells": (8, 200)}, {"depth": (3_000, 500)}, {"peaks": True, "depth": (1_500, 400)}],
    ids=str,
)
def test_three_against_three_without_an_effect_is_calibrated(design):
    adata = donors(**design)
    if "peaks" in design:
        adata.X.data[:] = 1
    found = treated(adata, sample_key="donor")
    assert 0.02 < share_called(found) < 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / adata.n_vars)
    assert (found["log10_q"] < np.log10(0.05)).sum() <= 2
    assert abs(found["log2_fold_change"].median()) < 0.1


def test_cells_as_replicates_are_not():
    assert share_called(treated(donors())) > 0.25


def test_pairs_find_what_differences_between_donors_hide(tmp_path):
    adata = donors(paired=True, changed=100, noise=0.15)
    paired = treated(adata, sample_key="donor")
    assert list(saved_and_read(adata, tmp_path).uns["contrast"]["design"]) == ["3 pairs"]
    adata.obs["library"] = adata.obs["donor"].astype(str) + adata.obs["condition"].astype(str)
    unpaired = treated(adata, sample_key="library")
    assert list(adata.uns["contrast"]["design"]) == ["3 against 3"]
    assert share_called(paired[:100]) > 0.8 > 0.5 > share_called(unpaired[:100])
    assert paired["log2_fold_change"][:100].median() == pytest.approx(np.log2(3), abs=0.2)
    assert abs(paired["log2_fold_change"][100:].median()) < 0.1  # although the changed features took reads from them


@given(st.lists(st.integers(1, 300), min_size=6, max_size=6), st.booleans(), st.sampled_from([0.01, 0.3, 5]))
def test_the_fit_is_the_maximum_likelihood(counts, paired, dispersion):
    y, exposures = np.array(counts, float), np.array([1, 2, 0.5, 3, 1, 1.5])
    blocks = np.tile([0, 1, 2], 2) * paired
    covariates = np.column_stack([[0.3, -1, 0.5, 1, 0.2, -0.6], np.repeat([1, 0], 3)])
    fitted = glm.fit(y[None], exposures, blocks, covariates, np.array([dispersion]))
    design = np.column_stack([pd.get_dummies(blocks), covariates]).astype(float)

    def cost(means):
        return -2 * stats.nbinom.logpmf(y, 1 / dispersion, 1 / (1 + dispersion * means)).sum()

    start = np.linalg.lstsq(design, np.log(y / exposures), rcond=None)[0]
    best = optimize.minimize(lambda coefficients: cost(exposures * np.exp(design @ coefficients)), start)
    assert fitted.deviance.item() == pytest.approx(best.fun - cost(y), rel=1e-3, abs=1e-3)
    assert fitted.effect.item() == pytest.approx(best.x[-1], abs=0.01)
    means = exposures * np.exp(design @ best.x)
    hessian = design.T * (means * (1 + dispersion * y) / (1 + dispersion * means) ** 2) @ design
    assert fitted.log_determinant.item() == pytest.approx(np.linalg.slogdet(hessian)[1], abs=0.05)
    assert fitted.information.item() == pytest.approx(1 / np.linalg.inv(hessian)[-1, -1], rel=0.03)


def test_the_likelihood_of_dispersions_is_scipys():
    y, dispersions = np.array([0.0, 3, 40, 7, 1, 12]), np.geomspace(1e-3, 2, 6)
    fitted = glm.fit(y[None], np.ones(6), np.zeros(6, int), np.empty((6, 0)), dispersions)
    shrinkage = 1 / (1 + dispersions * y.mean())
    exact = stats.nbinom.logpmf(y[:, None], 1 / dispersions, shrinkage).sum(axis=0) - np.log(y.sum() * shrinkage) / 2
    assert np.ptp(glm.adjusted_log_likelihood(y[None], fitted, dispersions)[0] - exact) < 0.1


@given(st.lists(st.tuples(st.floats(-12, 0), st.floats(0.1, 50)), min_size=2, max_size=30))
def test_the_weighted_adjustment_is_benjamini_and_hochbergs_of_p_over_its_weight(tests):
    log10_p, priorities = np.array(tests).T
    weights = 0.2 + 0.8 * priorities / priorities.mean()
    expected = np.maximum(stats.false_discovery_control(np.minimum(10**log10_p / weights, 1)), 10**log10_p)
    np.testing.assert_allclose(10 ** weighted_log10_q(log10_p, priorities), expected, rtol=1e-9)


def test_a_feature_with_few_reads_has_a_fold_change_but_no_test():
    obs = donors(n_features=10).obs[::15].copy()
    table = treated(AnnData(np.eye(24, dtype=np.float32), obs=obs), sample_key="donor")
    assert (table[["t", "log10_p", "log10_q"]] == 0).all(axis=None)
    np.testing.assert_allclose(table["log2_fold_change"], np.repeat([1, -1], 12) * np.log2(3), atol=0.01)


def test_donors_of_very_different_sizes_give_few_false_findings():
    adata = donors(changed=150)
    ranks = adata.obs.groupby("donor").cumcount()
    sizes = adata.obs["donor"].str[-1].map({"0": 4, "1": 12, "2": 60})
    is_found = treated(adata[ranks < sizes].copy(), sample_key="donor")["log10_q"] < np.log10(0.05)
    assert is_found[:150].sum() >= 10
    assert is_found[150:].sum() <= stats.binom.ppf(0.95, is_found.sum(), 0.05)


@pytest.mark.parametrize("reference", ["rest", "closest"])
def test_clusters_can_be_tested_across_samples(reference):
    mdata = cf.datasets.simulate(1_200, n_genes=300, n_peaks=600, n_batches=3)
    mdata.obs["lineage"] = mdata.obs["lineage"].where((mdata.obs["lineage"] != "L4") | (mdata.obs["batch"] == "b0"))
    cf.tl.contrast(mdata, "lineage", reference=reference, key_added="cells")
    with pytest.warns(UserWarning, match=r"fewer than 2 samples .*\['L4'\]"):
        cf.tl.contrast(mdata, "lineage", reference=reference, sample_key="batch")
    for mod in mdata.mod:
        top = cf.get.contrast(mdata, "L0", mod=mod, n_features=5)
        assert top["feature"].isin(cf.get.contrast(mdata, "L0", mod=mod, n_features=30, key="cells")["feature"]).all()
        assert (top["log10_p"] < -2).all()


def test_it_refuses_without_replicates_or_counts():
    adata = donors(n_features=50)
    for options in ({"sample_key": "condition"}, {"sample_key": "donor", "mask_obs": np.arange(360) >= 120}):
        with pytest.raises(ValueError, match="no replicates"):
            treated(adata, **options)
    adata.X = adata.X.log1p()
    with pytest.raises(ValueError, match="holds log values"):
        treated(adata, sample_key="donor")
    with pytest.raises(ValueError, match="holds log values"):
        cf.get.pseudobulk(adata, sample_key="donor")
    assert "contrast" not in adata.uns


def test_pseudobulk_sums_counts_and_keeps_what_describes_a_sample(counts):
    counts.obs["donor"] = np.random.default_rng(0).choice(["a", "b", "c", None], counts.n_obs)
    counts.obs["sex"] = counts.obs["donor"].map({"a": "f", "b": "m", "c": "f"})
    early = counts.obs["time"] < 0
    bulk = cf.get.pseudobulk(counts, "lineage", sample_key="donor", mod="rna", mask_obs=early)
    groups = counts["rna"].to_df()[early].groupby([counts.obs["lineage"], counts.obs["donor"]], observed=True)
    np.testing.assert_array_equal(bulk.X, groups.sum())
    assert bulk.obs["n_cells"].tolist() == groups.size().tolist()
    assert bulk.obs.loc["b_L1", ["donor", "lineage", "sex"]].tolist() == ["b", "L1", "m"]
    assert "time" not in bulk.obs
    assert cf.get.pseudobulk(counts, sample_key="donor", mod="atac").obs_names.tolist() == ["a", "b", "c"]
