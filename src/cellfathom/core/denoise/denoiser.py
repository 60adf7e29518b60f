"""Fitting what all of a modality's features share, and estimating any of them on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from ..graph.walk import Walk
from ..linalg import TINY, indicator, orthonormal, row_norms, shrinkage
from ..parallel import add_up, each
from . import stages
from .trend import Patches, Prior

R = TypeVar("R")
_VALUES_AT_ONCE, _FEWEST_FOR_DEPTH, _ENTRIES_TO_JUDGE = 1_500_000, 100, 2_000_000
_BATCH_PRIOR_COUNTS = 10
"""Pseudocounts on a batch's level, which amount to a prior spread of about 30%."""


class Geometry(NamedTuple):
    """What all modalities share: the joint walk, the smooth basis, patches by cells, and each cell's batch."""

    walk: Walk
    basis: np.ndarray
    members: sparse.csr_array
    batches: np.ndarray | None = None


class Fitted(NamedTuple):
    """What one modality's features share.

    `unit` is the counts that one molecule gives, or NaN for values that are not counts. `axes` are orthonormal
    directions over the cells in which the residuals still covary, `keep` their shrinkage, and `loudness` each cell's
    residual scale. Without a `prior` the modality has no structure, and the graph is not used.
    """

    exposures: np.ndarray
    unit: float
    overdispersion: float
    prior: Prior | None
    axes: np.ndarray
    keep: np.ndarray
    loudness: np.ndarray


@dataclass(frozen=True)
class Denoiser:
    """Estimates rates, which are counts at an exposure of 1, from cells-by-features counts."""

    geometry: Geometry
    fitted: Fitted

    @classmethod
    def fit(
        cls,
        geometry: Geometry,
        counts: sparse.csc_array,
        exposures: np.ndarray,
        *,
        are_counts: bool,
        start: np.ndarray | None,
    ) -> Denoiser:
        """Fit to the most abundant features. `start` is the modality's own axes, or None if it has no structure."""
        n = len(exposures)
        nothing = np.zeros((n, 0), np.float32), np.zeros(0, np.float32), np.ones(n, np.float32)
        self = cls(geometry, Fitted(exposures, 1.0 if are_counts else np.nan, 0.0, None, *nothing))
        if are_counts:
            self = self._with(unit=_counts_per_molecule(counts, exposures))
        if start is None:
            return self
        pooled = np.hstack(list(self._each(counts, lambda some, _: geometry.members @ some)))
        self = self._with(prior=Patches.of(geometry.members, geometry.basis, exposures).fit(pooled, None)[1])
        return self._with_residual_axes(counts, orthonormal(start - geometry.walk.apply(start, stages.LOCAL_STEPS)))

    def rates(self, counts: sparse.csc_array) -> np.ndarray:
        """Dense cells by features. A feature's result does not depend on which others are asked for with it."""
        fitted, smooth, out = self.fitted, self._smoother(), np.empty(counts.shape, dtype=np.float32, order="F")
        there, back = (fitted.axes / fitted.loudness[:, None]).T, fitted.axes * fitted.keep * fitted.loudness[:, None]

        def estimate(some: np.ndarray, units: np.ndarray) -> np.ndarray:
            rates = smooth(some)
            if len(fitted.keep):
                shared = back @ (there @ stages.pearson_residuals(some, fitted.exposures, rates))
                stages.add_residuals(fitted.exposures, rates, shared)
            stages.add_own_counts(
                some,
                fitted.exposures,
                rates,
                stages.overdispersion(some, fitted.exposures, rates, fitted.overdispersion),
            )
            return np.multiply(rates, units, order="F")

        for span, rates in zip(self._spans(counts), self._each(counts, estimate), strict=True):
            out[:, slice(*span)] = rates
        return out

    def _with(self, **changes: object) -> Denoiser:
        return replace(self, fitted=self.fitted._replace(**changes))  # type: ignore[arg-type]

    @staticmethod
    def _spans(counts: sparse.csc_array) -> list[tuple[int, int]]:
        width = int(np.clip(_VALUES_AT_ONCE // counts.shape[0] // 32 * 32, 16, 64))
        return [(start, min(start + width, counts.shape[1])) for start in range(0, counts.shape[1], width)]

    def _each(self, counts: sparse.csc_array, function: Callable[[np.ndarray, np.ndarray], R]) -> Iterator[R]:
        """Call `function(molecules, units)` on dense groups of features.

        Values that are not counts get the unit in which their scatter among neighbours is Poisson's.
        """

        def call(span: tuple[int, int]) -> R:
            some = counts[:, slice(*span)].toarray(order="C")
            units = np.full(some.shape[1], self.fitted.unit, dtype=np.float32)
            if np.isnan(self.fitted.unit):
                scatter = (some - self.geometry.walk.apply(some, stages.LOCAL_STEPS)) * (self.fitted.exposures > 0)[
                    :, None
                ]
                units = row_norms(scatter.T) / (some.sum(axis=0) + np.float32(TINY)) + np.float32(1e-6)
            return function(np.divide(some, units, out=some), units)

        return each(call, self._spans(counts))

    def _smoother(self) -> Callable[[np.ndarray], np.ndarray]:
        """From counts to the rates that the trend and the neighbours predict."""
        (walk, basis, members, batches), exposures, prior = self.geometry, self.fitted.exposures, self.fitted.prior
        patches, returns = Patches.of(members, basis, exposures), stages.chance_of_return(walk)

        def smooth(counts: np.ndarray) -> np.ndarray:
            pooled = members @ counts
            logs = np.zeros_like(counts) if prior is None else basis @ patches.fit(pooled, prior)[0]
            rates = np.exp(np.minimum(logs, 30, out=logs), out=logs)
            rates *= pooled.sum(axis=0) / (exposures @ rates + np.float32(TINY))
            if batches is not None:
                _restore_batch_levels(counts, exposures, rates, batches)
            if prior is not None:
                stages.add_local_detail(counts, exposures, rates, walk, returns)
            return rates

        return smooth

    def _with_residual_axes(self, counts: sparse.csc_array, start: np.ndarray) -> Denoiser:
        """One pass: a power iteration on the residuals from `start`, and exposures that no few huge genes can sway."""
        smooth, exposures = self._smoother(), self.fitted.exposures

        def sums(some: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, ...]:
            rates = smooth(some)
            residuals = stages.pearson_residuals(some, exposures, rates)
            residuals /= np.sqrt(row_norms(residuals.T) / np.count_nonzero(exposures) + np.float32(0.05))
            loadings, expected = residuals.T @ start, rates * exposures[:, None]
            excess, scale = stages.excess_variance(some, exposures, rates)
            weights = 1 / (1 + np.clip(excess / (scale + 1), 0, 10).astype(np.float32) * expected)
            seen, due = (np.einsum("ij,ij->i", weights, values) for values in (some, expected))
            return (
                residuals @ loadings,
                loadings.T @ loadings,
                row_norms(residuals),
                seen,
                due,
                excess.sum(),
                scale.sum(),
            )

        images, gram, energy, seen, due, excess, scale = reduce(add_up, self._each(counts, sums))
        loudness = np.sqrt(energy / counts.shape[1] + np.float32(0.05))
        lengths, turn = np.linalg.eigh(gram.astype(np.float64))
        real = lengths > 1e-6 * lengths.max(initial=0)
        scores = images / loudness[:, None] @ (turn[:, real] / np.sqrt(lengths[real])).astype(np.float32)
        strengths, turn = np.linalg.eigh((scores.T @ scores).astype(np.float64))
        short, long = sorted((np.count_nonzero(exposures), counts.shape[1]))
        keep = shrinkage(strengths / long, short / long)
        axes = scores @ (turn[:, keep > 0] / np.sqrt(strengths[keep > 0])).astype(np.float32)
        robust = exposures * (seen + 1) / (due + 1) if counts.shape[1] >= _FEWEST_FOR_DEPTH else exposures
        return self._with(
            exposures=robust, overdispersion=max(excess / scale, 0), axes=axes, keep=keep[keep > 0], loudness=loudness
        )


def _restore_batch_levels(counts: np.ndarray, exposures: np.ndarray, rates: np.ndarray, batches: np.ndarray) -> None:
    """Scale the rates, in place, to each batch's own level of each feature.

    The corrected graph joins cells across batches. Without this, a gene that only treated cells express would be
    smoothed into the controls.
    """
    members = indicator(batches, int(batches.max()) + 1)
    seen, due = members @ counts, members @ (rates * exposures[:, None])
    rates *= ((seen + _BATCH_PRIOR_COUNTS) / (due + _BATCH_PRIOR_COUNTS)).astype(np.float32)[batches]


def _counts_per_molecule(counts: sparse.csc_array, exposures: np.ndarray) -> float:
    """How many counts come at once where next to none are due: 2 for paired insertions, more for amplified duplicates.

    Such repeats say nothing new about a cell. Taken for overdispersion, they would argue for no denoising at all. A
    little clumping is real biology, and is left alone.
    """
    entries = np.arange(0, counts.nnz, counts.nnz // _ENTRIES_TO_JUDGE + 1)
    columns = np.searchsorted(counts.indptr, entries, side="right") - 1
    due = (counts.sum(axis=0) / exposures.sum())[columns] * exposures[counts.indices[entries]]
    rarest = due <= np.quantile(due, 0.25)
    sizes, due = counts.data[entries[rarest]], due[rarest]
    sizes = np.minimum(sizes, 3 * np.quantile(sizes, 0.75))
    clump = sizes.mean() * np.mean(-np.expm1(-due) / due)
    variance_over_mean = max(clump, (sizes @ sizes - sizes @ due) / sizes.sum())
    return float(1 + (variance_over_mean - 1) * np.clip((clump - 1.4) / 0.3, 0, 1))
