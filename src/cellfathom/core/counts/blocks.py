"""The block pass: map and reduce over row blocks of a matrix, whether in memory, on disk or in Dask."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from ..linalg import csr_arrays
from ..parallel import add_up, each, kernel, spans

R = TypeVar("R")

BLOCK_ENTRIES = 4_000_000
_ROWS_TO_GAUGE_DENSITY = 256


class Block(NamedTuple):
    """Some rows in CSR form: int64 pointers from 0, int32 columns without repeats, float32 values.

    The arrays may be views of the user's matrix, so they are never written to. scipy's own class would copy them.
    """

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.indptr) - 1

    @classmethod
    def of(cls, chunk: Any) -> Block:
        """Convert a dense or sparse matrix."""
        rows = chunk.tocsr() if sparse.issparse(chunk) else sparse.csr_array(np.asarray(chunk, dtype=np.float32))
        if not rows.has_canonical_format:
            rows = rows.astype(np.float32, copy=True)
            rows.sum_duplicates()
        return cls(*csr_arrays(rows))

    @classmethod
    def stack(cls, blocks: Iterable[Block]) -> Block:
        """Join blocks from top to bottom."""
        pointers, indices, data = zip(*blocks, strict=True)
        lengths = np.concatenate([[0], *map(np.diff, pointers)])
        return cls(np.cumsum(lengths), np.concatenate(indices), np.concatenate(data))

    def select(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        """A copy of some rows. `columns` holds each column's new number, or -1 to drop it (see `renumbering`)."""
        rows = np.arange(self.n_rows) if rows is None else rows.astype(np.int64, copy=False)
        columns = np.empty(0, dtype=np.int32) if columns is None else columns
        most = int((self.indptr[rows + 1] - self.indptr[rows]).sum()) + 1
        picked = Block(np.zeros(len(rows) + 1, np.int64), np.empty(most, np.int32), np.empty(most, np.float32))
        _select(*self, rows, columns, *picked)
        for array in picked[1:]:
            array.resize(picked.indptr[-1], refcheck=False)
        return picked

    def per_entry(self, per_row: np.ndarray) -> np.ndarray:
        """Repeat one value for each row over that row's entries."""
        return np.repeat(per_row, np.diff(self.indptr))

    def to_csr(self, n_columns: int) -> sparse.csr_array:
        """The same rows as a scipy array."""
        indptr = self.indptr.astype(np.int32) if self.indptr[-1] < 2**31 else self.indptr
        return sparse.csr_array((self.data, self.indices, indptr), shape=(self.n_rows, n_columns))


def renumbering(columns: np.ndarray, n_columns: int) -> np.ndarray:
    """For each of `n_columns`, its position in `columns` or -1. Negative entries of `columns` are passed over."""
    table = np.full(n_columns, -1, dtype=np.int32)
    table[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
    return table


@kernel
def _select(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    out_indptr: np.ndarray,
    out_indices: np.ndarray,
    out_data: np.ndarray,
) -> None:
    filled = 0
    for position in range(len(rows)):
        for entry in range(indptr[rows[position]], indptr[rows[position] + 1]):
            column = columns[indices[entry]] if len(columns) else indices[entry]
            out_indices[filled], out_data[filled] = column, data[entry]
            filled += (column >= 0) & (data[entry] != 0)  # no branch: it would be mispredicted half the time
        out_indptr[position + 1] = filled


def _on_chunk(function: Callable[..., R], chunk: Any, *per_cell: np.ndarray) -> R:
    return function(Block.of(chunk), *per_cell)


class Matrix:
    """A cells-by-features matrix that is only ever read in blocks of rows.

    The source is an array, a sparse matrix, a Dask array, or anything else that can be sliced by rows, such as a
    data set on disk. In `map` and `sum`, `function(block, *per_cell)` gets each array of `per_cell` cut to the block.
    """

    def __init__(self, source: Any) -> None:
        self.shape: tuple[int, int] = (int(source.shape[0]), int(source.shape[1]))
        self._is_dask = hasattr(source, "dask")
        if getattr(source, "format", "csr") != "csr":  # rows of a CSC matrix cost a pass over all of it
            source = (source if sparse.issparse(source) else source.to_memory()).tocsr()
        self._source = source
        self._is_viewable = sparse.issparse(source) and bool(source.has_canonical_format)

    def map(self, function: Callable[..., R], *per_cell: np.ndarray) -> Iterator[R]:
        """Each block's result, in order."""
        if self._is_dask:
            import dask

            return iter(dask.compute(*self._tasks(function, per_cell)))
        return self._map(function, per_cell, BLOCK_ENTRIES)

    def sum(self, function: Callable[..., R], *per_cell: np.ndarray, result_size: int = 0) -> R:
        """The sum of the blocks' results, which are new arrays or tuples of new arrays.

        Results with many numbers (`result_size`) get larger blocks, so that adding them up does not dominate.
        """
        if self._is_dask:
            import dask

            tasks = self._tasks(function, per_cell)
            while len(tasks) > 1:
                pairs = zip(tasks[::2], tasks[1::2], strict=False)
                tasks = [dask.delayed(_sum_of_copies)(*pair) for pair in pairs] + tasks[len(tasks) // 2 * 2 :]
            return tasks[0].compute()
        return reduce(
            add_up, self._map(function, per_cell, int(np.clip(result_size, BLOCK_ENTRIES, 4 * BLOCK_ENTRIES)))
        )

    def take(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        """Some rows, in rising order, and some distinct columns, in the order given, in memory."""
        table = None if columns is None else renumbering(columns, self.shape[1])
        wanted = np.ones(self.shape[0], dtype=bool) if rows is None else np.isin(np.arange(self.shape[0]), rows)
        return Block.stack(self.map(lambda block, keep: block.select(np.flatnonzero(keep), table), wanted))

    def _map(self, function: Callable[..., R], per_cell: Sequence[np.ndarray], entries: int) -> Iterator[R]:
        """Blocks are cut by the density of the first rows, which every kind of source tells cheaply and alike."""
        first = self._block(0, min(self.shape[0], _ROWS_TO_GAUGE_DENSITY))
        per_row = max(len(first.data) / max(first.n_rows, 1), self.shape[1] / 50, 1)
        pieces = spans(self.shape[0], max(int(entries / per_row), 1))
        return each(lambda span: function(self._block(*span), *(a[slice(*span)] for a in per_cell)), pieces)

    def _block(self, start: int, stop: int) -> Block:
        source = self._source
        if not self._is_viewable:
            return Block.of(source[start:stop])
        entries = slice(source.indptr[start], source.indptr[stop])
        view = Block(source.indptr[start : stop + 1] - entries.start, source.indices[entries], source.data[entries])
        return Block(*csr_arrays(view))

    def _tasks(self, function: Callable[..., R], per_cell: Sequence[np.ndarray]) -> list[Any]:
        import dask

        rows = self._source.rechunk({1: -1})
        stops = np.cumsum(rows.chunks[0])
        shared = dask.delayed([function], traverse=False)[0]  # one copy of the closure in the graph
        return [
            dask.delayed(_on_chunk)(shared, chunk, *(a[stop - size : stop] for a in per_cell))
            for chunk, size, stop in zip(rows.to_delayed().ravel(), rows.chunks[0], stops, strict=True)
        ]


def _sum_of_copies(first: Any, second: Any) -> Any:
    """Dask may run a task twice, so its inputs stay as they are."""
    return tuple(map(operator.add, first, second)) if isinstance(first, tuple) else first + second
