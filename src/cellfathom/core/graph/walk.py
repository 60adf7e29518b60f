"""Affinities between neighbours, and the random walk on them: applied step by step, never powered or made dense."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..linalg import TINY, csr_arrays, sparse_dot
from ..parallel import kernel, over_rows, remembered
from .locality import Local
from .neighbors import Neighbours


@kernel
def _calibrate(start: int, stop: int, indptr: np.ndarray, distances: np.ndarray, out: np.ndarray) -> None:
    for row in range(start, stop):
        first, end = indptr[row], indptr[row + 1]
        closest, mean = np.inf, 0.0
        for entry in range(first, end):
            closest = min(closest, distances[entry]) if distances[entry] > 0 else closest
            mean += distances[entry] / (end - first)
        # The sum falls and is convex in the rate, so Newton's steps from 0 rise to the root and never overshoot.
        target, rate, fastest = np.log2(end - first + 1), 0.0, 1e3 / (mean + TINY)
        for _ in range(32):
            total, slope = 0.0, TINY
            for entry in range(first, end):
                gap = max(distances[entry] - closest, 0.0)
                out[entry] = np.exp(np.float32(-gap * rate))
                total += out[entry]
                slope += gap * out[entry]
            if total - target < 1e-3 or rate == fastest:
                break
            rate = min(rate + total * np.log(total / target) / slope, fastest)


def affinities(distances: sparse.csr_array) -> sparse.csr_array:
    """UMAP's directed kernel: 1 for a row's nearest neighbour, decaying so that k neighbours sum to log2(k + 1)."""
    indptr, indices, data = csr_arrays(distances)
    weights = np.empty_like(data)
    over_rows(_calibrate, distances.shape[0], indptr, data, weights)
    return sparse.csr_array((np.maximum(weights, 1e-6), indices.copy(), distances.indptr.copy()), distances.shape)


def connectivities(distances: sparse.csr_array) -> sparse.csr_array:
    """The symmetric fuzzy union of the directed affinities, as scanpy's graphs have it."""
    forth = affinities(distances)
    forth.sort_indices()
    back = forth.T.tocsr()
    return forth + back - forth.multiply(back)


def mean_over(found: Neighbours, values: np.ndarray) -> np.ndarray:
    """For each query, the mean of its neighbours' rows of `values`."""
    return sparse_dot(found.to_csr(np.full_like(found.distances, 1 / found.indices.shape[1]), len(values)), values)


@dataclass(frozen=True)
class Walk:
    """A Markov operator: `steps[i, j]` is the chance to move from i to j, and `degrees` the kernel's row sums."""

    steps: sparse.csr_array
    degrees: np.ndarray

    @classmethod
    def on(cls, graph: sparse.csr_array) -> Walk:
        """The walk on a non-negative kernel. A point without edges stays where it is."""
        graph = sparse.csr_array(graph, dtype=np.float32)
        degrees = graph.sum(axis=1)
        if not (np.isfinite(degrees).all() and graph.data.min(initial=0) >= 0):
            raise ValueError("The graph has negative, NaN or infinite weights. Compute the neighbours again.")
        if graph.shape[0] == graph.shape[1] and (alone := degrees == 0).any():
            graph, degrees = (graph + sparse.diags_array(alone, dtype=np.float32)).tocsr(), degrees + alone
        shares = graph.data / np.repeat(degrees, np.diff(graph.indptr))
        return cls(sparse.csr_array((shares, graph.indices, graph.indptr), shape=graph.shape), degrees)

    @remembered
    def local(self) -> Local:
        """The steps, renumbered."""
        return Local.of(self.steps)

    def apply(self, values: np.ndarray, t: int = 1) -> np.ndarray:
        """Average the rows of `values` over t steps: P^t values."""
        values = self.local.there(values)
        for _ in range(t):
            values = sparse_dot(self.local.graph, values)
        return self.local.back(values)

    def visits(self, t: int) -> np.ndarray:
        """How many walks end at each point after t steps, when one starts from every point."""
        mass = np.ones(self.steps.shape[0])
        for _ in range(t):
            mass = mass @ self.steps
        return mass

    @remembered
    def symmetric(self) -> Local:
        """D^1/2 P D^-1/2, renumbered. It has P's eigenvalues, and is symmetric if the kernel was."""
        steps, root = self.local.graph, np.sqrt(self.local.there(self.degrees), dtype=np.float32)
        scaled = steps.data * np.repeat(root, np.diff(steps.indptr)) / root[steps.indices]
        return self.local._replace(graph=sparse.csr_array((scaled, steps.indices, steps.indptr), shape=steps.shape))
