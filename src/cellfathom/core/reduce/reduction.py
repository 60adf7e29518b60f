"""From one modality's matrix to a few dozen axes, and the model that places further cells on them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from ..counts.blocks import Block, Matrix, renumbering
from ..counts.survey import SMALLEST_COMPOSITION, Kind, Survey
from ..counts.values import Values
from ..linalg import TINY, largest, row_norms, unit_rows
from ..seeds import sample_rows
from .axes import Axes, Projection, fit_axes
from .local_axes import LocalAxes, fit_local_axes

Transform: TypeAlias = Literal["root", "log", "none"]

MOST_AXES = (32, 48)
"""The cap on the rank rises between these with the number of cells. Batch effects take up axes, and get the most."""
SPARE_AXES = 8
"""Axes kept below the noise edge. Faint types hide in them, and show once neighbours and modalities are pooled."""
MOST_FEATURES: dict[Kind, int] = {"rna": 5_000, "atac": 40_000, "protein": 5_000}
_SAMPLE_CELLS, _SAMPLE_ENTRIES = (6_000, 25_000), 60_000_000


@dataclass(frozen=True)
class Model:
    """Everything needed to project cells. `features` are columns of the matrix that it was fitted on."""

    transform: Transform
    features: np.ndarray
    mean: np.ndarray
    projection: Projection
    local: LocalAxes
    softness: float

    def project(
        self, matrix: Matrix, table: np.ndarray, convert: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> np.ndarray:
        """Place new cells. `table` gives each column of `matrix` the number of the model's feature that it is, or -1.

        Features that the matrix lacks are taken to be at their mean, and not to be zero. `convert` first puts
        the stored values on the scale of those that were fitted.
        """
        read, main, extra = (
            partial(_read, transform=self.transform, table=table),
            self.projection,
            self.local.projection,
        )
        expected = self.mean * np.isin(np.arange(len(self.mean)), table)
        expected /= expected.sum() if main.relative else 1
        loadings = np.hstack([main.loadings, extra.loadings])
        both = Projection(
            loadings, np.append(main.offsets, extra.offsets) + (expected - self.mean) @ loadings, main.relative
        )
        parts = matrix.map(lambda block: both(read(block._replace(data=convert(block.data)))))
        scores, local = np.hsplit(np.vstack(list(parts)), [len(main.offsets)])
        return _finish(np.hstack([scores, self.local.columns(unit_rows(scores), local)]), self.softness)


@dataclass(frozen=True)
class Reduction:
    """The cells on their axes, with the model and what the data chose.

    `linear` is `scores` before rows are scaled to unit length, and `uncorrected` before batch correction, if there was
    any. The last three arrays cover all fitted axes.
    """

    scores: np.ndarray
    linear: np.ndarray
    uncorrected: np.ndarray | None
    model: Model
    signal_to_noise: np.ndarray
    depth_correlation: np.ndarray
    dropped: np.ndarray


def reduce(
    values: Values,
    rng: np.random.Generator,
    *,
    n_axes: int | None = None,
    correct: Callable[[np.ndarray], np.ndarray] | None = None,
    usable: np.ndarray | None = None,
) -> Reduction:
    """Fit axes on a sample of the cells and project them all. `correct` removes batch effects from scores."""
    matrix, found, kind = values.matrix, values.found, values.kind
    transform: Transform = (
        "none" if not found.is_linear else "log" if matrix.shape[1] < SMALLEST_COMPOSITION else "root"
    )
    relative = transform == "root"
    features = _select_features(matrix, found, kind, relative)
    if usable is not None:
        features = features[usable[features]]
    read = partial(_read, transform=transform, table=renumbering(features, matrix.shape[1]))

    measured = np.flatnonzero(found.n_detected)
    affordable = np.clip(_SAMPLE_ENTRIES * len(measured) // found.n_detected.sum(), *_SAMPLE_CELLS)
    sample = sample_rows(measured, affordable, rng)
    in_sample = np.isin(np.arange(matrix.shape[0]), sample)
    blocks = list(matrix.map(lambda block, keep: read(block, rows=np.flatnonzero(keep)), in_sample))
    k = n_axes + 4 if n_axes else MOST_AXES[1] if correct else int(np.clip(np.sqrt(len(measured)) / 4, *MOST_AXES))
    axes = fit_axes(blocks, len(features), k, rng, relative=relative, loudest=2.0 if relative else np.inf)

    depth = found.totals if relative else found.n_detected * (found.scale == "log")
    correlation, dropped = _follows_depth(axes.scores, np.log1p(depth[sample]))
    kept = np.flatnonzero(~dropped)
    kept = kept[: n_axes or np.count_nonzero(axes.variances[kept] > axes.edge) + SPARE_AXES]
    scales = _axis_scales(axes, kept) if relative else np.ones(len(kept), dtype=np.float32)
    projection = axes.projection.keep(kept, scales)
    own = axes.scores[:, kept] * scales * (1 - axes.leverage[:, kept] * relative)
    raw = _with_sample(matrix, read, projection, sample, own)
    softness = float(np.median(row_norms(raw[sample]))) / max(len(kept), 1) if relative else np.nan
    scores = raw if correct is None else correct(_finish(raw, softness)) * _lengths(raw, softness)

    clear = axes.variances[kept] > 1.1 * axes.edge
    local, own = fit_local_axes(blocks, projection, axes.hush, scores[sample], raw[sample][:, clear], rng)
    extra = local.columns(unit_rows(scores), _with_sample(matrix, read, local.projection, sample, own))
    model = Model(transform, features, axes.mean, projection, local, softness)
    linear, uncorrected = np.hstack([scores, extra]), _finish(np.hstack([raw, extra]), softness) if correct else None
    return Reduction(
        _finish(linear, softness),
        linear,
        uncorrected,
        model,
        axes.variances / (axes.edge + TINY),
        correlation,
        np.flatnonzero(dropped),
    )


def _read(block: Block, *, transform: Transform, table: np.ndarray, rows: np.ndarray | None = None) -> Block:
    """The model's features of some rows, transformed.

    The root is linear in the small counts that sampling dominates, and grows like a square root for the large ones,
    where bursts and amplification add variance.
    """
    block = block.select(rows, table)
    values = block.data
    if transform == "root":
        values += 2
        np.sqrt(values, out=values)
        values -= np.sqrt(np.float32(2))
    elif transform == "log":
        np.log1p(values, out=values)
    return block


def _with_sample(
    matrix: Matrix, read: Callable[..., Block], projection: Projection, sample: np.ndarray, own: np.ndarray
) -> np.ndarray:
    """Scores of all cells, with those of the sample given."""
    scores = np.zeros((matrix.shape[0], own.shape[1]), dtype=np.float32)
    others = ~np.isin(np.arange(len(scores)), sample)
    if others.any() and own.shape[1]:
        parts = matrix.map(lambda block, keep: projection(read(block, rows=np.flatnonzero(keep))), others)
        scores[others] = np.vstack(list(parts))
    scores[sample] = own
    return scores


def _lengths(scores: np.ndarray, softness: float) -> np.ndarray | float:
    return 1.0 if np.isnan(softness) else np.sqrt(row_norms(scores) + np.float32(softness + TINY))[:, None]


def _finish(scores: np.ndarray, softness: float) -> np.ndarray:
    """Rows of counts go to nearly unit length: what is left of depth is in their length. NaN leaves rows alone."""
    return scores / _lengths(scores, softness)


def _select_features(matrix: Matrix, found: Survey, kind: Kind, relative: bool) -> np.ndarray:
    """All features or, of many, the most open peaks, or the genes that vary most beyond sampling noise."""
    n_features, most = matrix.shape[1], MOST_FEATURES[kind]
    if n_features <= most:
        return np.arange(n_features)

    def sums(block: Block, sizes: np.ndarray) -> np.ndarray:
        squares = block._replace(data=block.data**2).to_csr(n_features)
        return np.stack([np.ones_like(sizes) @ block.to_csr(n_features), (1 / sizes) @ squares], dtype=np.float64)

    sizes = np.maximum(found.totals, 1e-6) if relative else np.ones(matrix.shape[0])
    totals, squares = matrix.sum(sums, sizes.astype(np.float32))
    merit = squares - totals**2 / sizes.sum()
    if relative and kind == "atac":
        merit = totals
    elif relative:
        merit = (merit * sizes.sum() - totals * len(sizes)) / (totals + np.median(totals[totals > 0]))
    return np.sort(largest(np.where(squares > 0, merit, -np.inf), most))


def _follows_depth(scores: np.ndarray, log_depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each axis's correlation with depth, and whether it follows nothing else.

    An axis between two cell types of unequal size correlates with depth too, but not within either type. So an axis
    is dropped only if the correlation also holds on each side of its mean.
    """

    def correlation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x * y).sum(axis=0) / np.sqrt((x**2).sum(axis=0) * (y**2).sum(axis=0) + 1e-12)

    def within_sides(values: np.ndarray) -> np.ndarray:
        high = (values * upper).sum(axis=0) / np.maximum(upper.sum(axis=0), 1)
        low = (values * ~upper).sum(axis=0) / np.maximum((~upper).sum(axis=0), 1)
        return values - np.where(upper, high, low)

    x, y = scores - scores.mean(axis=0, dtype=np.float64), (log_depth - log_depth.mean())[:, None]
    upper = x > 0
    overall, within = correlation(x, y), correlation(within_sides(x), within_sides(y))
    dropped = (np.abs(overall) > 0.75) & (within * np.sign(overall) > 0.5)
    return overall.astype(np.float32), dropped & (not dropped.all())


def _axis_scales(axes: Axes, kept: np.ndarray) -> np.ndarray:
    """Give each axis a variance of the square root of its excess over noise.

    At their full variances the few axes between lineages would drown those between related types.
    """
    variances = axes.variances[kept]
    excess = np.maximum(variances - min(axes.edge, 0.9 * variances.min(initial=np.inf)), TINY)
    return ((excess / excess[:1]) ** 0.25 / axes.spread()[kept]).astype(np.float32)
