"""Peak-gene links: a gene's correlation with a nearby peak, against those with distant peaks that are open as often.

Depth is regressed out of both. What else makes all peaks correlate with a gene, such as cell types, is left to the
background. Correlations of sparse values have long tails, so p comes from the background's own distribution.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..linalg import sparse_dot
from ..parallel import each
from ..seeds import sample_rows

FEWEST_BACKGROUND = 50
_BACKGROUND, _PER_STRATUM, _GENES_AT_ONCE = 3_000, 250, 64
_TAIL = 0.015
"""Beyond the top and the bottom of this share of the background, its tails are taken to fall exponentially."""


class Scores(NamedTuple):
    """For each pair: the partial correlation, that in standard deviations of the background, and a two-sided p."""

    r: np.ndarray
    z: np.ndarray
    log10_p: np.ndarray


def nuisances(depths: Sequence[np.ndarray], batches: np.ndarray) -> np.ndarray:
    """An orthonormal basis, cells by columns, of each batch's level and a quadratic surface in the log depths."""
    logs = [np.log(depth) - np.log(depth).mean() for depth in depths]
    levels = batches[:, None] == np.unique(batches)
    columns = np.column_stack([levels, *logs, *(a * b for a, b in combinations_with_replacement(logs, 2))])
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, lengths > 1e-7 * lengths[0]]


def draw_background(peaks: np.ndarray, n_open: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the given peaks, and every peak's stratum of accessibility."""
    ranked, strata = peaks[np.argsort(n_open[peaks] + rng.random(len(peaks)))], np.zeros(len(n_open), dtype=np.int64)
    parts = np.array_split(ranked, np.clip(len(peaks) // _PER_STRATUM, 1, _BACKGROUND // _PER_STRATUM))
    for stratum, part in enumerate(parts):
        strata[part] = stratum
    return np.concatenate([sample_rows(part, _BACKGROUND // len(parts), rng) for part in parts]), strata


def score(
    expression: sparse.csr_array,
    opened: sparse.csr_array,
    basis: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
    background: np.ndarray,
    strata: np.ndarray,
) -> Scores:
    """Score pairs of rows of `expression`, rising, and of the binary `opened`, which both have a column for each cell.

    A gene's own peaks are left out of its background. Its scores are NaN if too little of that remains.
    """
    genes, peaks = pairs
    n_open = np.diff(opened.indptr)
    lengths = np.sqrt(np.maximum(n_open - ((opened @ basis) ** 2).sum(axis=1), 1e-6 * n_open))
    distant, starts = opened[background], np.searchsorted(genes, np.arange(expression.shape[0] + 1))

    def some_genes(first: int) -> np.ndarray:
        last = min(first + _GENES_AT_ONCE, expression.shape[0])
        values = expression[first:last].toarray().T.astype(np.float64)
        residuals = values - basis @ (basis.T @ values)
        norms = np.linalg.norm(residuals, axis=0)
        residuals /= np.where(norms > 1e-6 * np.linalg.norm(values, axis=0), norms, np.inf)
        near = np.unique(peaks[starts[first] : starts[last]])
        observed = sparse_dot(opened[near], residuals) / lengths[near, None]
        null = (sparse_dot(distant, residuals) / lengths[background, None]).T
        found = []
        for i, gene in enumerate(range(first, last)):
            own = peaks[starts[gene] : starts[gene + 1]]
            r, usable = observed[np.searchsorted(near, own), i], ~np.isin(background, own, kind="table")
            found.append([r, *_against(r, strata[own], null[i, usable], strata[background[usable]])])
        return np.hstack(found)

    return Scores(*np.hstack(list(each(some_genes, range(0, expression.shape[0], _GENES_AT_ONCE)))))


def _against(
    r: np.ndarray, strata: np.ndarray, null: np.ndarray, null_strata: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One gene's z and log10 p. Each null value is standardised by the others of its stratum, as a real one is."""
    n, sums, squares = (np.bincount(null_strata, w, strata.max() + 1) for w in (None, null, null * null))
    if len(null) < FEWEST_BACKGROUND or n[strata].min() < 10 or not null.any():
        return np.full(len(r), np.nan), np.full(len(r), np.nan)

    def standardised(x: np.ndarray, n: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return (x - sums / n) / np.sqrt(np.maximum(squares - sums**2 / n, 1e-20) / (n - 1))

    z = standardised(r, n[strata], sums[strata], squares[strata])
    x, s = null[n[null_strata] >= 10], null_strata[n[null_strata] >= 10]
    ranked = np.sort(standardised(x, n[s] - 1, sums[s] - x, squares[s] - x * x))
    return z, np.minimum(np.log10(2) + np.minimum(_log10_above(z, ranked), _log10_above(-z, -ranked[::-1])), 0)


def _log10_above(z: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """The chance of a null value as high. In the tail it allows for the error of the exponential's fitted scale."""
    k = max(int(_TAIL * len(ranked)), 10)
    edge = ranked[-k - 1]
    counted = np.maximum(len(ranked) - np.searchsorted(ranked, z), k) + 1
    beyond = np.maximum(z - edge, 0) / max((ranked[-k:] - edge).sum(), 0.1 * k)
    return np.log10(counted / (len(ranked) + 1)) - k * np.log10(1 + beyond)
