"""Later calls take their defaults from the results that they rest on, and know when those have changed."""

import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import joined, saved_and_read
from hypothesis import given
from hypothesis import strategies as st
from released.make import FOLDER
from scipy import sparse

import cellfathom as cf
from cellfathom.core.hashing import row_hashes
from cellfathom.store import fingerprints


@pytest.fixture(scope="module")
def _small():
    data = cf.datasets.simulate(400, n_genes=200, n_peaks=300, n_batches=2, rng=2)
    return data, cf.run(data, copy=True)


@pytest.fixture
def raw(_small):
    return _small[0].copy()


@pytest.fixture
def small(_small):
    return _small[1].copy()


def with_counts_in_a_layer(data):
    for adata in data.mod.values():
        adata.layers["counts"] = adata.X.copy()
        adata.X = np.random.default_rng(0).normal(size=adata.shape).astype(np.float32)
    return data


def sources(entry):
    return {(row.slot, row.mod, row.name) for row in entry["provenance"].itertuples()}


@given(st.integers(2, 400), st.integers(0, 1_000))
def test_a_fingerprint_ignores_order_and_sees_any_changed_value(n_cells, seed):
    rng = np.random.default_rng(seed)
    barcodes, points = pd.Index([f"cell{i}" for i in range(n_cells)]), rng.normal(size=(n_cells, 3))
    fingerprint = fingerprints.of_cells(barcodes, row_hashes(points))
    order, some = rng.permutation(n_cells), rng.permutation(n_cells)[: n_cells // 2]
    edited = points.copy()
    edited[rng.integers(n_cells), rng.integers(3)] += 1e-3

    assert fingerprints.cells_match(fingerprint, barcodes[order], row_hashes(points[order]))
    assert fingerprints.cells_match(fingerprint, barcodes[some], row_hashes(points[some]))
    assert fingerprints.cells_match(fingerprint, barcodes + "-1", row_hashes(points))
    assert not fingerprints.cells_match(fingerprint, barcodes, row_hashes(edited))
    assert not fingerprints.cells_match(fingerprint, barcodes, row_hashes(np.roll(points, 1, axis=0)))
    assert not fingerprints.cells_match(fingerprint, barcodes[some], row_hashes(-points[some]))


def test_a_result_names_its_results_layer_columns_and_seed(raw):
    cf.run(with_counts_in_a_layer(raw), layer="counts", batch_key="batch", rng=7)
    assert sources(raw["rna"].uns["reduced"]) >= {("layer", "", "counts"), ("groups", "", "batch"), ("seed", "", "7")}
    assert sources(raw.uns["integrated"]) >= {("result", "rna", "reduced"), ("obsm", "atac", "X_reduced")}
    assert ("result", "", "integrated") in sources(raw.uns["humap"])


def test_the_recorded_seed_repeats_a_call_that_had_none(small):
    cf.tl.humap(small, rng=None)
    seed = next(int(name) for slot, _, name in sources(small.uns["humap"]) if slot == "seed")
    np.testing.assert_array_equal(cf.tl.humap(small, rng=seed, copy=True).obsm["X_humap"], small.obsm["X_humap"])


def test_new_axes_make_the_graph_and_all_that_rests_on_it_stale(small):
    cf.tl.humap(small, fractions=[0.3])
    cf.pp.reduce(small, batch_key="batch")
    for call in (cf.tl.cluster, cf.tl.humap, cf.tl.som, cf.tl.denoise, cf.tl.potential):
        with pytest.raises(ValueError, match=r"stale.*Run cf\.tl\.integrate again"):
            call(small)
    with pytest.raises(ValueError, match=r"Run cf\.tl\.integrate, then cf\.tl\.humap again"):
        cf.get.landmarks(small)
    with pytest.raises(ValueError, match="stale"):
        cf.tl.map_query(small.copy(), small)
    for plot in (cf.pl.humap, lambda data, show: cf.pl.embedding(data, "humap", show=show)):
        with pytest.warns(UserWarning, match="'humap' is stale"):
            plot(small, show=False)


def test_a_released_result_goes_stale_too():
    stored = cf.read(FOLDER / "format_1.h5mu")
    cf.pp.reduce(stored)
    with pytest.raises(ValueError, match="stale"):
        cf.tl.cluster(stored)
    stored = cf.read(FOLDER / "format_1.h5mu")
    stored.obsm["X_humap"] = -stored.obsm["X_humap"]
    stored.obs["integrated_cluster"] = stored.obs["integrated_cluster"].array[::-1]
    for use in (cf.pl.representatives, cf.get.contrast, lambda data: cf.get.shapley(data, "0")):
        with pytest.raises(ValueError, match="stale"):
            use(stored)


def test_harmless_edits_leave_results_fresh(small):
    expected = cf.get.landmarks(small, 0).index
    cf.pp.reduce(small)
    sc.pp.log1p(small["rna"])
    del small["atac"].obsm["X_reduced"]
    for part in (small, *small.mod.values()):
        part.obs.index = part.obs.index + "-1"
    with warnings.catch_warnings():
        warnings.simplefilter("error", cf.store.StaleWarning)
        cf.pl.humap(small, show=False)
    cf.tl.potential(small)
    assert list(cf.get.landmarks(small, 0).index) == list(expected + "-1")


def test_a_map_of_scanpy_s_graph_goes_stale_with_it(small):
    rna = small["rna"].copy()
    sc.pp.neighbors(rna, use_rep="X_reduced", transformer="sklearn")
    cf.tl.humap(rna, neighbors_key="neighbors", fractions=[0.3])
    cf.get.landmarks(rna[::-1].copy())
    sc.pp.neighbors(rna, 5, use_rep="X_reduced", transformer="sklearn")
    with pytest.raises(ValueError, match=r"stale: obsp\['connectivities'\]"):
        cf.get.landmarks(rna)


def test_a_denoiser_is_stale_on_a_new_graph(small):
    cf.tl.denoise(small)
    cf.tl.integrate(small, weights={"rna": 1, "atac": 9})
    with pytest.raises(ValueError, match=r"stale.*cf\.tl\.denoise"):
        cf.get.denoised(small, "gene1")


def test_each_modality_keeps_its_denoiser(small, tmp_path):
    peak = small["atac"].var_names[0]
    cf.tl.denoise(small, mod="rna")
    before = cf.get.denoised(small, "gene1")
    cf.tl.integrate(small, weights={"rna": 1, "atac": 9}, key_added="other")
    cf.tl.denoise(small, mod="atac", neighbors_key="other", rng=1)
    both = cf.get.denoised(saved_and_read(small, tmp_path), ["gene1", peak])
    np.testing.assert_array_equal(both["gene1"], before["gene1"])


@pytest.mark.parametrize("humap_key", [None, "second"])
def test_drill_downs_and_queries_follow_their_map(small, raw, humap_key):
    alone = raw.copy()
    cf.pp.reduce(alone)
    cf.tl.integrate(alone, weights={"rna": 0, "atac": 1})
    cf.tl.humap(alone)
    cf.tl.integrate(small, weights={"rna": 0, "atac": 1}, key_added="other")
    cf.tl.humap(small, neighbors_key="other", key_added=humap_key)

    cf.tl.drill_down(small, ["L0", "L1"], groupby="lineage", humap_key=humap_key)
    assert small.uns["drill"]["weights"]["rna"] < 0.01
    expected = cf.tl.map_query(raw[:40], alone, labels="lineage", copy=True)
    mapped = cf.tl.map_query(raw[:40], small, labels="lineage", humap_key=humap_key, copy=True)
    for slot in ("X_humap", "X_integrated"):
        np.testing.assert_array_equal(mapped.obsm[slot], expected.obsm[slot])


def test_an_analysis_under_other_keys_serves_later_calls(raw, small):
    expected = cf.tl.map_query(raw[:40], small, copy=True)
    query = raw[:40].copy()
    cf.pp.reduce(with_counts_in_a_layer(raw), layer="counts", key_added="axes")
    cf.tl.integrate(raw, use_rep="axes", key_added="joint")
    cf.tl.cluster(raw, neighbors_key="joint")
    cf.tl.humap(raw, neighbors_key="joint", key_added="map")
    cf.tl.map_query(query, raw)
    np.testing.assert_array_equal(query.obsm["X_humap"], expected.obsm["X_humap"])
    np.testing.assert_array_equal(query.obs["joint_cluster_predicted"], expected.obs["integrated_cluster_predicted"])


USES_OF_THE_COUNTS = {
    "contrast": lambda d: cf.get.contrast(cf.tl.contrast(d, "lineage", copy=True))["t"],
    "pseudobulk": lambda d: cf.get.pseudobulk(d, sample_key="batch", mod="rna").X,
    "shapley": lambda d: cf.tl.shapley(d, "lineage", n_cells=3, n_features=5, copy=True).uns["shapley"]["values"],
    "contiguity": lambda d: cf.tl.contiguity(d, copy=True)["rna"].var["contiguity_ratio"],
    "directions": lambda d: cf.tl.directions(d, "humap", copy=True).uns["directions"]["arrows"]["r"],
    "correspondence": lambda d: cf.tl.correspondence(d, "lineage", n_replicates=20, copy=True).obsm["X_correspondence"],
    "qc": lambda d: cf.pp.qc(d, copy=True).obs["qc_rna_counts"],
    "reduce": lambda d: cf.pp.reduce(d, copy=True)["rna"].obsm["X_reduced"],
    "plot": lambda d: cf.pl.humap(d, color="gene3", show=False).collections[0].get_facecolors(),
}


@pytest.mark.parametrize("use", USES_OF_THE_COUNTS)
def test_the_layer_is_said_once(raw, small, use):
    cf.run(with_counts_in_a_layer(raw), layer="counts")
    np.testing.assert_array_equal(USES_OF_THE_COUNTS[use](raw), USES_OF_THE_COUNTS[use](small))


def test_x_can_still_be_asked_for(raw):
    cf.run(with_counts_in_a_layer(raw), layer="counts")
    with pytest.warns(UserWarning, match="scaled"):
        cf.tl.contrast(raw, "lineage", layer="X")


def test_a_query_needs_no_batch_column_of_its_own_earlier_run(small, raw):
    cf.run(raw, batch_key="batch")
    del raw.obs["batch"]
    cf.tl.map_query(raw, small, labels="lineage")
    assert (raw.obs["lineage_predicted"].astype(str) == raw.obs["lineage"].astype(str)).mean() > 0.9


def test_other_contrasts_leave_the_markers_of_the_clusters(small):
    before = cf.get.contrast(small)
    cf.tl.contrast(small, "batch")
    cf.tl.contrast(small, groups="0", reference="1")
    pd.testing.assert_frame_equal(cf.get.contrast(small, key="contrast_of_integrated_cluster"), before)
    assert set(cf.get.contrast(small, key="contrast_of_batch")["group"]) == set(small.obs["batch"])
    cf.tl.contrast(small)
    assert "contrast_of_integrated_cluster" not in small["rna"].uns


@pytest.mark.parametrize(
    ("name", "feature_type", "is_used"),
    [
        ("surface_antigens", None, True),
        ("custom_panel", None, True),
        ("crispr_screen", "Gene Expression", True),
        ("antigen_capture", None, False),
        ("beam", "Antigen Capture", False),
        ("guide_rna", None, False),
        ("hto", "Antibody Capture", False),
    ],
)
def test_only_tags_are_left_out(raw, name, feature_type, is_used):
    panel = raw["rna"][:, :30].copy()
    panel.var_names = [f"CD{i}" for i in range(30)]
    if feature_type:
        panel.var["feature_types"] = feature_type
    data = joined(atac=raw["atac"], **{name: panel})
    cf.pp.reduce(data)
    assert ("X_reduced" in data[name].obsm) == is_used


@pytest.mark.parametrize("value", [0, 3])
def test_a_constant_modality_is_left_out_with_a_warning(raw, small, value, tmp_path):
    flat = anndata.AnnData(sparse.csr_matrix(np.full((raw.n_obs, 12), value, np.float32)), raw.obs[[]])
    data = joined(**raw.mod, prot=flat)
    with pytest.warns(UserWarning, match="'prot'.*left out"):
        cf.run(data)
    np.testing.assert_array_equal(data.obsm["X_humap"], small.obsm["X_humap"])
    with warnings.catch_warnings(action="ignore"):
        for call in (cf.pp.qc, cf.tl.denoise, cf.tl.shapley, cf.tl.contiguity, cf.tl.spectral_entropy):
            call(data)
        cf.tl.drill_down(data, small.obs["lineage"].isin(["L0", "L1"]))
        cf.tl.map_query(data[:60].copy(), data)
    for plot in (cf.pl.axes, cf.pl.contrast, cf.pl.weights, cf.pl.qc):
        plot(data, show=False)
    cf.write_report(saved_and_read(data, tmp_path), tmp_path / "report.html")


def test_removing_cells_from_one_modality_makes_its_denoiser_stale(small):
    cf.tl.denoise(small)
    small.mod["rna"] = small["rna"][::2].copy()
    with pytest.raises(ValueError, match=r"stale.*400 cells of 'rna'"):
        cf.get.denoised(small, "gene1")


def test_a_result_may_replace_its_own_input(small):
    cf.tl.humap(small, use_rep="X_humap", fractions=[0.3])
    assert cf.get.landmarks(small)["influence"].sum() == small.n_obs


def test_a_drill_down_keeps_given_weights_without_their_columns(small):
    cf.tl.integrate(small, weights={"rna": 3, "atac": 1})
    del small.obs["rna_weight"]
    cf.tl.drill_down(small, ["L0", "L1"], groupby="lineage")
    assert small.uns["drill"]["weights"]["rna"] == pytest.approx(0.75, abs=0.02)


def test_a_drill_down_finds_the_only_clusters(raw):
    cf.pp.reduce(raw)
    cf.tl.integrate(raw, key_added="joint")
    cf.tl.cluster(raw, neighbors_key="joint")
    cf.tl.drill_down(raw, "0")
    assert raw.obs["drill_cluster"].notna().equals(raw.obs["joint_cluster"] == "0")


def test_writing_onto_the_source_loses_no_matrix(raw, tmp_path):
    raw["rna"].layers["spliced"] = raw["rna"].X.copy()
    cf.write(raw, path := tmp_path / "counts.zarr")
    backed = cf.read(path, backed=True)
    with pytest.raises(ValueError, match="also holds mod/atac/X"):
        cf.write(joined(rna=backed["rna"]), path)
    del backed["rna"].layers["spliced"]
    with pytest.raises(ValueError, match="also holds mod/rna/layers/spliced"):
        cf.write(backed, path)

    both = anndata.AnnData(raw["rna"].X, var={"feature_types": ["Gene Expression", "Antibody Capture"] * 100})
    both.raw = both.copy()
    cf.write(both, path := tmp_path / "both.zarr")
    cf.write(cf.read(path, backed=True), path)
    assert (both.X[:, 1::2] != cf.read(path)["prot"].raw.X).nnz == 0
