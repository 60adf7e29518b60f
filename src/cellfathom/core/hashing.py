"""A 64-bit hash of each row of an array or a graph. They detect accidental change, and are not cryptographic."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .parallel import kernel
from .seeds import scramble


@kernel
def _hash_dense_rows(words: np.ndarray, multipliers: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(words)):
        total = np.uint64(0)
        for column in range(words.shape[1]):
            total += np.uint64(words[row, column]) * multipliers[column]
        out[row] = total


def row_hashes(values: np.ndarray) -> np.ndarray:
    """Hash each row of numbers, in single precision."""
    words = np.array(values, dtype=np.float32, order="C", copy=None).reshape(len(values), -1).view(np.uint32)
    columns = np.arange(1, words.shape[1] + 1, dtype=np.uint64)
    hashes = np.empty(len(words), dtype=np.uint64)
    _hash_dense_rows(words, mixed(columns) | np.uint64(1), hashes)
    return mixed(hashes)


def graph_hashes(graph: sparse.sparray | sparse.spmatrix) -> np.ndarray:
    """Hash the weights of each cell's edges, whatever the order of its neighbours."""
    rows = sparse.csr_array(graph)
    words = rows.data.astype(np.float32, copy=False).view(np.uint32)
    filled = np.flatnonzero(np.diff(rows.indptr))
    totals = np.zeros(rows.shape[0], dtype=np.uint64)
    totals[filled] = np.add.reduceat(words, rows.indptr[filled], dtype=np.uint32)
    return mixed(totals)


def mixed(hashes: np.ndarray) -> np.ndarray:
    """Scramble 64-bit numbers, as the kernel `scramble` does for one."""
    return scramble.py_func(hashes)  # type: ignore[attr-defined]
