"""Writing files whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from ..store import Data
from ..store.building import matrices_of, parts_of, quietly, with_matrices
from ..store.on_disk import OnDisk, by_rows, is_lazy

_ENTRIES_PER_CHUNK = 1 << 20
_ZARR_METADATA = ("zarr.json", ".zgroup")
_FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A hidden folder to write into. What it holds moves to `folder` once all is written, and is lost otherwise."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stage = tempfile.TemporaryDirectory(prefix=".partial-", dir=folder)
        except OSError as error:
            raise type(error)(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
        with stage:
            yield Path(stage.name)
            for path in list(Path(stage.name).iterdir()):
                path.replace(folder / path.name)
    except BaseException:
        for path in made:
            with suppress(OSError):
                path.rmdir()
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden path to write a file or a zarr store to. It takes the place of `path` only once it is whole."""
    path = path.resolve()  # a link stays a link, to the new contents
    if path.is_dir() and any(path.iterdir()) and not any((path / name).exists() for name in _ZARR_METADATA):
        raise ValueError(f"{path} is a folder with other files in it, which would be lost. Choose another path.")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"{path} is read-only. Choose another path.")
    with staged(path.parent) as stage:
        new = stage / path.name
        yield new
        if path.exists():
            _swap(new, path)


def _swap(new: Path, old: Path) -> None:
    """A file is replaced in one step. A folder must first be moved aside, and is put back if the second step fails."""
    if new.is_dir() != old.is_dir():
        raise ValueError(f"{old} is a {'folder' if old.is_dir() else 'file'}, unlike this format. Choose another path.")
    _flush(new)
    shutil.copymode(old, new)
    if not old.is_dir():
        new.replace(old)
        return
    aside = new.with_name(f"{new.name}.replaced")
    try:
        old.rename(aside)
        new.rename(old)
    except BaseException:
        if not old.exists():
            aside.rename(old)
        raise
    shutil.rmtree(aside)


def _flush(path: Path) -> None:
    """Have the new contents on the disk before the old are given up, in case the power fails."""
    for file in (path, *path.rglob("*")):
        if file.is_file():
            with file.open("r+b") as opened:
                os.fsync(opened.fileno())


def write_container(data: Data, target: Any, *, as_zarr: bool, **options: Any) -> None:
    """Write with the container's own method, to which `options` go. Counts on disk are then copied in, by blocks."""
    outline = with_matrices(data, _placeholders)
    with quietly(), anndata.settings.override(allow_write_nullable_strings=True):
        (outline.write_zarr if as_zarr else outline.write)(target, **options)
        compression = {name: value for name, value in options.items() if name.startswith("compress")}
        with _reopened(target, as_zarr, options.get("consolidate_metadata", isinstance(data, AnnData))) as root:
            for group, adata in parts_of(data).items():
                for name, matrix in _on_disk(adata).items():
                    if (element := PurePosixPath("/", group, name)).as_posix() in root:
                        _copy_blocks(matrix, root, element, compression)


def _on_disk(adata: AnnData) -> dict[str, Any]:
    """The matrices that anndata cannot write, or would load to do so. It writes Dask arrays a chunk at a time."""
    return {
        name: matrix for name, matrix in matrices_of(adata).items() if is_lazy(matrix) and not hasattr(matrix, "dask")
    }


def _placeholders(adata: AnnData) -> dict[str, Any]:
    matrices = matrices_of(adata)
    # Copying a Dask array reads nothing, and gives one that anndata 0.12 can write even if it came from a view.
    in_dask = {name: matrix.copy() for name, matrix in matrices.items() if hasattr(matrix, "dask")}
    return matrices | in_dask | {name: sparse.csr_matrix(matrix.shape) for name, matrix in _on_disk(adata).items()}


@contextmanager
def _reopened(target: Any, as_zarr: bool, consolidate: bool) -> Iterator[Any]:
    if as_zarr:
        root = zarr.open_group(target, mode="r+", use_consolidated=False)
        yield root
        if consolidate:
            zarr.consolidate_metadata(root.store)
    else:
        with h5py.File(target, "r+") as root:
            yield root


def _copy_blocks(matrix: Any, root: Any, element: PurePosixPath, compression: Mapping[str, Any]) -> None:
    matrix = by_rows(matrix)
    blocks = matrix.blocks() if isinstance(matrix, OnDisk) else iter([matrix])
    group = root[str(element.parent)] if element.parent.name else root
    anndata.io.write_elem(group, element.name, next(blocks), dataset_kwargs={**compression, "indptr_dtype": np.int64})
    written = anndata.io.sparse_dataset(group[element.name])
    for block in blocks:
        written.append(block)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = table.select_dtypes(exclude=["number", "bool"]).astype("string")
    safe = table.assign(**{name: text[name].str.replace(_FORMULA_START, "'", regex=True) for name in text})
    safe.to_csv(path, index=False, float_format="%.5g", encoding="utf-8-sig")


def write_streamed(mdata: MuData, counts: Mapping[str, Iterator[sparse.csr_array]], path: str | PathLike[str]) -> None:
    """Write a zarr store in which each modality's X arrives in blocks of rows."""
    with replacing(Path(path)) as new, quietly():
        mdata.write_zarr(new)
        root = zarr.open_group(new, mode="a", use_consolidated=False)
        quick = (  # it reads 2.5 times as fast as the default
            zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
            if root.metadata.zarr_format == 3
            else {"id": "blosc", "cname": "lz4"}
        )
        for name, blocks in counts.items():
            group, ends = root["mod"][name].create_group("X", overwrite=True), [np.zeros(1, dtype=np.int64)]
            group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": mdata[name].shape})
            data, indices = (
                group.create_array(part, shape=(0,), dtype=dtype, chunks=(_ENTRIES_PER_CHUNK,), compressors=quick)
                for part, dtype in (("data", "float32"), ("indices", "int32"))
            )
            for block in blocks:
                data.append(block.data)
                indices.append(block.indices)
                ends.append(block.indptr[1:] + ends[-1][-1])
            group.create_array("indptr", data=np.concatenate(ends))
        zarr.consolidate_metadata(root.store)
