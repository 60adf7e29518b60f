"""Renumbering a graph so that neighbours lie close in memory, which makes passes over a large one much quicker."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

_FITS_IN_CACHE = 30_000


class Local(NamedTuple):
    """The renumbered graph, with each new node's old number and each old node's new one, if they differ."""

    graph: sparse.csr_array
    old: np.ndarray | None = None
    new: np.ndarray | None = None

    @classmethod
    def of(cls, graph: sparse.csr_array) -> Local:
        """A graph that is small, or not square, stays as it is."""
        if graph.shape[0] <= _FITS_IN_CACHE or graph.shape[0] != graph.shape[1]:
            return cls(graph)
        old = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
        new, rows = np.argsort(old).astype(old.dtype), graph[old]
        return cls(sparse.csr_array((rows.data, new[rows.indices], rows.indptr), shape=graph.shape), old, new)

    def there(self, values: np.ndarray) -> np.ndarray:
        """The nodes' values in the new order."""
        return values if self.old is None else values.take(self.old, axis=0)

    def back(self, values: np.ndarray) -> np.ndarray:
        """The nodes' values in the old order again."""
        return values if self.new is None else values.take(self.new, axis=0)
