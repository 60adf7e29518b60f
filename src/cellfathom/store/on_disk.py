"""A matrix that stays in its file while its container is subset, copied and written elsewhere."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import h5py
import numpy as np
import zarr
from anndata._io.specs import _REGISTRY, IOSpec
from anndata.abc import CSCDataset, CSRDataset
from anndata.io import sparse_dataset, write_elem
from scipy import sparse

from ..core import checks

_ENTRIES_PER_READ = 16_000_000
_LONG_RUN = 4_096


class OnDisk(CSRDataset):
    """Some rising rows and columns of an HDF5 or zarr element, dense or CSR. Indexing gives a CSR matrix in memory.

    anndata's own backed matrix cannot be subset or copied without loading it, and is loaded to be written.
    """

    format = "csr"
    shape: tuple[int, int] = (0, 0)
    dtype: np.dtype = np.dtype(np.float32)
    backend = "hdf5"

    def __init__(self, element: Any) -> None:
        self.backend = "zarr" if isinstance(element, zarr.Array | zarr.Group) else "hdf5"
        if hasattr(element, "shape"):
            self.shape, self._data, self._indices = element.shape, element, None
            self._indptr = np.arange(self.shape[0] + 1, dtype=np.int64) * self.shape[1]
        else:
            self.shape, self._data, self._indices = sparse_dataset(element).shape, element["data"], element["indices"]
            self._indptr = element["indptr"][...].astype(np.int64)
        self.dtype = np.dtype(np.float32) if self._data.dtype == np.float16 else self._data.dtype
        self._width, self._rows = self.shape[1], np.arange(self.shape[0])
        self._columns: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"<{self.shape[0]:,} x {self.shape[1]:,} matrix of {self.dtype} on disk ({self.backend})>"

    def __getitem__(self, index: Any) -> Any:
        rows, columns = (*(index if isinstance(index, tuple) else (index,)), slice(None), slice(None))[:2]
        if isinstance(rows, int | np.integer):
            return self[[rows]][0, columns]
        wanted = self._rows[rows].ravel()
        rising, places = np.unique(wanted, return_inverse=True)
        if isinstance(columns, slice) and columns == slice(None):
            n_entries = np.sum(self._indptr[wanted + 1] - self._indptr[wanted]) * self.shape[1] / max(self._width, 1)
            if n_entries > 4 * _ENTRIES_PER_READ and self._indices is not None:
                checks.fits_in_memory(16 * n_entries, f"Loading {len(wanted):,} cells", "Leave the counts on disk.")
            parts = list(self._parts(rising))
        else:
            parts = [
                part[:, columns if isinstance(columns, slice) else np.ravel(columns)] for part in self._parts(rising)
            ]
        found = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
        return found if np.array_equal(rising, wanted) else found[places]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        n_bytes = self.shape[0] * self.shape[1] * self.dtype.itemsize
        checks.fits_in_memory(n_bytes, "A dense copy of the counts", "Use the axes of cf.pp.reduce instead.")
        return np.asarray(self.to_memory().toarray(), dtype=dtype)

    def subset(self, rows: np.ndarray | slice = slice(None), columns: np.ndarray | None = None) -> OnDisk:
        """The rows and columns that two masks keep, unread."""
        part = copy(self)
        part._rows = self._rows[rows]
        if columns is not None:
            part._columns = np.flatnonzero(columns) if self._columns is None else self._columns[columns]
        part.shape = (len(part._rows), self._width if part._columns is None else len(part._columns))
        return part

    def copy(self) -> OnDisk:
        """Itself, since it cannot be changed."""
        return self

    def to_memory(self) -> sparse.csr_matrix:
        """All of it."""
        return self[:]

    def _parts(self, rows: np.ndarray) -> Iterator[sparse.csr_matrix]:
        """Some rising rows of the file, from reads of bounded size."""
        if not len(rows):
            yield sparse.csr_matrix((0, self.shape[1]), dtype=self.dtype)
            return
        reads = (self._indptr[rows] - self._indptr[rows[0]]) // _ENTRIES_PER_READ
        for some in np.split(rows, np.flatnonzero(np.diff(reads)) + 1):
            part = self._read(some[0], some[-1] + 1)
            part = part if part.shape[0] == len(some) else part[some - some[0]]
            yield part if self._columns is None else part[:, self._columns]

    def _read(self, start: int, stop: int) -> sparse.csr_matrix:
        if self._indices is None:
            return sparse.csr_matrix(self._data[start:stop].astype(self.dtype, copy=False))
        entries = slice(int(self._indptr[start]), int(self._indptr[stop]))
        arrays = self._data[entries], self._indices[entries], self._indptr[start : stop + 1] - entries.start
        part = sparse.csr_matrix(arrays, shape=(stop - start, self._width))
        if self.backend == "zarr":
            runs = part.data[: part.nnz // _LONG_RUN * _LONG_RUN].reshape(-1, _LONG_RUN)
            if not runs[runs[:, 0] == 0].any(axis=1).all():  # the store may have been emptied since it was opened
                require_chunks(self._data)
        return part


def require_chunks(array: zarr.Array) -> None:
    """Zarr reads a chunk whose file is gone as zeros, and a sparse matrix has no reason to store a long run of them."""
    if array.nchunks_initialized < array.nchunks and array.size >= _LONG_RUN:
        raise ValueError(
            f"Chunks of {array.store_path} are missing: the store is incomplete, or was overwritten while open. "
            "Copy it again, and write results to another path."
        )


def by_rows(source: Any) -> Any:
    """A matrix of any kind as one from which rows are cheap to read."""
    if isinstance(source, CSCDataset):
        data, indices = source.group["data"], source.group["indices"]
        checks.fits_in_memory(
            data.shape[0] * (data.dtype.itemsize + indices.dtype.itemsize),
            "Counts that are stored by column (CSC) cannot be streamed by cell, and loading them",
            "Save them as CSR (X.tocsr()) on a larger machine, or open them as a Dask array.",
        )
        return source.to_memory()
    if isinstance(source, h5py.Dataset | zarr.Array):
        return OnDisk(source)
    return OnDisk(source.group) if isinstance(source, CSRDataset) and not isinstance(source, OnDisk) else source


@_REGISTRY.register_write(h5py.Group, OnDisk, IOSpec("csr_matrix", "0.1.0"))
@_REGISTRY.register_write(zarr.Group, OnDisk, IOSpec("csr_matrix", "0.1.0"))
def _write(group: Any, key: str, matrix: OnDisk, *, _writer: Any, dataset_kwargs: Mapping[str, Any]) -> None:
    parts = matrix._parts(matrix._rows)
    write_elem(group, key, next(parts), dataset_kwargs={**dataset_kwargs, "indptr_dtype": np.int64})
    written = sparse_dataset(group[key])
    for part in parts:
        written.append(part)
