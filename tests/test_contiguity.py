import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import joined, saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import cellfathom as cf
from cellfathom.core.ordination import contiguity as core


@pytest.fixture
def iris():
    flowers = load_iris()
    adata = anndata.AnnData(flowers.data)
    adata.obs["species"] = flowers.target_names[flowers.target]
    return adata


def with_graph(adata, weights, key="near"):
    adata.obsp[key], adata.uns[key] = sparse.csr_matrix(weights), {"connectivities_key": key}
    return adata


def random_graph(n, rng):
    upper = np.triu(rng.uniform(0.1, 1, (n, n)) * (rng.random((n, n)) < 6 / n), 1)
    return upper + upper.T


def by_definition(values, weights):
    """The local and the total covariance, from a dense graph, without the cells that have no neighbour."""
    linked = weights.any(axis=1)
    values, weights = values[linked].astype(float), weights[np.ix_(linked, linked)]
    gaps = values - weights @ values / weights.sum(axis=1, keepdims=True)
    return gaps.T @ gaps / len(values), np.atleast_2d(np.cov(values.T, bias=True))


def ratios_by_definition(values, weights):
    local, total = by_definition(values, weights)
    return np.diag(local) / np.diag(total)


def test_iris_gives_the_published_eigenvalues_and_fishers_axes(iris):
    cf.tl.contiguity(iris, use_rep="X", groupby="species")
    np.testing.assert_allclose(iris.uns["contiguity"]["eigenvalues"], [0.0301, 0.7780, 1, 1], atol=5e-5)
    fisher = LinearDiscriminantAnalysis().fit_transform(iris.X, iris.obs["species"])
    agreement = np.corrcoef(fisher.T, iris.obsm["X_contiguity"].T)[[0, 1], [2, 3]]
    np.testing.assert_allclose(np.abs(agreement), 1, atol=1e-5)


@given(seed=st.integers(0, 999), n=st.integers(40, 90), width=st.integers(1, 5))
def test_a_weighted_graph_gives_the_dense_answer(seed, n, width):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(n, width)).astype(np.float32), random_graph(n, rng)
    weights[:3] = weights[:, :3] = 0
    adata = with_graph(anndata.AnnData(values), weights)
    cf.tl.contiguity(adata, use_rep="X", neighbors_key="near")

    entry, scores, linked = adata.uns["contiguity"], adata.obsm["X_contiguity"], weights.any(axis=1)
    np.testing.assert_allclose(entry["eigenvalues"], linalg.eigvalsh(*by_definition(values, weights)), rtol=1e-4)
    np.testing.assert_allclose(ratios_by_definition(scores, weights), entry["eigenvalues"], rtol=1e-4)
    np.testing.assert_allclose((values - entry["centre"]) @ entry["axes"], scores, atol=1e-5)
    np.testing.assert_allclose(adata.var["contiguity_ratio"], ratios_by_definition(values, weights), rtol=1e-4)
    correlations = np.corrcoef(values[linked].T, scores[linked].T)[:width, width:]
    np.testing.assert_allclose(adata.varm["contiguity_loadings"], correlations, atol=1e-4)


def test_a_map_joins_cells_of_touching_nodes(iris):
    cf.tl.som(iris, use_rep="X", shape=(4, 5))
    cf.tl.contiguity(iris, use_rep="X", som_key="som")
    places = np.column_stack(np.divmod(iris.obs["som_node"].astype(int), 5))
    weights = (np.abs(places[:, None] - places).max(axis=2) <= 1).astype(float)
    expected = linalg.eigvalsh(*by_definition(iris.X, weights))
    np.testing.assert_allclose(iris.uns["contiguity"]["eigenvalues"], expected, rtol=1e-4)
    np.testing.assert_allclose(iris.var["contiguity_ratio"], ratios_by_definition(iris.X, weights), rtol=1e-4)
    np.testing.assert_allclose(iris.obsm["som_contiguity"], iris.obsm["X_contiguity"][:, :2], atol=1e-5)


def test_it_finds_a_quiet_spatial_gradient_under_loud_noise():
    rng = np.random.default_rng(0)
    place = rng.random((600, 2))
    values = np.column_stack([place[:, 0] + rng.normal(0, 0.03, 600), rng.normal(0, 10, (600, 5))])
    adata = anndata.AnnData(values, obsm={"spatial": place})
    cf.tl.integrate(adata, use_rep="spatial", key_added="space")
    cf.tl.contiguity(adata, use_rep="X", neighbors_key="space")
    assert abs(np.corrcoef(adata.obsm["X_contiguity"][:, 0], place[:, 0])[0, 1]) > 0.98
    assert adata.var["contiguity_ratio"].iloc[0] < 0.2
    assert adata.var["contiguity_ratio"].iloc[1:].between(0.95, 1.3).all()


def test_units_copies_and_constants_among_the_columns_change_nothing(iris):
    iris.obsm["odd"] = np.column_stack([iris.X * [1e-6, 1, 1e6, 1], iris.X[:, 1], np.full(150, 0.1)])
    cf.tl.contiguity(iris, use_rep="odd", groupby="species")
    np.testing.assert_allclose(iris.uns["contiguity"]["eigenvalues"], [0.0301, 0.7780, 1, 1], atol=5e-5)


def test_unlabelled_cells_are_placed_but_do_not_shape_the_axes(iris):
    iris.obs.loc[iris.obs_names[::3], "species"] = None
    labelled = iris.obs["species"].notna().to_numpy()
    alone = cf.tl.contiguity(iris[labelled].copy(), use_rep="X", groupby="species", n_components=2, copy=True)
    cf.tl.contiguity(iris, use_rep="X", groupby="species", n_components=2)
    np.testing.assert_allclose(iris.obsm["X_contiguity"][labelled], alone.obsm["X_contiguity"], atol=1e-5)
    np.testing.assert_allclose(iris.var["contiguity_ratio"], alone.var["contiguity_ratio"], rtol=1e-5)
    assert np.isfinite(iris.obsm["X_contiguity"]).all()


@pytest.mark.parametrize("source", ["graph", "groups"])
def test_counts_of_a_shuffled_partial_modality_in_dask_and_several_passes(source, monkeypatch):
    monkeypatch.setattr(core, "_ENTRIES_AT_ONCE", 500)
    rng, n = np.random.default_rng(1), 120
    counts, order = rng.poisson(1.5, (n, 20)).astype(np.float32), rng.permutation(n)[:90]
    counts[:, 4], counts[order[0]] = 0, 0
    whole = anndata.AnnData(rng.poisson(2, (n, 12)).astype(np.float32))
    part = anndata.AnnData(da.from_array(counts[order], chunks=(32, 20)), obs=whole.obs.iloc[order])
    mdata, groups = joined(rna=whole, atac=part), rng.integers(4, size=n)
    mdata.obsm["points"], mdata.obs["group"] = rng.normal(size=(n, 3)), groups
    weights = random_graph(n, rng) if source == "graph" else (groups[:, None] == groups).astype(float)
    given = {"neighbors_key": "near"} if source == "graph" else {"groupby": "group"}
    cf.tl.contiguity(with_graph(mdata, weights), use_rep="points", **given)

    measured, totals = order[1:], counts[order[1:]].sum(axis=1, keepdims=True)
    logged = np.delete(np.log1p(counts[measured] / totals * np.median(totals)), 4, axis=1)
    ratios = mdata["atac"].var["contiguity_ratio"].to_numpy()
    expected = ratios_by_definition(logged, weights[np.ix_(measured, measured)])
    np.testing.assert_allclose(np.delete(ratios, 4), expected, rtol=1e-4)
    assert np.isnan(ratios[4])
    assert np.isnan(mdata["atac"].varm["contiguity_loadings"][4]).all()


def test_a_scanpy_graph_will_do(iris):
    sc.pp.neighbors(iris, use_rep="X", transformer="sklearn", method="gauss")
    cf.tl.contiguity(iris, use_rep="X", neighbors_key="neighbors")
    expected = linalg.eigvalsh(*by_definition(iris.X, iris.obsp["connectivities"].toarray() * (1 - np.eye(150))))
    np.testing.assert_allclose(iris.uns["contiguity"]["eigenvalues"], expected, rtol=1e-3)


def test_loadings_of_a_replaced_result_do_not_linger(iris):
    cf.tl.contiguity(iris, use_rep="X", groupby="species")
    cf.tl.contiguity(iris, use_rep="X", groupby="species", with_features=False)
    assert "contiguity_ratio" not in iris.var
    assert "contiguity_loadings" not in iris.varm


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, KeyError, "Run cf.tl.integrate"),
        ({"groupby": "species", "som_key": "som"}, ValueError, "only one of"),
        ({"som_key": "som"}, KeyError, "Run cf.tl.som"),
        ({"groupby": "same"}, ValueError, "at least two groups"),
        ({"groupby": "own"}, ValueError, "several cells in a group"),
        ({"groupby": "species", "layer": "absent"}, KeyError, "no layer"),
        ({"groupby": "species", "n_components": 0}, ValueError, "n_components"),
        ({"groupby": "species", "use_rep": "flat"}, ValueError, "identical"),
        ({"neighbors_key": "near"}, ValueError, "Only 0 cells"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(iris, arguments, error, message):
    iris.obs["same"], iris.obs["own"], iris.obsm["flat"] = "a", iris.obs_names, np.ones((150, 2))
    with pytest.raises(error, match=message):
        cf.tl.contiguity(with_graph(iris, np.zeros((150, 150))), **{"use_rep": "X", **arguments})
    assert "X_contiguity" not in iris.obsm
    assert iris.var.empty


def test_too_many_dimensions_for_the_cells_warn(iris):
    iris.obsm["wide"] = np.random.default_rng(0).normal(size=(150, 100))
    with pytest.warns(UserWarning, match="by chance"):
        cf.tl.contiguity(iris, use_rep="wide", groupby="species")


@pytest.mark.parametrize("suffix", [None, "zarr"])
def test_the_plot_survives_saving_and_subsetting(analysed, tmp_path, suffix):
    cf.tl.contiguity(analysed, groupby="lineage", key_added="view")
    ax = cf.pl.contiguity(saved_and_read(analysed, tmp_path, suffix)[::-2].copy(), key="view", show=False)
    loadings = pd.concat([pd.DataFrame(mod.varm["view_loadings"], mod.var_names) for mod in analysed.mod.values()])
    named = [text for text in ax.texts if text.get_text()]
    assert named[0].get_text() == np.hypot(loadings[0], loadings[1]).idxmax()
    for text in named:
        assert np.arctan2(*text.xy) == pytest.approx(np.arctan2(*loadings.loc[text.get_text(), [0, 1]]), abs=1e-4)
    cells, outlines = ax.collections
    assert (len(cells.get_offsets()), len(outlines.get_paths())) == (750, 5)


def test_the_plot_checks_its_axes_and_draws_a_single_one(iris):
    cf.tl.contiguity(iris, use_rep="X", groupby="species")
    with pytest.raises(ValueError, match="from 1 to 4"):
        cf.pl.contiguity(iris, components=(1, 5))
    cf.tl.contiguity(iris, use_rep="X", groupby="species", n_components=1)
    assert cf.pl.contiguity(iris, show=False).get_xlabel() == "axis 1 (contiguity ratio 0.03)"
