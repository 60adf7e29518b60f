"""The broad trend of each feature over the joint space: a Poisson regression, shrunk as far as the data says."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.walk import Walk
from ..linalg import TINY

_STEPS, _WEAKEST_AXIS, _ROUNDS = 10, 2e-4, 9
_WIDTHS = np.array([0.01, 0.2, 2, 20], dtype=np.float32)[:, None, None]
"""The prior of a coefficient is a mixture of normals with these variances, relative to its axis's mean."""


def smooth_basis(points: np.ndarray, walk: Walk) -> np.ndarray:
    """Orthogonal functions of the cells, of variance 1. Diffusion leaves little of a cell's own noise in them."""
    smooth = walk.apply(points - points.mean(axis=0), _STEPS)
    smooth -= smooth.mean(axis=0)
    variances, axes = np.linalg.eigh((smooth.T @ smooth).astype(np.float64) / len(smooth))
    strong = variances > _WEAKEST_AXIS * variances[-1]
    return smooth @ (axes[:, strong] / np.sqrt(variances[strong])).astype(np.float32)


class Prior(NamedTuple):
    """For each axis, the mean variance of its coefficients, and the shares of the mixture's widths."""

    variances: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class Patches:
    """Cells pooled into small patches. The basis hardly varies within one, so the fit needs only their sums."""

    members: sparse.csr_array
    basis: np.ndarray
    exposures: np.ndarray

    @classmethod
    def of(cls, members: sparse.csr_array, basis: np.ndarray, exposures: np.ndarray) -> Patches:
        """`members` is patches by cells. The pooled basis is centred on the molecules."""
        pooled = members @ exposures
        means = members @ (basis * exposures[:, None]) / (pooled[:, None] + np.float32(TINY))
        return cls(members, (means - pooled @ means / pooled.sum()).astype(np.float32), pooled.astype(np.float32))

    def fit(self, counts: np.ndarray, prior: Prior | None) -> tuple[np.ndarray, Prior]:
        """Coefficients, axes by features, for the patches' counts. Without a prior, one is learned along the way."""
        basis, totals = self.basis, counts.sum(axis=0) + np.float32(1e-6)
        coefficients = np.zeros((basis.shape[1], counts.shape[1]), dtype=np.float32)
        for _ in range(_ROUNDS):
            expected = np.exp(basis @ coefficients) * self.exposures[:, None]
            expected *= totals / expected.sum(axis=0)
            gradient, precision = basis.T @ (counts - expected), (basis**2).T @ expected + np.float32(1e-6)
            unshrunk = coefficients + gradient / precision
            learned = prior or _learn(unshrunk, precision)
            variances = _WIDTHS * learned.variances
            kept = (_posterior(unshrunk, precision, learned) * variances / (variances + 1 / precision)).sum(axis=0)
            ridge = precision * (1 - kept) / kept
            gradient -= ridge * coefficients
            step = gradient / (precision + ridge)
            change = basis @ step
            curvature = (expected * change**2).sum(axis=0) + (ridge * step**2).sum(axis=0) + np.float32(TINY)
            length = np.minimum((gradient * step).sum(axis=0) / curvature, 2.5 / (np.abs(change).max(axis=0) + 1e-9))
            coefficients += step * length
        return coefficients, learned


def _posterior(estimates: np.ndarray, precision: np.ndarray, prior: Prior) -> np.ndarray:
    """The chance that each coefficient came from each width."""
    spread = _WIDTHS * prior.variances + 1 / precision
    logs = -(estimates**2 / spread + np.log(spread)) / 2
    chances = np.exp(logs - logs.max(axis=0)) * (prior.shares + np.float32(1e-6))
    return chances / chances.sum(axis=0)


def _learn(estimates: np.ndarray, precision: np.ndarray) -> Prior:
    """Empirical Bayes over the features, as in adaptive shrinkage (Stephens, 2017)."""
    weights = (precision / (1 + 0.05 * precision)) ** 2
    excess = (weights * (estimates**2 - 1 / precision)).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    prior = Prior(np.maximum(excess, 1e-6), np.full((len(_WIDTHS), len(estimates), 1), 1 / len(_WIDTHS), np.float32))
    likelihoods = _posterior(estimates, precision, prior)
    for _ in range(10):
        chances = likelihoods * prior.shares + np.float32(TINY)
        prior = prior._replace(shares=(chances / chances.sum(axis=0)).mean(axis=2, keepdims=True))
    return prior
