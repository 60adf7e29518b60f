"""Doublet scores, on planted pairs and on data without any."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import joined, saved_and_read
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score

import cellfathom as cf
from cellfathom.core.qc.classifier import fit_network

SCORE = "qc_doublet_score"


def assay(rng, latent, n_features=400, depth=1_500):
    """Overdispersed counts of cells at these true positions, at varied depths."""
    loadings = 0.4 * rng.normal(size=(latent.shape[1], n_features)) * (rng.random((latent.shape[1], n_features)) < 0.3)
    rates = np.exp(rng.normal(size=n_features) + latent @ loadings)
    rates *= (depth * rng.lognormal(0, 0.4, len(latent)) / rates.sum(axis=1))[:, None]
    return rng.poisson(rates * rng.gamma(4, 0.25, rates.shape))


def as_anndata(counts):
    return AnnData(sparse.csr_matrix(counts, dtype=np.float32))


def with_pairs(counts):
    """Of 1,200 cells, of which the first half is one type, the first and the last 60 are summed in pairs."""
    return as_anndata(np.vstack([counts[60:-60], counts[:60] + counts[-60:]]))


IS_DOUBLET = np.arange(1_140) >= 1_080
TWO_TYPES = 3 * np.repeat(np.eye(2), 600, axis=0)


def scored(data, **options):
    cf.pp.reduce(data, **options)
    cf.tl.score_doublets(data)
    return data.obs[SCORE].to_numpy()


@pytest.fixture
def planted():
    return with_pairs(assay(np.random.default_rng(0), TWO_TYPES))


def test_the_network_finds_a_known_ratio_of_densities():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 20_000, 2)).astype(np.float32)
    second = 0.7 * second + 0.5
    points = second[:500]
    expected = (stats.norm(0.5, 0.7).logpdf(points) - stats.norm.logpdf(points)).sum(axis=1)
    assert np.abs(fit_network(first, second, 500, 1e-4, rng).log_ratios(points) - expected).mean() < 0.15


def test_a_run_scores_doublets_and_their_cluster_is_flagged_without_qc(planted, tmp_path):
    cf.run(planted)
    assert planted.n_obs == len(IS_DOUBLET)
    assert np.mean(planted.obs[SCORE][IS_DOUBLET] > 0.25) > 0.5
    assert np.mean(planted.obs[SCORE][~IS_DOUBLET] > 0.25) < 0.01
    planted.obs["group"] = np.repeat(["a", "b", "both"], [540, 540, 60])
    cf.tl.flag_clusters(planted, "group")
    assert list(saved_and_read(planted, tmp_path).uns["qc"]["group_flags"]["group"]) == ["both"]
    assert cf.pl.qc(planted, "group", show=False).get_title() == "1 flagged"
    cf.pp.qc(planted)
    cf.tl.flag_clusters(planted, "group")
    assert list(planted.uns["qc"]["group_flags"]["group"]) == ["both"]


@pytest.mark.parametrize("shape", ["noise", "two depths", "cloud", "path", "types"])
@pytest.mark.parametrize("n_cells", [150, 2_000])
def test_few_cells_pass_the_threshold_where_there_are_no_doublets(shape, n_cells):
    rng = np.random.default_rng(0)
    latent = {
        "cloud": rng.normal(size=(n_cells, 2)),
        "path": 4 * rng.random((n_cells, 1)),
        "types": 3 * np.eye(4)[rng.integers(4, size=n_cells)],
    }.get(shape, np.zeros((n_cells, 1)))
    depth = rng.choice([500, 2_500], n_cells) if shape == "two depths" else 1_500
    mdata = joined(**{name: as_anndata(assay(rng, latent, depth=depth)) for name in ("rna", "atac")})
    scores = scored(mdata)
    assert np.mean(scores > 0.25) < 0.03
    assert np.median(scores) < 0.08


@pytest.mark.parametrize("n_axes", [2, 5, 30])
def test_reduced_input_without_doublets_has_few_either(n_axes):
    adata = AnnData(np.random.default_rng(0).normal(size=(2_000, n_axes)).astype(np.float32))
    assert np.mean(scored(adata) > 0.25) < 0.03


def test_doublets_that_only_one_modality_shows_are_found_where_cells_lack_modalities():
    rng = np.random.default_rng(0)
    rna, atac = with_pairs(assay(rng, 0 * TWO_TYPES)), with_pairs(assay(rng, TWO_TYPES))
    has_rna, has_atac = np.arange(1_140) % 4 != 0, np.arange(1_140) % 4 != 1
    mdata = joined(rna=rna[has_rna].copy(), atac=atac[has_atac][::-1].copy())
    scores = pd.Series(scored(mdata), mdata.obs_names)[rna.obs_names].to_numpy()
    assert roc_auc_score(IS_DOUBLET[has_atac], scores[has_atac]) > 0.97
    assert np.mean(scores[~IS_DOUBLET] > 0.25) < 0.02


def test_pairs_are_made_within_samples():
    counts = assay(np.random.default_rng(0), TWO_TYPES)
    adata = as_anndata(np.vstack([counts[150:-150], counts[:150] + counts[-150:], counts[:20]]))
    adata.obs["sample"] = np.repeat(["two types", "a type in between", "tiny"], [900, 150, 20])
    assert np.median(scored(adata)[900:1_050]) > 0.15
    with pytest.warns(UserWarning, match="20 cells have no doublet score"):
        scores = scored(adata, batch_key="sample")
    assert np.mean(scores[900:1_050] > 0.25) < 0.03
    assert np.isnan(scores).tolist() == (adata.obs["sample"] == "tiny").tolist()


def test_logged_values_are_scored_too(planted):
    planted.X = sparse.csr_matrix(np.log1p(1_000 * planted.X.toarray() / planted.X.toarray().sum(axis=1)[:, None]))
    assert roc_auc_score(IS_DOUBLET, scored(planted)) > 0.97


@pytest.mark.parametrize("backed", [True, "dask"])
def test_counts_on_disk_give_the_same_scores(planted, tmp_path, backed):
    saved_and_read(planted, tmp_path, "zarr")
    lazy = cf.read(tmp_path / "saved.zarr", backed=backed)
    np.testing.assert_array_equal(scored(lazy), scored(planted))
    for data in (lazy, planted):
        cf.pp.qc(data, max_doublet_score=0.25)
    assert lazy.obs_names.equals(planted.obs_names)
    assert 1_060 < planted.n_obs < 1_110


def test_a_run_on_too_few_cells_goes_without_scores(planted):
    few = planted[::15].copy()
    cf.run(few)
    assert SCORE not in few.obs
    with pytest.raises(ValueError, match="need a sample of 100 cells"):
        cf.tl.score_doublets(few)


def test_the_axes_of_the_release_can_be_scored():
    released = cf.read(Path(__file__).parent / "released" / "format_1.h5mu")
    cf.tl.score_doublets(released)
    assert released.obs[SCORE].median() < 0.08


def test_scores_need_axes(planted):
    with pytest.raises(KeyError, match=r"Run cf\.pp\.reduce first"):
        cf.tl.score_doublets(planted)


def test_summed_pairs_of_real_cells_are_found(real_data):
    mdata = cf.read(real_data("teaseq_pbmc_1k.h5mu"))
    order = np.random.default_rng(0).permutation(mdata.n_obs)
    singles, first, second = order[200:], order[:100], order[100:200]
    summed = {
        name: as_anndata(sparse.vstack([a.X[singles], a.X[first] + a.X[second]])) for name, a in mdata.mod.items()
    }
    assert roc_auc_score(np.arange(mdata.n_obs - 100) >= len(singles), scored(joined(**summed))) > 0.92


@pytest.mark.parametrize("told", [cf.pp.qc, cf.pp.reduce])
def test_samples_that_an_earlier_step_was_given_hold(planted, told):
    planted.obs["donor"] = pd.Categorical(np.arange(planted.n_obs) % 2)
    planted.obs["day"] = pd.Categorical(np.arange(planted.n_obs) < 50)
    cf.pp.reduce(planted)
    told(planted, batch_key=["donor", "day"])
    with pytest.warns(UserWarning, match="50 cells have no doublet score"):
        cf.tl.score_doublets(planted)
