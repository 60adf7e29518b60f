"""Principal axes of sparse rows, centred and weighted without ever being made dense."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..counts.blocks import Block
from ..linalg import TINY, row_norms, sparse_dot, top_eigenpairs, transposed_dot
from ..parallel import add_up, each

WIDE_PANEL = 200
"""With fewer features, as with antibodies, one alone may rightly define a type."""
_RARITY_GUARD = 0.25
_HUSHED = 0.25
"""The share of the noise edge that a loud feature is cut to, but never below the median feature: with many more cells
than features that would cut them all, and the noise of markers, which are spared, would then pass for signal."""


@dataclass(frozen=True)
class Axes:
    """Axes fitted to a sample of cells.

    `variances` are the eigenvalues, and `edge` the largest that noise alone reaches. `leverage` is the part of each
    sampled cell's score that it owes to its own place in the fit. Removing that part gives the score that the cell
    would get as a new one. `hush` is the factor by which each feature's weight was cut.
    """

    projection: Projection
    mean: np.ndarray
    variances: np.ndarray
    edge: float
    scores: np.ndarray
    leverage: np.ndarray
    cell_weights: np.ndarray
    hush: np.ndarray

    def spread(self) -> np.ndarray:
        """Each axis's root mean square over the sample, with the leverage removed."""
        honest = self.cell_weights[:, None] * self.scores * (1 - self.leverage)
        return np.sqrt(np.mean(honest**2, axis=0) / np.mean(self.cell_weights**2)) + np.float32(TINY)


@dataclass(frozen=True)
class Projection:
    """The linear map `row @ loadings / size - offsets`, where a row's size is its total if `relative`, or else 1."""

    loadings: np.ndarray
    offsets: np.ndarray
    relative: bool

    def __call__(self, block: Block) -> np.ndarray:
        """The scores of a block's rows. A row without entries is unmeasured, and scores zero."""
        scores = sparse_dot(block, self.loadings) / _sizes(block, len(self.loadings), self.relative)[:, None]
        return (scores - self.offsets) * (np.diff(block.indptr) > 0)[:, None]

    def keep(self, axes: np.ndarray, scales: np.ndarray | float = 1.0) -> Projection:
        """Some of the axes, each times a scale."""
        scales = np.asarray(scales, dtype=np.float32)
        return Projection(self.loadings[:, axes] * scales, self.offsets[axes] * scales, self.relative)


def _sizes(block: Block, n_features: int, relative: bool) -> np.ndarray:
    if not relative:
        return np.ones(block.n_rows, dtype=np.float32)
    return np.maximum(block.to_csr(n_features) @ np.ones(n_features, dtype=np.float32), np.float32(1e-6))


def fit_axes(
    blocks: Sequence[Block],
    n_features: int,
    k: int,
    rng: np.random.Generator,
    *,
    relative: bool,
    loudest: float = np.inf,
    passes: int = 6,
    hush: np.ndarray | float = 1.0,
) -> Axes:
    """Fit up to k axes.

    With `relative` this is correspondence analysis: rows are compared as shares of their totals, and rows and
    features are weighted by their sampling precision. A feature's total has a quarter of the median total added, so
    that the rarest do not count as much as any other. Otherwise it is plain PCA. No row's squared length counts for
    more than `loudest` times the median, so that a few odd cells cannot claim axes. If single features of a wide panel
    have claimed some, the fit is made again with less weight on those. `hush` carries that over from an earlier fit.
    """
    rows = [block.to_csr(n_features) for block in blocks]
    sizes = [_sizes(block, n_features, relative) for block in blocks]
    pieces = range(len(blocks))
    totals = reduce(add_up, each(lambda i: (np.ones(len(sizes[i]), np.float32) @ rows[i]).astype(np.float64), pieces))
    mean = (totals / sum(size.sum(dtype=np.float64) for size in sizes)).astype(np.float32)
    precision = np.ones(n_features, dtype=np.float32)
    if relative:
        precision[:] = (totals > 0) * hush * totals.sum() / (totals + _RARITY_GUARD * np.median(totals[totals > 0]))

    def squares(i: int) -> Block:
        return blocks[i]._replace(data=blocks[i].data ** 2)

    def squared_lengths(i: int) -> np.ndarray:
        own = squares(i).to_csr(n_features) @ precision / sizes[i]
        return np.maximum(own - 2 * (rows[i] @ (precision * mean)) + sizes[i] * (precision @ mean**2), 0)

    lengths = list(each(squared_lengths, pieces))
    limit = min(loudest * max(float(np.median(np.concatenate(lengths))), 1e-12), 1e30)
    damping = [limit / np.maximum(length, limit) for length in lengths]
    masses = np.concatenate([size * damp for size, damp in zip(sizes, damping, strict=True)])

    def feature_sums(i: int) -> np.ndarray:
        return np.stack([damping[i] @ rows[i], (damping[i] / sizes[i]) @ squares(i).to_csr(n_features)], dtype=float)

    first, second = reduce(add_up, each(feature_sums, pieces))
    mean = (first / masses.sum(dtype=np.float64)).astype(np.float32)
    spreads = np.maximum(second - first * mean, 0)

    def covariance(vectors: np.ndarray) -> np.ndarray:
        root = np.sqrt(precision)[:, None]
        loadings = root * vectors
        offsets = mean @ loadings

        def there_and_back(i: int) -> tuple[np.ndarray, np.ndarray]:
            scores = damping[i][:, None] * (sparse_dot(blocks[i], loadings) / sizes[i][:, None] - offsets)
            return transposed_dot(blocks[i], scores, n_features), sizes[i] @ scores

        images, total = reduce(add_up, each(there_and_back, pieces))
        return root * (images - mean[:, None] * total)

    def fit(passes: int) -> tuple[np.ndarray, np.ndarray, float]:
        variances, vectors = top_eigenpairs(covariance, n_features, k, rng, passes=passes)
        real = variances > 1e-6 * max(variances[0], 0.1 * float(second @ precision), TINY)
        variances, vectors = variances[real], vectors[:, real]
        return variances, vectors, _noise_edge(spreads * precision, vectors**2 * variances, variances, len(masses))

    (variances, vectors, edge), whole = fit(passes), precision.copy()
    own = _unshared(spreads * precision, vectors[:, variances > edge], variances[variances > edge])
    if relative and n_features >= WIDE_PANEL and own.max() > edge:
        level = max(_HUSHED * edge, np.median(own[totals > 0]))
        precision *= level / np.maximum(own, level)
        variances, vectors, edge = fit(3)
        # A hormone is as loud as an artefact, but the other features' axes predict most of it.
        is_marker = vectors**2 @ (variances * (variances > edge)) > spreads * precision / 2
        precision[is_marker] = whole[is_marker]
        (variances, vectors, edge), lengths = fit(passes), list(each(squared_lengths, pieces))

    loadings = np.sqrt(precision)[:, None] * vectors
    projection = Projection(loadings, mean @ loadings, relative)
    scores = np.vstack(list(each(projection, blocks)))
    unexplained = np.concatenate(lengths) * np.concatenate(damping) - masses * (scores**2 @ (variances > edge))
    leverage = np.clip(unexplained[:, None] / variances, 0, 0.9).astype(np.float32)
    return Axes(projection, mean, variances, edge, scores, leverage, np.sqrt(masses), precision / (whole + TINY))


def _unshared(feature_variances: np.ndarray, vectors: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The variance of each feature that the axes would leave, had they been read from the other features alone.

    A gene that bursts, or contaminates one well, can pass the noise edge by itself, and would make a cluster.
    """
    left, leverage = feature_variances - vectors**2 @ variances, row_norms(vectors)
    return np.minimum(left / np.maximum(1 - leverage, 1e-3) ** 2, feature_variances)


def _noise_edge(feature_variances: np.ndarray, explained: np.ndarray, variances: np.ndarray, n_cells: int) -> float:
    """The largest eigenvalue that independent features would give.

    The edge is that of the Marchenko-Pastur law for unequal variances v: the least of n / x + sum(v / (1 - v x)).
    The variances are what the axes above the edge leave, so the two are found in turn.
    """
    edge = 0.0
    for _ in range(4):
        signal = variances > edge
        noise = np.maximum(feature_variances - explained @ signal, 0) / max(n_cells - signal.sum() - 1, 1) + TINY
        noise = np.minimum(noise, np.quantile(noise, 0.99))  # one loud feature is not everyone's noise
        grid = (1 - np.geomspace(0.99, 0.005, 24)) / noise.max()
        edge = min(n_cells / x + np.sum(noise / (1 - noise * x)) for x in grid)
    return float(edge)
