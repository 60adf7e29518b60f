"""The clusters that the data choose, from counts."""

import warnings

import anndata
import numpy as np
import pytest
import scanpy as sc
from helpers import joined, saved_and_read
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import cellfathom as cf
from cellfathom.cli import app


def planted(sizes, depth=1.0, seed=0):
    """Overdispersed counts in which type t has ten times as much of the genes `t<t>_*`."""
    rng = np.random.default_rng(seed)
    types = np.repeat(np.arange(len(sizes)), sizes)
    marks = np.arange(600) // 30
    rates = rng.lognormal(size=600) * np.where(marks == types[:, None], 10, 1)
    rates *= (depth * rng.lognormal(sigma=0.3, size=len(types)))[:, None]
    adata = anndata.AnnData(rng.poisson(rates * rng.gamma(5, 0.2, rates.shape)).astype(np.float32))
    adata.var_names = [f"t{mark}_{gene}" for gene, mark in enumerate(marks)]
    adata.obs["type"] = types.astype(str)
    return adata


def clustered(data, **options):
    cf.pp.reduce(data)
    cf.tl.integrate(data)
    cf.tl.cluster(data, **options)
    return data


@pytest.fixture(scope="module")
def _types():
    return clustered(planted([600, 300, 100, 5]))


@pytest.fixture
def types(_types):
    return _types.copy()


def test_types_are_found_down_to_five_cells(types):
    assert types.obs["integrated_cluster"].tolist() == types.obs["type"].tolist()
    assert types.obs["integrated_population"].tolist() == types.obs["type"].tolist()


def test_min_size_holds_when_given_and_is_ten_with_a_resolution(types):
    cf.tl.cluster(types, min_size=10)
    assert types.obs["integrated_cluster"].nunique() == 3
    assert types.uns["integrated_cluster"]["merged_cells"] == 5
    cf.tl.cluster(types, resolution=5)
    assert types.obs["integrated_cluster"].nunique() > 10
    assert types.obs["integrated_cluster"].value_counts().min() >= 10


def test_a_resolution_leaves_no_populations_or_tree_behind(types):
    cf.tl.cluster(types, resolution=1)
    assert "integrated_population" not in types.obs
    with pytest.raises(ValueError, match="without `resolution`"):
        cf.get.cluster_tree(types)


def test_depth_alone_makes_no_cluster():
    data = clustered(planted([500, 500], depth=np.tile([0.15, 1.5], 500)))
    assert adjusted_rand_score(data.obs["type"], data.obs["integrated_cluster"]) > 0.99


def test_lacking_a_modality_makes_no_cluster():
    rna, other = planted([400, 400]), planted([400, 400], seed=1)
    data = clustered(joined(rna=rna[np.arange(800) % 4 != 0].copy(), other=other[np.arange(800) % 4 != 1].copy()))
    assert adjusted_rand_score(rna.obs["type"][data.obs_names], data.obs["integrated_cluster"]) > 0.99


def test_the_tree_names_each_sides_markers(types, tmp_path):
    splits = cf.get.cluster_tree(saved_and_read(types, tmp_path))
    assert len(splits) == 3
    assert (splits["kind"] == "gap").all()
    assert (splits["support"] > 2).all()
    assert splits.loc[0, ["n_left", "n_right"]].sum() == types.n_obs
    for split in splits.itertuples():
        if split.parent >= 0:
            assert split.left + split.right in splits.loc[split.parent, ["left", "right"]].tolist()
        for clusters, markers in ((split.left, split.left_markers), (split.right, split.right_markers)):
            assert len(markers) == 3 or min(split.n_left, split.n_right) == 5
            assert {marker[1] for marker in markers} <= set(clusters)


def test_the_tree_follows_new_names_and_refuses_new_groups(types):
    types.obs["integrated_cluster"] = types.obs["integrated_cluster"].cat.rename_categories(list("dcba"))
    splits = cf.get.cluster_tree(types, n_markers=0)
    assert sorted(splits["left"][0] + splits["right"][0]) == list("abcd")
    labels = [label.get_text() for label in cf.pl.cluster_tree(types, show=False).get_yticklabels()]
    assert sorted(labels) == ["a  (5)", "b  (100)", "c  (300)", "d  (600)"]
    types.obs.loc[types.obs_names[:9], "integrated_cluster"] = "a"
    with pytest.raises(ValueError, match="stale"):
        cf.get.cluster_tree(types)


@pytest.mark.parametrize("sizes", [[900], [500, 300, 100]])
def test_another_tools_graph_is_judged_on_its_own_axes(sizes):
    adata = planted(sizes, depth=np.tile([0.2, 2], 450))
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.pca(adata, n_comps=20)
    sc.pp.neighbors(adata, transformer="sklearn")
    cf.tl.cluster(adata, neighbors_key="neighbors")
    assert adjusted_rand_score(adata.obs["type"], adata.obs["neighbors_cluster"]) > 0.99
    del adata.obsm["X_pca"]
    with pytest.raises(ValueError, match="give a `resolution`"):
        cf.tl.cluster(adata, neighbors_key="neighbors")


def test_a_graph_on_smoothed_positions_is_judged_on_those_behind_them():
    adata = clustered(planted([800]))
    cf.tl.humap(adata)
    for use_rep in ("X_integrated", "X_humap"):
        sc.pp.neighbors(adata, use_rep=use_rep, transformer="sklearn")
        cf.tl.cluster(adata, neighbors_key="neighbors")
        assert adata.obs["neighbors_cluster"].nunique() == 1


def test_one_population_runs_without_a_warning_and_can_be_shown(tmp_path):
    adata = planted([500])
    cf.run(adata, resolution=1)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        cf.run(adata)
        assert adata.obs["integrated_cluster"].nunique() == 1
        assert cf.get.cluster_tree(saved_and_read(adata, tmp_path)).empty
        assert "One population" in cf.pl.cluster_tree(adata, show=False).get_title("left")
        cf.pl.humap(adata, show=False)
        cf.write_report(adata, tmp_path / "report.html")
    query = planted([600])[500:].copy()
    cf.tl.map_query(query, adata)
    assert (query.obs["integrated_cluster_predicted"] == "0").mean() > 0.9


def test_the_command_line_takes_one_population(tmp_path):
    planted([400]).write(tmp_path / "one.h5ad")
    assert CliRunner().invoke(app, ["run", str(tmp_path / "one.h5ad"), "-o", str(tmp_path / "out")]).exit_code == 0
    assert cf.read(tmp_path / "out" / "result.h5ad").obs["integrated_cluster"].nunique() == 1
    assert (tmp_path / "out" / "report.html").exists()
