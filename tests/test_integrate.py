import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import joined, label_error, neighbours_in, outvoted
from sklearn.datasets import make_circles
from sklearn.metrics import homogeneity_score

import cellfathom as cf


@pytest.fixture(scope="module")
def _reduced():
    return cf.pp.reduce(cf.datasets.simulate(3_000, n_peaks=4_000, depth=1.5, rng=1), copy=True)


@pytest.fixture
def reduced(_reduced):
    return _reduced.copy()


def error_of(data, truth, **options):
    cf.tl.integrate(data, **options)
    return label_error(data.obsm["X_integrated"], truth.reindex(data.obs_names))


def modality_of(values, like):
    return cf.pp.reduce(anndata.AnnData(values.astype(np.float32), obs=like.obs[[]]), copy=True)


def test_it_keeps_what_only_one_modality_sees(reduced):
    truth = reduced.obs["cell_type"]
    alone = [error_of(adata.copy(), truth) for adata in reduced.mod.values()]
    assert error_of(reduced, truth) < 0.6 * min(alone)


def test_the_order_of_modalities_and_of_their_cells_does_not_matter(reduced):
    shuffled = reduced["atac"][np.random.default_rng(0).permutation(reduced.n_obs)].copy()
    other = joined(atac=shuffled, rna=reduced["rna"].copy())[reduced.obs_names].copy()
    for data in (reduced, other):
        cf.tl.integrate(data)
    np.testing.assert_array_equal(reduced.obsm["X_integrated"], other.obsm["X_integrated"])


@pytest.mark.parametrize("n_features", [3, 20, 2_000])
def test_a_modality_of_noise_gets_no_weight(reduced, n_features):
    truth, rng = reduced.obs["cell_type"], np.random.default_rng(0)
    noise = modality_of(rng.poisson(20 / np.sqrt(n_features), (reduced.n_obs, n_features)), reduced)
    for mods in ({"rna": reduced["rna"]}, {"atac": reduced["atac"]}, dict(reduced.mod)):
        data = joined(**mods, **{"prot" if "rna" in mods else "rna": noise})
        assert error_of(data, truth) < error_of(joined(**mods), truth) + 0.02
        assert data.uns["integrated"]["modalities"]["mean_weight"].iloc[-1] < 0.03


def test_a_shuffled_modality_gets_no_weight_and_a_warning(reduced):
    truth = reduced.obs["cell_type"]
    reduced["atac"].obsm["X_reduced"] = np.random.default_rng(0).permutation(reduced["atac"].obsm["X_reduced"])
    with pytest.warns(UserWarning, match="mispaired"):
        error = error_of(reduced, truth)
    assert reduced.obs["atac_weight"].mean() < 0.03
    assert error < error_of(reduced["rna"].copy(), truth) + 0.02


def test_two_modalities_outvote_shuffled_rna(reduced):
    halves = {name: modality_of(reduced["atac"].X[:, i::2].toarray(), reduced) for i, name in enumerate("ab")}
    reduced["rna"].obsm["X_reduced"] = np.random.default_rng(0).permutation(reduced["rna"].obsm["X_reduced"])
    with pytest.warns(UserWarning, match="'rna'"):
        cf.tl.integrate(data := joined(rna=reduced["rna"], **halves))
    assert data.obs["rna_weight"].mean() < 0.03


def test_three_antibodies_neither_take_over_nor_harm(reduced):
    truth, rng = reduced.obs["cell_type"], np.random.default_rng(0)
    stained = reduced.obs["lineage"].cat.codes.to_numpy()[:, None] == np.arange(3)
    panel = modality_of(rng.poisson((10 + 200 * stained) * rng.lognormal(sigma=0.5, size=stained.shape)), reduced)
    data = joined(rna=reduced["rna"], prot=panel)
    assert error_of(data, truth) < error_of(reduced["rna"].copy(), truth) + 0.02
    assert data.obs["prot_weight"].mean() < 0.5


def test_damaged_cells_lean_on_their_other_modality(reduced):
    cf.tl.integrate(reduced)
    np.testing.assert_allclose(reduced.obs["rna_weight"] + reduced.obs["atac_weight"], 1, atol=1e-5)
    for name, adata in reduced.mod.items():
        damaged, sound = (reduced.obs[f"{name}_weight"][adata.obs["damaged"] == v].median() for v in (True, False))
        assert damaged < 0.8 * sound


@pytest.mark.parametrize("how", ["absent", "empty"])
def test_cells_without_a_modality_are_placed_among_their_own(counts, how):
    lacking = np.arange(counts.n_obs) % 5 == 0
    atac = counts["atac"][~lacking].copy() if how == "absent" else counts["atac"]
    if how == "empty":
        atac.X = atac.X.multiply(~lacking[:, None]).tocsr()
    cf.run(data := joined(rna=counts["rna"], atac=atac))
    assert (data.obs["atac_weight"][lacking] == 0).all()
    assert outvoted(data.obsm["X_integrated"], counts.obs["lineage"])[lacking].mean() < 0.02
    assert lacking[neighbours_in(data.obsm["X_integrated"])[lacking]].mean() < 0.5


def test_weights_can_be_overridden(reduced):
    truth = reduced.obs["cell_type"]
    assert error_of(reduced, truth, weights={"rna": 1, "atac": 0}) == pytest.approx(
        error_of(reduced["rna"].copy(), truth), abs=0.03
    )
    reduced.obs["share"] = np.linspace(0, 1, reduced.n_obs)
    cf.tl.integrate(reduced, weights={"rna": "share", "atac": (1 - reduced.obs["share"])[::-1]}, key_added="mine")
    np.testing.assert_allclose(reduced.obs["mine_rna_weight"], reduced.obs["share"], atol=1e-3)


@pytest.mark.parametrize(
    "weights", [{"rna": 1}, {"rna": -1, "atac": 2}, {"rna": 0, "atac": 0}, {"rna": [1], "atac": 1}]
)
def test_bad_weights_are_refused(reduced, weights):
    with pytest.raises(ValueError, match="weight"):
        cf.tl.integrate(reduced, weights=weights)


def test_a_batch_effect_earns_no_weight(reduced):
    cf.tl.integrate(reduced)
    points = reduced["atac"].obsm["X_reduced"]
    reduced["atac"].obsm["mine"] = np.column_stack([points, 1.5 * (np.arange(len(points)) % 2)])
    cf.tl.integrate(reduced, use_rep={"atac": "mine"}, key_added="shifted")
    assert reduced.obs["shifted_atac_weight"].mean() <= reduced.obs["atac_weight"].mean() + 0.01


def test_batches_mix():
    data = cf.datasets.simulate(3_000, n_peaks=3_000, n_batches=3)
    cf.pp.reduce(data, batch_key="batch")
    cf.tl.integrate(data)
    batches = data.obs["batch"].cat.codes.to_numpy()
    assert (batches[neighbours_in(data.obsm["X_integrated"])] != batches[:, None]).mean() > 0.55
    assert label_error(data.obsm["X_integrated"], data.obs["lineage"]) < 0.02


@pytest.mark.parametrize("n_clusters", [2, None])
def test_spectral_clustering_separates_concentric_circles(n_clusters):
    points, ring = make_circles(600, noise=0.05, factor=0.4, random_state=0)
    adata = anndata.AnnData(points, obsm={"X_reduced": points})
    cf.tl.integrate(adata)
    cf.tl.cluster(adata, method="spectral", n_clusters=n_clusters)
    assert homogeneity_score(ring, adata.obs["integrated_cluster"]) > 0.99


def test_no_cluster_is_a_few_strays(analysed):
    cf.tl.cluster(analysed, resolution=60)
    sizes = analysed.obs["integrated_cluster"].value_counts(sort=False)
    assert sizes.min() >= 10
    assert pd.Index(sizes).is_monotonic_decreasing
    assert analysed.uns["integrated_cluster"]["merged_cells"] > 0
