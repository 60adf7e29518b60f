"""The block pass: map and reduce over row blocks of a matrix, whether in memory, on disk or in Dask."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from functools import partial, reduce
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from .. import checks
from ..parallel import add_up, each, kernel, remembered, serial_blas, spans
from ..settings import settings
from .sources import read_rows

R = TypeVar("R")
Span: TypeAlias = tuple[int, int]

BLOCK_ENTRIES = 4_000_000
_ROWS_TO_GAUGE_DENSITY = 256
_ADDED_AT_ONCE = 8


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


def by_group(codes: np.ndarray) -> np.ndarray:
    """The rows whose code is not negative, a group at a time, so that the group's sums stay in the cache."""
    return np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]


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


class Rows(NamedTuple):
    """Distinct rows of a matrix, in any order. As a `per_cell` argument of another's pass, they come as a `Block`."""

    matrix: Matrix
    rows: np.ndarray


class Matrix:
    """A cells-by-features matrix, or some rising `rows` of one, that is only ever read in blocks of rows.

    The source is an array, a sparse matrix, a Dask array, or anything else that can be sliced by rows, such as a
    data set on disk. In `map` and `sum`, `function(block, *per_cell)` gets each array of `per_cell` cut to the block.
    Where blocks are cut, and in what order they are added, follows from the values alone, so every kind of source
    gives the same bits.
    """

    def __init__(self, source: Any, rows: np.ndarray | None = None) -> None:
        self.shape: tuple[int, int] = (int(source.shape[0] if rows is None else len(rows)), int(source.shape[1]))
        self._is_dask = hasattr(source, "dask")
        if self._is_dask:
            source = source.rechunk({1: -1}, method="tasks")
        elif sparse.issparse(source) and source.format == "csc" and not source.has_sorted_indices:
            checks.fits_in_memory(12 * source.nnz, "Ordering the counts by cell", "Call X.sort_indices() first.")
            source = source.tocsr()
        self._source, self._rows = source, rows

    def subset(self, rows: np.ndarray) -> Matrix:
        """Some rising rows, unread."""
        return Matrix(self._source, self._in_source(rows))

    def map(self, function: Callable[..., R], *per_cell: np.ndarray | Rows) -> Iterator[R]:
        """Each block's result, in order."""
        return self._results(self._map(function, per_cell, self._spans(BLOCK_ENTRIES)))

    def sum(self, function: Callable[..., R], *per_cell: np.ndarray | Rows, result_size: int = 0) -> R:
        """The sum of the blocks' results, which are new arrays or tuples of new arrays.

        Results with many numbers (`result_size`) get larger blocks, so that adding them up does not dominate.
        """
        cuts = self._spans(int(np.clip(result_size, BLOCK_ENTRIES, 4 * BLOCK_ENTRIES)))
        parts, n_parts = self._map(function, per_cell, cuts), len(cuts)
        while n_parts > 1:
            parts, n_parts = self._partial_sums(parts), -(-n_parts // _ADDED_AT_ONCE)
        (total,) = self._results(parts)
        return total

    def take(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Block:
        """Some rows, in rising order, and some distinct columns, in the order given, in memory."""
        rows = np.arange(self.shape[0]) if rows is None else np.unique(rows)
        if not len(rows):
            return Block(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
        checks.fits_in_memory(
            16 * self.expected_entries(len(rows), columns),
            f"Reading {self.shape[1] if columns is None else len(columns):,} features of {len(rows):,} cells",
            "Ask for fewer features or fewer cells at a time.",
        )
        table = renumbering(np.arange(self.shape[1]) if columns is None else columns, self.shape[1])
        return Block.stack(self._results(self._pieces(self._in_source(rows), table)))

    def expected_entries(self, n_rows: int, columns: np.ndarray | None = None) -> float:
        """About how many non-zeros so many rows hold in some columns."""
        return n_rows * float(self._detection[slice(None) if columns is None else columns].sum())

    @remembered
    def _detection(self) -> np.ndarray:
        """The share of the first rows in which each column is not zero."""
        n_rows = min(self.shape[0], _ROWS_TO_GAUGE_DENSITY)
        (counts,) = self._results(self._map(partial(_count_by_column, n_columns=self.shape[1]), (), [(0, n_rows)]))
        return counts / max(n_rows, 1)

    def _spans(self, entries: int) -> list[Span]:
        per_row = max(self.expected_entries(1), self.shape[1] / 50, 1)
        return spans(self.shape[0], max(int(entries / per_row), 1))

    def _in_source(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._rows is None else self._rows[rows]

    # The methods below give values or, for a Dask array, the tasks that `_results` turns into values.

    def _map(self, function: Callable[..., Any], per_cell: Sequence[Any], cuts: Sequence[Span]) -> Iterator[Any]:
        apply, shared = self._task(_apply), self._shared(function)

        def of_span(span: Span) -> Any:
            if self._rows is None and not self._is_dask:
                pieces = [Block(*read_rows(self._source, *span))]
            else:
                pieces = list(self._pieces(self._in_source(np.arange(*span))))
            return apply(shared, pieces, *(self._cut(argument, slice(*span)) for argument in per_cell))

        return map(of_span, cuts) if self._is_dask else each(of_span, cuts)

    def _cut(self, argument: np.ndarray | Rows, cells: slice) -> Any:
        if not isinstance(argument, Rows):
            return argument[cells]
        other, (rising, places) = argument.matrix, np.unique(argument.rows[cells], return_inverse=True)
        block = other._task(_apply)(Block.select, list(other._pieces(other._in_source(rising))), places)
        return block if self._is_dask else next(other._results(iter([block])))

    def _pieces(self, rows: np.ndarray, table: np.ndarray | None = None) -> Iterator[Any]:
        """Some rising rows of the source, a chunk at a time. Chunks without any are not read."""
        starts, chunks = self._chunks
        owners = np.searchsorted(starts, rows, side="right") - 1
        present, firsts = np.unique(owners, return_index=True)
        groups = zip(present, np.split(rows, firsts[1:]), strict=True)
        if not self._is_dask:
            return each(lambda group: _some_rows(self._source, group[1], table), groups)
        read, shared = self._task(_some_rows), self._shared(table)
        return (read(chunks[chunk], some - starts[chunk], shared) for chunk, some in groups)

    @remembered
    def _chunks(self) -> tuple[np.ndarray, Any]:
        """The first row of each part of the source that is read at once and, for a Dask array, those parts."""
        if self._is_dask:
            return np.cumsum([0, *self._source.chunks[0][:-1]]), self._source.to_delayed().ravel()
        whole = self if self._rows is None else Matrix(self._source)
        return np.array([start for start, _ in whole._spans(BLOCK_ENTRIES)]), None

    def _partial_sums(self, parts: Iterator[Any]) -> Iterator[Any]:
        for total in parts:
            others = islice(parts, _ADDED_AT_ONCE - 1)
            if self._is_dask:
                total = self._task(_sum_of_copy)(total, *others)
            else:
                for part in others:
                    total = add_up(total, part)
                    del part  # results can be large: none is kept while the next is computed
            yield total
            del total

    def _task(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if not self._is_dask:
            return function
        import dask

        return dask.delayed(function, pure=False)

    def _shared(self, value: Any) -> Any:
        """An argument of many tasks, of which the graph holds one copy."""
        return self._task(partial(_identity, value))()

    def _results(self, parts: Iterator[Any]) -> Iterator[Any]:
        if not self._is_dask:
            return parts
        import dask

        with serial_blas():
            return iter(dask.compute(*parts, num_workers=settings.n_threads))  # a cluster keeps its own number


def _identity(value: R) -> R:
    return value


def _count_by_column(block: Block, n_columns: int) -> np.ndarray:
    return np.bincount(block.indices[block.data != 0], minlength=n_columns)


def _some_rows(source: Any, rows: np.ndarray, table: np.ndarray | None) -> Block:
    block = Block(*read_rows(source, int(rows[0]), int(rows[-1]) + 1))
    return block if table is None and block.n_rows == len(rows) else block.select(rows - rows[0], table)


def _apply(function: Callable[..., R], pieces: Sequence[Block], *per_cell: np.ndarray) -> R:
    return function(pieces[0] if len(pieces) == 1 else Block.stack(pieces), *per_cell)


def _sum_of_copy(first: Any, *others: Any) -> Any:
    """Dask may run a task twice, so its inputs stay as they are."""
    return reduce(add_up, others, deepcopy(first))
