from types import SimpleNamespace

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import joined
from scipy import sparse
from streaming import assert_same_results, expected_results, results, sample, save, small_blocks

import cellfathom as cf
from cellfathom.io.lazy import read_lazy, subset_lazily
from cellfathom.store import containers, on_disk


def dense(matrix):
    matrix = matrix.compute() if hasattr(matrix, "dask") else matrix[:]
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.fixture
def uneven(monkeypatch):
    """Modalities that differ in their cells and in the order of them, and that take many reads."""
    monkeypatch.setattr(on_disk, "_ENTRIES_PER_READ", 500)
    whole = cf.datasets.simulate(60, n_genes=40, n_peaks=50)
    rna, atac = whole["rna"][:50].copy(), whole["atac"][:9:-1].copy()
    rna.layers.update(dense=rna.X.toarray().astype(np.int16), by_column=rna.X.tocsc())
    rna.raw = rna.copy()
    data = joined(rna=rna, atac=atac)
    data.obs["number"], data.obsm["place"], data.uns["note"] = np.arange(60), np.arange(120.0).reshape(60, 2), "kept"
    return data


def assert_same_contents(found, expected):
    assert list(found.mod) == list(expected.mod)
    assert list(found.obs_names) == list(expected.obs_names)
    assert list(found.obs["number"]) == list(expected.obs["number"])
    assert found.uns["note"] == "kept"
    np.testing.assert_array_equal(found.obsm["place"], expected.obsm["place"])
    for name, mod in found.mod.items():
        own = expected[name][mod.obs_names]
        assert mod.n_obs == expected[name].n_obs
        assert list(found[:20][name].obs_names.sort_values()) == sorted(set(found.obs_names[:20]) & set(mod.obs_names))
        for layer in own.layers:
            np.testing.assert_array_equal(dense(mod.layers[layer]), dense(own.layers[layer]))
        np.testing.assert_array_equal(dense(mod.X), dense(own.X))
    np.testing.assert_array_equal(dense(found["rna"].raw.X), dense(found["rna"].X))


@pytest.mark.parametrize("dask", [False, True])
@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
def test_counts_stay_in_the_file_when_read_subset_copied_and_written(uneven, tmp_path, suffix, dask):
    lazy = read_lazy(save(uneven, tmp_path / f"in.{suffix}"), dask=dask)
    assert_same_contents(lazy, uneven)
    keep = np.arange(60) % 3 > 0
    fewer = subset_lazily(subset_lazily(lazy, keep), np.arange(40) != 7).copy()
    expected = uneven[np.delete(np.flatnonzero(keep), 7)].copy()
    assert not any(sparse.issparse(mod.X) for mod in fewer.mod.values())
    assert_same_contents(fewer, expected)
    assert_same_contents(read_lazy(save(fewer, tmp_path / f"out.{suffix}")), expected)
    assert_same_contents(lazy, uneven)


@pytest.mark.parametrize("dask", [False, True])
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_feature_types_are_split_without_loading(tmp_path, suffix, dask):
    values = np.random.default_rng(0).poisson(1, (20, 6))
    var = pd.DataFrame({"feature_types": ["Gene Expression", "Peaks"] * 3}, index=list("abcdef"))
    lazy = read_lazy(save(anndata.AnnData(sparse.csr_matrix(values), var=var), tmp_path / f"in.{suffix}"), dask=dask)
    fewer = subset_lazily(lazy, np.arange(20) > 4)
    assert not sparse.issparse(fewer["atac"].X)
    np.testing.assert_array_equal(dense(fewer["atac"].X) if dask else np.asarray(fewer["atac"].X), values[5:, 1::2])
    np.testing.assert_array_equal(dense(fewer["rna"][[3, 1, 3], ["e", "a"]].X), values[[8, 6, 8]][:, [4, 0]])


def test_a_mask_of_the_wrong_kind_is_refused(uneven):
    with pytest.raises(ValueError, match="True or False for each of the 60 cells"):
        subset_lazily(uneven, np.arange(60))


@pytest.mark.parametrize("part", ["data", "indices"])
@pytest.mark.parametrize("backed", [False, True, "dask"])
def test_an_incomplete_store_is_refused(tmp_path, part, backed):
    cf.datasets.simulate(100, path=tmp_path / "a.zarr")
    next((tmp_path / "a.zarr/mod/atac/X" / part).rglob("0")).unlink()
    with pytest.raises(ValueError, match=f"atac/X/{part} are missing"):
        cf.read(tmp_path / "a.zarr", backed=backed)


def test_a_store_that_is_emptied_while_open_is_refused(tmp_path):
    data = cf.datasets.simulate(100, path=tmp_path / "a.zarr")
    next((tmp_path / "a.zarr/mod/atac/X/data").rglob("0")).unlink()
    with pytest.raises(ValueError, match="overwritten while open"):
        cf.pp.reduce(data)


def in_memory(convert):
    def opened(folder):
        data = sample()
        for mod in data.mod.values():
            mod.X = convert(mod.X)
        return data

    return opened


def shuffled(matrix):
    """Falling columns, 64-bit indices, integers, and a stored zero at the start of each row."""
    flipped = matrix[:, ::-1].sorted_indices()
    indices = np.insert(matrix.shape[1] - 1 - flipped.indices, flipped.indptr[:-1], 0).astype(np.int64)
    data = np.insert(flipped.data, flipped.indptr[:-1], 0).astype(np.int32)
    return sparse.csr_array((data, indices, flipped.indptr + np.arange(matrix.shape[0] + 1)), matrix.shape)


def anndata_lazy(folder):
    root, data = zarr.open_group(save(sample(), folder / "a.zarr"), mode="r"), sample()
    mods = {name: anndata.experimental.read_lazy(root["mod"][name]) for name in data.mod}
    for mod in mods.values():
        mod.obs, mod.var = mod.obs.to_memory(), mod.var.to_memory()  # MuData takes no lazy tables
    lazy = joined(**mods)
    lazy.obs = data.obs
    return lazy


OPENED = {
    "csc": in_memory(sparse.csc_array),
    "dense": in_memory(lambda matrix: matrix.toarray().astype(np.int16)),
    "shuffled": in_memory(shuffled),
    "view": lambda folder: sample()[np.arange(sample().n_obs)],
    "zarr": lambda folder: read_lazy(save(sample(), folder / "a.zarr")),
    "h5mu": lambda folder: read_lazy(save(sample(), folder / "a.h5mu")),
    "backed by mudata": lambda folder: mudata.read_h5mu(save(sample(), folder / "a.h5mu"), backed=True),
    "lazy by anndata": anndata_lazy,
}


@pytest.mark.parametrize("source", OPENED)
def test_every_source_gives_the_same_bits(source, tmp_path):
    data = OPENED[source](tmp_path)
    assert_same_results(results(data), expected_results())
    for name, mod in sample().mod.items():
        np.testing.assert_array_equal(dense(data[name].X), dense(mod.X))


@pytest.mark.parametrize(
    "read", [lambda path: anndata.read_h5ad(path, backed="r"), anndata.experimental.read_lazy], ids=["backed", "lazy"]
)
def test_a_single_modality_opened_by_anndata(read, tmp_path):
    expected = sample()["rna"]
    expected.obs["batch"] = sample().obs["batch"]
    found = read(save(expected, tmp_path / "a.h5ad"))
    for adata in (expected, found):
        cf.run(adata, batch_key="batch")
    np.testing.assert_array_equal(found.obsm["X_humap"], expected.obsm["X_humap"])
    pd.testing.assert_frame_equal(cf.get.contrast(found), cf.get.contrast(expected), check_exact=True)
    reopened = read(save(expected, tmp_path / "b.h5ad"))
    cf.tl.integrate(reopened)
    assert (reopened.obsp["integrated_connectivities"] != expected.obsp["integrated_connectivities"]).nnz == 0


def test_a_large_selection_is_streamed_with_the_same_result(tmp_path, monkeypatch):
    data = OPENED["zarr"](tmp_path)
    monkeypatch.setattr(containers, "_ENTRIES_TO_HOLD", 0)
    with small_blocks():
        cf.run(data)
        cf.tl.drill_down(data, data.obs["time"] > 0.5)
    np.testing.assert_array_equal(data.obsm["drill"], expected_results()["drill_down"])


def test_a_file_larger_than_memory_is_refused_unless_it_stays_on_disk(tmp_path, monkeypatch):
    path = save(sample(), tmp_path / "a.h5mu")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1_000))
    with pytest.raises(MemoryError, match="backed=True"):
        cf.read(path)
    assert cf.read(path, backed=True).n_obs == 400
