import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import label_error, neighbours_in
from scipy import linalg, sparse, stats
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

import cellfathom as cf
from cellfathom import store
from cellfathom.core.counts.blocks import Matrix
from cellfathom.core.linalg import unit_rows
from cellfathom.core.reduce import reduction
from cellfathom.core.reduce.axes import fit_axes
from cellfathom.store.results.reduction import unpack


def poisson(log_rates, depths, rng):
    rates = np.exp(log_rates)
    return anndata.AnnData(sparse.csr_matrix(rng.poisson(rates * (depths / rates.sum(axis=1))[:, None]).astype("f4")))


def test_axes_equal_dense_correspondence_analysis(counts, monkeypatch):
    monkeypatch.setattr("cellfathom.core.reduce.axes._unshared", lambda spreads, *_: 0 * spreads)  # quiet no feature
    table = counts["rna"].X.toarray().astype(float)
    rows, columns = table.sum(axis=1, keepdims=True), table.sum(axis=0)
    weights = columns.sum() / (columns + np.median(columns))
    u, s, _ = np.linalg.svd((table - rows * columns / columns.sum()) * np.sqrt(weights / rows), full_matrices=False)
    blocks = [Matrix(table[:700]).take(), Matrix(table[700:]).take()]
    axes = fit_axes(blocks, table.shape[1], 16, np.random.default_rng(0), relative=True)
    np.testing.assert_allclose(axes.variances[:8], s[:8] ** 2, rtol=1e-3)
    assert linalg.subspace_angles(axes.scores[:, :8] * np.sqrt(rows), u[:, :8]).max() < 0.02


@pytest.mark.parametrize("shift", [0, -3])
def test_normalised_values_get_pca(counts, shift):
    adata = anndata.AnnData(np.log1p(counts["rna"].X.toarray() / counts["rna"].X.sum(axis=1).A * 900) + shift)
    cf.pp.reduce(adata, n_components=4)
    expected = PCA(8).fit_transform(adata.X)[:, np.setdiff1d(range(8), adata.uns["reduced"]["dropped_axes"])[:4]]
    np.testing.assert_allclose(np.abs(adata.obsm["X_reduced"]), np.abs(expected), atol=0.02)


def test_counts_are_not_changed(counts):
    before = counts["atac"].X.copy()
    cf.run(counts)
    assert (before != counts["atac"].X).nnz == 0


@pytest.mark.parametrize("rank", [0, 3, 12])
def test_rank_follows_the_planted_one(rank):
    rng = np.random.default_rng(rank)
    adata = poisson(0.1 * rng.normal(size=(1_500, rank)) @ rng.normal(size=(rank, 400)), np.full(1_500, 1_000), rng)
    cf.pp.reduce(adata)
    assert np.sum(adata.uns["reduced"]["signal_to_noise"] > 1.1) == rank


def test_an_axis_that_only_follows_depth_is_dropped_wherever_it_is():
    rng = np.random.default_rng(0)
    types, depths = rng.integers(3, size=1_500), 800 * rng.lognormal(sigma=0.5, size=1_500)
    log_rates = rng.normal(size=(3, 400))[types] * 0.7 + np.outer(
        stats.zscore(np.log(depths)), 0.25 * rng.normal(size=400)
    )
    adata = poisson(log_rates, depths, rng)
    cf.pp.reduce(adata)
    assert adata.uns["reduced"]["dropped_axes"].tolist() == [2]
    assert np.abs(np.corrcoef(np.log(depths), adata.obsm["X_reduced"].T)[0, 1:]).max() < 0.5


def test_an_axis_between_types_of_unequal_depth_is_kept():
    rng = np.random.default_rng(0)
    types = rng.integers(2, size=1_000)
    adata = poisson(0.4 * rng.normal(size=(2, 400))[types], 300 * 10**types * rng.lognormal(sigma=0.2, size=1_000), rng)
    cf.pp.reduce(adata)
    assert abs(adata.uns["reduced"]["depth_correlation"][0]) > 0.9
    assert label_error(normalize(adata.obsm["X_reduced"]), types) == 0


def test_local_axes_find_rare_siblings_that_global_axes_miss():
    rng = np.random.default_rng(0)
    types = np.repeat(range(7), [900] * 5 + [70, 70])
    programs = rng.normal(size=(7, 2_000))
    programs[6] = programs[5] + 0.9 * rng.normal(size=2_000) * (rng.random(2_000) < 0.06)
    adata = poisson(0.6 * programs[types], np.full(len(types), 1_200), rng)
    cf.pp.reduce(adata)
    n_global = adata.obsm["X_reduced"].shape[1] - adata.uns["reduced"]["n_local_axes"]
    rare = types >= 5
    assert abs(roc_auc_score(types[rare], adata.obsm["X_reduced"][rare, n_global]) - 0.5) > 0.35
    alike = [abs(roc_auc_score(types[rare], axis) - 0.5) for axis in adata.obsm["X_reduced"][rare, :n_global].T]
    assert max(alike) < 0.3


def test_wide_data_keeps_its_informative_genes():
    rng = np.random.default_rng(0)
    programs = rng.normal(size=7_000) + np.outer([0, 1], np.arange(7_000) % 70 == 0) * 1.5
    adata = poisson(programs[rng.integers(2, size=400)], np.full(400, 5_000), rng)
    cf.pp.reduce(adata)
    chosen = adata.uns["reduced"]["model"]["features"]
    assert len(chosen) == 5_000
    assert np.isin(adata.var_names[::70], chosen).mean() > 0.93


def test_the_stored_model_projects_cells_where_they_were(counts):
    cf.pp.reduce(counts)
    mod = store.modality(counts, "rna")
    model, features = unpack(store.stored(counts, "reduced", "pp.reduce", mod=mod))
    again = model.project(mod.matrix(None), np.arange(len(features), dtype=np.int32))
    again, stored = (unit_rows(scores)[:, :4] for scores in (again, mod.adata.obsm["X_reduced"]))
    np.testing.assert_allclose(again, stored, atol=0.12)


def test_cells_in_the_fitted_sample_do_not_stand_apart(counts, monkeypatch):
    drawn = []
    monkeypatch.setattr(reduction, "sample_rows", lambda rows, *_: drawn.append(rows[::2]) or rows[::2])
    cf.pp.reduce(counts)
    cf.tl.integrate(counts)
    in_sample = np.isin(np.arange(counts.n_obs), drawn[0])
    assert (in_sample[neighbours_in(counts.obsm["X_integrated"])] == in_sample[:, None]).mean() < 0.56


def test_a_gene_that_contaminates_a_few_cells_makes_no_cluster():
    adata, rng = cf.datasets.simulate(2_000, n_genes=600, n_peaks=10, damaged=0)["rna"], np.random.default_rng(0)
    wells, counts = rng.integers(50, size=2_000), adata.X.toarray()
    for well in range(5):
        counts[:, well] = (wells == well) * rng.poisson(counts.sum(axis=1) / 15)
    cf.run(adata := anndata.AnnData(counts))
    shares = pd.crosstab(adata.obs["integrated_cluster"].to_numpy(), wells, normalize="index")
    assert shares.iloc[:, :5].to_numpy().max() < 0.3


@pytest.mark.parametrize("n_cells", [600, 12_000])
def test_quieting_a_lone_gene_lifts_no_noise_above_the_edge(n_cells):
    rng = np.random.default_rng(0)
    log_rates = (rng.normal(size=(4, 300)) * np.where(np.arange(300) < 60, 1.5, 0))[rng.integers(4, size=n_cells)]
    counts = poisson(log_rates, np.full(n_cells, 600), rng).X.toarray()
    counts[:, -1] = (rng.random(n_cells) < 0.05) * 40
    axes = fit_axes([Matrix(counts).take()], 300, 20, rng, relative=True)
    assert axes.downweights[-1] < 0.2
    assert np.median(axes.downweights) > 0.95
    assert np.count_nonzero(axes.variances > 1.2 * axes.edge) == 3  # four types


def test_faint_types_stay_apart_among_many_cells():
    mdata = cf.datasets.simulate(20_000)
    cf.pp.reduce(mdata)
    cf.tl.integrate(mdata)
    assert label_error(mdata.obsm["X_integrated"], mdata.obs["cell_type"]) < 0.055
