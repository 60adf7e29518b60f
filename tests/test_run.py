"""The main road as a whole, and scanpy on its result."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scanpy as sc
from helpers import label_error, saved_and_read
from sklearn.metrics import adjusted_mutual_info_score

import cellfathom as cf


def test_run_is_its_steps(counts, analysed):
    cf.pp.reduce(counts)
    cf.tl.score_doublets(counts)
    cf.tl.integrate(counts)
    cf.tl.cluster(counts)
    cf.tl.humap(counts)
    cf.tl.contrast(counts, "integrated_cluster")
    np.testing.assert_array_equal(counts.obsm["X_humap"], analysed.obsm["X_humap"])
    assert counts.obs["qc_doublet_score"].equals(analysed.obs["qc_doublet_score"])
    assert cf.get.contrast(counts).equals(cf.get.contrast(analysed))


def test_the_number_of_threads_changes_nothing():
    script = """
import hashlib, cellfathom as cf
data = cf.run(cf.datasets.simulate(13_000, n_genes=300, n_peaks=900), copy=True)
print(hashlib.sha1(data.obsm["X_humap"].tobytes() + data["atac"].varm["contrast_t"].tobytes()).hexdigest())
"""
    settings = ({**os.environ, "NUMBA_NUM_THREADS": n, "OPENBLAS_NUM_THREADS": n} for n in "13")
    assert len({subprocess.check_output([sys.executable, "-c", script], env=env) for env in settings}) == 1


def test_a_failed_run_leaves_the_object_as_it_was(analysed, monkeypatch):
    before = analysed.copy()
    monkeypatch.setattr(cf.tl, "humap", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        cf.run(analysed, resolution=3, rng=5)
    assert analysed.obs.equals(before.obs)
    assert analysed["rna"].obs.equals(before["rna"].obs)
    np.testing.assert_array_equal(analysed["rna"].obsm["X_reduced"], before["rna"].obsm["X_reduced"])


@pytest.mark.parametrize("suffix", [None, "h5mu", "zarr"])
def test_scanpy_works_on_the_result(analysed, tmp_path, suffix):
    data = analysed if suffix is None else saved_and_read(analysed, tmp_path, suffix)
    sc.tl.leiden(data, neighbors_key="integrated", flavor="igraph", n_iterations=2)
    assert adjusted_mutual_info_score(data.obs["leiden"], data.obs["integrated_cluster"]) > 0.85
    sc.tl.paga(data, "integrated_cluster", neighbors_key="integrated")
    assert data.uns["paga"]["connectivities"].shape[0] == data.obs["integrated_cluster"].nunique()
    sc.tl.umap(data, neighbors_key="integrated", maxiter=100)
    assert label_error(data.obsm["X_umap"], data.obs["lineage"]) < 0.03
    ax = sc.pl.embedding(data, "humap", color="integrated_cluster", show=False)
    assert len(ax.collections[0].get_offsets()) == data.n_obs


def test_the_cortex_shows_its_types_and_markers(real_data):
    data = cf.run(cf.read(real_data("snare_cortex_10k.h5mu")), copy=True)
    typed = (data.obs["cell_type"] != "Mis").to_numpy()
    assert label_error(data.obsm["X_humap"][typed], data.obs["cell_type"][typed].astype(str)) < 0.35
    assert {"Rorb", "Cux2", "Foxp2", "Plp1", "Slc1a3"} <= set(cf.get.contrast(data, n_features=100)["feature"])


@pytest.mark.parametrize(("name", "most"), [("cite_pbmc_7k.h5mu", 0.1), ("pancreas_endocrine_4k.h5ad", 0.2)])
def test_other_real_maps_show_their_types(real_data, name, most):
    data = cf.run(cf.read(real_data(name)), copy=True)
    assert label_error(data.obsm["X_humap"], data.obs["cell_type"]) < most


def test_more_cells_than_memory_holds_are_refused_before_any_work(monkeypatch):
    data = cf.datasets.simulate(200, n_genes=50, n_peaks=50)
    monkeypatch.setattr("cellfathom.core.checks._BYTES_FOR_A_CELL", 10**13)
    monkeypatch.setattr(cf.pp, "reduce", None)
    with pytest.raises(MemoryError, match=r"graph of 200 cells would need 2,000,000\.0 GB.*map_query"):
        cf.run(data)
