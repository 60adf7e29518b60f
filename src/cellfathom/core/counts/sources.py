"""Consecutive rows of any kind of matrix, in one form. The matrix is neither changed nor copied whole."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ..parallel import kernel

Arrays: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]

_DENSE_AT_ONCE = 4_000_000
_DE_BRUIJN = 0x03F79D71B4CB0A89
"""Each of its 64 left shifts starts with other six bits, so those bits of a product name a power of two."""
_EXPONENTS = np.argsort([(_DE_BRUIJN << shift) % 2**64 >> 58 for shift in range(64)])


def read_rows(source: Any, start: int, stop: int) -> Arrays:
    """CSR arrays: int64 pointers from 0, strictly rising int32 columns, float32 values. They are views if possible."""
    if not sparse.issparse(source):
        return _of_sliceable(source, start, stop)
    if source.format == "csc" and source.has_sorted_indices:
        indptr, indices, data = _gather(source.indptr, source.indices, source.data, start, stop)
    elif source.format == "csr":
        entries = slice(source.indptr[start], source.indptr[stop])
        indptr = source.indptr[start : stop + 1].astype(np.int64) - entries.start
        indices = source.indices[entries].astype(np.int32, copy=False)
        data = source.data[entries].astype(np.float32, copy=False)
    else:
        return read_rows(source.astype(np.float32).tocsr(), start, stop)
    if source.has_canonical_format:
        return indptr, indices, data
    return _tidy(indptr, indices, data, source.shape[1])


def _of_sliceable(source: Any, start: int, stop: int) -> Arrays:
    if getattr(source, "format", None) == "csr":
        return read_rows(source[start:stop], 0, stop - start)
    parts: list[Arrays] = [(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))]
    step = max(_DENSE_AT_ONCE // source.shape[1], 1)
    for first in range(start, stop, step):
        dense = np.ascontiguousarray(source[first : min(first + step, stop)], dtype=np.float32)
        parts.append(_non_zeros(dense))
    lengths, indices, data = map(np.concatenate, zip(*parts, strict=True))
    return np.cumsum(lengths), indices, data


@kernel
def _non_zeros(dense: np.ndarray) -> Arrays:
    lengths, filled = np.zeros(len(dense), np.int64), 0
    most = np.count_nonzero(dense) + 1
    indices, data = np.empty(most, np.int32), np.empty(most, np.float32)
    for row in range(len(dense)):
        before = filled
        for column in range(dense.shape[1]):
            indices[filled], data[filled] = column, dense[row, column]
            filled += dense[row, column] != 0
        lengths[row] = filled - before
    return lengths, indices[:filled], data[:filled]


@kernel
def _gather(starts: np.ndarray, rows: np.ndarray, values: np.ndarray, start: int, stop: int) -> Arrays:
    """Rows of a sorted CSC matrix, found in each column by bisection."""
    bounds, indptr = np.empty((len(starts) - 1, 2), np.int64), np.zeros(stop - start + 1, np.int64)
    for column in range(len(bounds)):
        entry = starts[column] + np.searchsorted(rows[starts[column] : starts[column + 1]], start)
        bounds[column, 0] = entry
        while entry < starts[column + 1] and rows[entry] < stop:
            indptr[rows[entry] - start + 1] += 1
            entry += 1
        bounds[column, 1] = entry
    indptr = np.cumsum(indptr)
    free, indices, data = indptr.copy(), np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    for column in range(len(bounds)):
        for entry in range(bounds[column, 0], bounds[column, 1]):
            row = rows[entry] - start
            indices[free[row]], data[free[row]] = column, values[entry]
            free[row] += 1
    return indptr, indices, data


@kernel
def _trailing_zeros(word: np.uint64) -> int:
    lowest_bit = word & (~word + np.uint64(1))
    return _EXPONENTS[(lowest_bit * np.uint64(_DE_BRUIJN)) >> np.uint64(58)]


@kernel
def _tidy(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, n_columns: int) -> Arrays:
    """Order each row's columns and add up repeats. A bitmap of the columns does that without comparisons."""
    ends, columns, values, filled = np.zeros_like(indptr), np.empty_like(indices), np.empty_like(data), 0
    sums, seen, one = np.zeros(n_columns, np.float32), np.zeros(n_columns // 64 + 1, np.uint64), np.uint64(1)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            sums[indices[entry]] += data[entry]
            seen[indices[entry] >> 6] |= one << np.uint64(indices[entry] & 63)
        for word in range(len(seen)):
            while seen[word]:
                column = 64 * word + _trailing_zeros(seen[word])
                columns[filled], values[filled], sums[column] = column, sums[column], 0
                seen[word] &= seen[word] - one
                filled += 1
        ends[row + 1] = filled
    return ends, columns[:filled], values[:filled]
