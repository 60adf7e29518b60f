import numpy as np
import pytest
import scanpy as sc
from helpers import joined, saved_and_read
from sklearn.neighbors import KNeighborsClassifier

import cellfathom as cf


@pytest.fixture(scope="module")
def whole():
    return cf.datasets.simulate(4_000, n_peaks=4_000, depth=1.5, rng=7)


@pytest.fixture(scope="module")
def reference(whole, tmp_path_factory):
    return saved_and_read(cf.run(whole[:3_200], copy=True), tmp_path_factory.mktemp("reference"))


@pytest.fixture
def query(whole):
    return whole[3_200:].copy()


def accuracy(query, truth):
    return (query.obs[f"{truth.name}_predicted"].astype(str) == truth.astype(str)[query.obs_names]).mean()


def test_labels_are_as_good_as_a_refit(whole, reference, query):
    cf.tl.map_query(query, reference, labels="cell_type")
    points, truth = cf.run(whole, copy=True).obsm["X_integrated"], whole.obs["cell_type"]
    refit = KNeighborsClassifier(15).fit(points[:3_200], truth[:3_200]).score(points[3_200:], truth[3_200:])
    assert accuracy(query, truth) > refit - 0.02
    on_the_map = KNeighborsClassifier(15).fit(reference.obsm["X_humap"], truth[:3_200])
    assert on_the_map.score(query.obsm["X_humap"], truth[3_200:]) > refit - 0.04
    right = query.obs["cell_type_predicted"].astype(str) == query.obs["cell_type"].astype(str)
    assert query.obs["cell_type_confidence"][right].mean() > query.obs["cell_type_confidence"][~right].mean() + 0.1


@pytest.mark.parametrize("n_cells", [1, 30, 800])
def test_rna_alone_with_other_genes_in_another_order(whole, reference, query, n_cells):
    rna = query["rna"][:n_cells, np.random.default_rng(0).permutation(2_000)[:1_500]].copy()
    cf.tl.map_query(rna, reference, labels="lineage")
    assert accuracy(rna, whole.obs["lineage"]) > 0.96
    assert rna.uns["map_query"]["coverage"]["rna"] == pytest.approx(0.75, abs=0.06)


def test_peaks_of_another_run_match_by_overlap(reference, query):
    same, moved = query["atac"].copy(), query["atac"].copy()
    moved.var_names = [f"1_{1000 * i + 120}_{1000 * i + 700}" for i in range(moved.n_vars)]
    for data in (same, renamed := joined(Peaks=moved)):
        cf.tl.map_query(data, reference)
    np.testing.assert_allclose(renamed.obsm["X_humap"], same.obsm["X_humap"], atol=1e-4)


def test_a_lineage_that_the_reference_lacks_is_unknown(whole, query):
    known = whole.obs["lineage"] != "L2"
    cf.tl.map_query(query, cf.run(whole[known & (np.arange(4_000) < 3_200)], copy=True), labels="cell_type")
    unknown = query.obs["cell_type_predicted"] == "unknown"
    assert unknown[~known[3_200:]].mean() > 0.95
    assert unknown[known[3_200:]].mean() < 0.03


def test_other_names_or_values_are_refused(reference, query):
    logged, renamed = query["rna"].copy(), query["rna"].copy()
    logged.X, renamed.var_names = logged.X.log1p(), "ENSG" + renamed.var_names
    with pytest.raises(ValueError, match="fitted on counts"):
        cf.tl.map_query(logged, reference)
    with pytest.raises(ValueError, match="only 0%"):
        cf.tl.map_query(renamed, reference)


def test_a_sorted_query_is_unknown_only_if_the_reference_lacks_its_type(whole, reference, query):
    of_type = whole.obs["cell_type"] == whole.obs["cell_type"].mode()[0]
    sorted_cells = query[of_type[3_200:]].copy()
    cf.tl.map_query(sorted_cells, reference, labels="cell_type")
    assert accuracy(sorted_cells, whole.obs["cell_type"]) > 0.9
    with pytest.warns(UserWarning, match="as a whole differs"):
        cf.tl.map_query(sorted_cells, cf.run(whole[:3_200][~of_type[:3_200]], copy=True), labels="cell_type")
    assert (sorted_cells.obs["cell_type_predicted"] == "unknown").mean() > 0.9


@pytest.mark.parametrize(("total", "base"), [(None, None), (1e6, None), (1e4, 2)])
def test_logged_values_are_put_on_the_references_scale(whole, total, base):
    def logged(adata, total, base):
        sc.pp.normalize_total(adata := adata.copy(), target_sum=total)
        return sc.pp.log1p(adata, base=base, copy=True)

    reference = cf.run(logged(whole["rna"][:1_500], 1e4, None), copy=True)
    same, other = (logged(whole["rna"][3_600:], *how) for how in ((1e4, None), (total, base)))
    for query in (same, other):
        cf.tl.map_query(query, reference)
    assert (same.obs["integrated_cluster_predicted"] == other.obs["integrated_cluster_predicted"]).mean() > 0.95


def test_antibodies_that_the_query_lacks_do_no_harm(real_data):
    data = cf.read(real_data("cite_pbmc_7k.h5mu"))
    query = joined(rna=data["rna"][5_000:].copy(), prot=data["prot"][5_000:, :10].copy())
    cf.tl.map_query(query, cf.run(data[:5_000], copy=True), labels="cell_type")
    assert accuracy(query, data.obs["cell_type"]) > 0.94


def test_a_reference_whose_genes_were_renamed_says_so_and_still_works(whole, reference, query):
    reference = reference.copy()
    reference["rna"].var_names = [name if i < 30 else f"x{name}" for i, name in enumerate(reference["rna"].var_names)]
    with pytest.warns(UserWarning, match="feature names that it was fitted to"):
        cf.tl.map_query(query, reference, labels="lineage")
    assert accuracy(query, whole.obs["lineage"]) > 0.97
    assert len(cf.pl.humap(query, color="lineage_predicted", show=False).collections[0].get_offsets()) == 800


def test_a_reference_whose_axes_were_edited_is_projected_again(whole):
    reference, query = cf.pp.reduce(whole["rna"][:1_000], copy=True), whole["rna"][3_800:].copy()
    reference.obs["lineage"] = whole.obs["lineage"]
    reference.obsm["X_reduced"] = -reference.obsm["X_reduced"][:, :8]
    cf.tl.integrate(reference)
    cf.tl.humap(reference)
    cf.tl.map_query(query, reference, labels="lineage")
    assert accuracy(query, whole.obs["lineage"]) > 0.95
    reference.X = None
    with pytest.raises(ValueError, match="changed after"), pytest.warns(UserWarning, match="no longer has"):
        cf.tl.map_query(query, reference)
