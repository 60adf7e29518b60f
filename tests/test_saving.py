"""Writing never loses counts: not on a failure, and not where they are only in the file that is written to."""

import os
from pathlib import Path

import anndata
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import joined
from scipy import sparse

import cellfathom as cf
from cellfathom.store import on_disk
from cellfathom.store.building import matrices_of, parts_of

KEEP = np.arange(60) % 3 > 0
FORMS = {
    "whole": lambda data: data,
    "copy": lambda data: data.copy(),
    "view": lambda data: data[KEEP],
    "view of a view": lambda data: data[KEEP][:10],
    "lazy subset": lambda data: cf.subset_lazily(data, KEEP),
    "copy of a lazy subset": lambda data: cf.subset_lazily(data, KEEP).copy(),
    "filtered in place": lambda data: cf.pp.qc(data, min_counts=float(data.uns["middle"])) or data,
    "modality": lambda data: data["rna"],
    "copy of a modality": lambda data: data["rna"].copy(),
    "view of a modality": lambda data: data["rna"][KEEP, :20],
    "modality of a view": lambda data: data[KEEP]["atac"],
}


@pytest.fixture
def held(monkeypatch):
    monkeypatch.setattr(on_disk, "_ENTRIES_PER_READ", 500)
    data = cf.datasets.simulate(60, n_genes=40, n_peaks=50)
    rna = data["rna"]
    rna.raw = rna.copy()
    rna.layers.update(dense=2 * rna.X.toarray(), by_column=3 * rna.X.tocsc())
    data.uns["middle"] = np.median(rna.X.toarray().sum(axis=1))
    return data


def counts_of(data):
    def dense(matrix):
        matrix = matrix.compute() if hasattr(matrix, "dask") else matrix[:]
        return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)

    parts = parts_of(data).items()
    return {(group, name): dense(matrix) for group, adata in parts for name, matrix in matrices_of(adata).items()}


def assert_same(data, expected):
    assert list(data.obs_names) == list(expected.obs_names)
    np.testing.assert_equal(counts_of(data), counts_of(expected))


def saved(data, path):
    cf.write(data, path)
    return path


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("suffix", ["h5mu", "h5ad", "zarr"])
def test_the_libraries_read_what_is_written(held, tmp_path, suffix):
    data = held["rna"] if suffix == "h5ad" else held
    data.obs["text"] = ["a", "b"] * 30
    if suffix == "zarr":
        del data["rna"].raw  # mudata 0.3 does not read it from a store. The tests below do, with cf.read
    before = data.obs.copy()
    read = {"h5mu": mudata.read_h5mu, "h5ad": anndata.read_h5ad, "zarr": mudata.read_zarr}[suffix]
    assert_same(read(saved(data, tmp_path / f"a.{suffix}")), data)
    assert_same(read(saved(cf.read(tmp_path / f"a.{suffix}", backed=True), tmp_path / f"b.{suffix}")), data)
    assert list(read(tmp_path / f"b.{suffix}").obs["text"]) == list(before["text"])
    pd.testing.assert_frame_equal(data.obs, before)


@pytest.mark.parametrize("backed", [True, "dask"])
@pytest.mark.parametrize("form", FORMS)
def test_own_methods_spare_the_source_and_write_elsewhere(held, tmp_path, form, backed):
    source = saved(held, tmp_path / "in.zarr")
    data, expected, before = FORMS[form](cf.read(source, backed=backed)), FORMS[form](held), files_in(tmp_path)
    with pytest.raises(ValueError, match=r"would destroy them.*cf\.write"):
        data.write_zarr(source)
    assert files_in(tmp_path) == before
    target = tmp_path / ("out.h5ad" if isinstance(data, anndata.AnnData) else "out.h5mu")
    data.write(target)
    assert_same(cf.read(target), expected)


def test_no_spelling_of_the_source_gets_past(held, tmp_path, monkeypatch):
    source = saved(held, tmp_path / "data" / "in.zarr")
    (tmp_path / "link.zarr").symlink_to(source)
    (tmp_path / "linked").symlink_to(source.parent)
    monkeypatch.chdir(tmp_path)
    data, before = cf.read("link.zarr", backed=True), files_in(source)
    monkeypatch.chdir(source.parent)
    names = ["in.zarr", "../link.zarr", "../linked/in.zarr/", ".", "..", "in.zarr/mod/rna", f"file://{source}"]
    for target in [*names, zarr.storage.LocalStore(source)]:
        with pytest.raises(ValueError, match="would destroy them"):
            data.write_zarr(target)
    with pytest.raises(ValueError, match="overlaps"):
        cf.write(data, source / "inner.zarr")
    assert files_in(source) == before


@pytest.mark.parametrize("backed", [True, "dask"])
@pytest.mark.parametrize("suffix", ["h5mu", "h5ad"])
def test_an_hdf5_source_is_spared(held, tmp_path, suffix, backed):
    source = saved(held["rna"] if suffix == "h5ad" else held, tmp_path / f"in.{suffix}")
    os.link(source, tmp_path / f"hard.{suffix}")
    data, before = cf.read(source, backed=backed), files_in(tmp_path)
    for method in ("write", f"write_{suffix}", "write_zarr"):
        for target in (source, tmp_path / f"hard.{suffix}"):
            with pytest.raises(ValueError, match="would destroy them"):
                getattr(data, method)(target)
    assert files_in(tmp_path) == before


def test_own_methods_take_their_options_and_never_load_the_counts(held, tmp_path, monkeypatch):
    data = cf.read(saved(held, tmp_path / "in.h5mu"), backed=True)
    sizes, read = [], on_disk.OnDisk.__getitem__
    with monkeypatch.context() as patch:
        patch.setattr(on_disk.OnDisk, "__getitem__", lambda *args: sizes.append(read(*args).shape[0]) or read(*args))
        data.write(tmp_path / "out.h5mu", compression="gzip")
    assert max(sizes) < 30
    with h5py.File(tmp_path / "out.h5mu") as file:
        assert file["mod/atac/X/data"].compression == "gzip"
    store = zarr.storage.MemoryStore()
    data["rna"].write_zarr(store)
    assert_same(anndata.read_zarr(store), held["rna"])


@pytest.mark.parametrize("backed", [True, "dask"])
@pytest.mark.parametrize("suffix", ["h5mu", "h5ad", "zarr"])
def test_writing_onto_the_source_leaves_both_file_and_object_right(held, tmp_path, suffix, backed):
    held = held["rna"] if suffix == "h5ad" else held
    source = saved(held, tmp_path / f"in.{suffix}")
    (link := tmp_path / f"link.{suffix}").symlink_to(source)
    source.chmod(0o750)
    whole = cf.read(source, backed=backed)
    data = cf.subset_lazily(whole, KEEP)
    for round_number, path in enumerate([source, link]):
        data.uns["round"] = round_number
        cf.write(data, path)
        assert_same(data, held[KEEP])
        assert_same(cf.read(source), held[KEEP])
        assert cf.read(source).uns["round"] == round_number
    assert link.is_symlink()
    assert source.stat().st_mode & 0o777 == 0o750
    assert set(tmp_path.iterdir()) == {source, link}
    if suffix != "zarr" and backed is True:  # it holds the old file open
        assert_same(whole, held)
    else:
        with pytest.raises((ValueError, RuntimeError), match=None if backed == "dask" else "overwritten while open"):
            counts_of(whole[:5])


def test_a_part_does_not_replace_the_whole(held, tmp_path):
    source = saved(held, tmp_path / "in.zarr")
    data = cf.read(source, backed=True)
    for part in (data["rna"], data[KEEP]):
        with pytest.raises(ValueError, match="the rest would be lost"):
            cf.write(part, source)
    assert_same(cf.read(source), held)


@pytest.mark.parametrize(
    ("name", "opened"),
    [
        ("in.h5ad", lambda path: anndata.read_h5ad(path, backed="r")),
        ("in.h5mu", lambda path: mudata.read_h5mu(path, backed=True)),
        ("in.zarr", lambda path: joined(**cf.read(path, backed=True).mod)),
        ("in.zarr", lambda path: anndata.AnnData(anndata.io.sparse_dataset(zarr.open_group(path)["mod/rna/X"]))),
    ],
)
def test_objects_that_were_opened_otherwise(held, tmp_path, name, opened):
    source = saved(held["rna"] if name == "in.h5ad" else held, tmp_path / name)
    data = opened(source)
    expected = counts_of(data)
    cf.write(data, source)
    np.testing.assert_equal(counts_of(data), expected)
    np.testing.assert_equal(counts_of(cf.read(source)), expected)


@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
def test_a_failed_write_changes_nothing(held, tmp_path, suffix):
    source = saved(held, tmp_path / f"in.{suffix}")
    data, before = cf.read(source, backed=True), files_in(tmp_path)
    data["atac"].uns["unwritable"] = object()
    with pytest.raises(Exception, match="No method registered"):
        cf.write(data, source)
    assert files_in(tmp_path) == before
    assert_same(data, held)


def test_an_interrupted_swap_puts_the_old_store_back(held, tmp_path, monkeypatch):
    source = saved(held, tmp_path / "in.zarr")
    before, rename = files_in(tmp_path), Path.rename

    def interrupted(path, target):
        if path.name == "in.zarr" and target == source:
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cf.write(held[KEEP], source)
    assert files_in(tmp_path) == before


def test_bad_targets_are_refused(held, tmp_path):
    (tmp_path / "notes.zarr").mkdir()
    (tmp_path / "notes.zarr" / "thesis.txt").write_text("mine")
    before = files_in(tmp_path)
    for name, cause in {"a.h5ad": r"ends in \.h5mu", "a": r"ends in \.h5mu", "notes.zarr": "other files"}.items():
        with pytest.raises(ValueError, match=cause):
            cf.write(held, tmp_path / name)
    with pytest.raises(TypeError, match=r"cf\.write\(data, path\)"):
        cf.write(tmp_path / "a.h5mu", held)
    assert files_in(tmp_path) == before


def test_a_copy_that_is_all_in_memory_is_a_plain_container(held, tmp_path):
    data = cf.read(saved(held, tmp_path / "in.zarr"), backed=True)
    assert type(data[KEEP].copy()) is mudata.MuData
    assert type(data["rna"].to_memory()) is anndata.AnnData
