"""Confidence regions from replicates, and tests of the difference between two points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import spatial

from .alignment import ratio
from .units import Evidence

_CORNERS = 100


class Regions(NamedTuple):
    """For each point: where it was fitted, its region's centre, unbiased covariance and degrees of freedom.

    `absent` is the share of replicates that lack the point. `replicates` (points by replicates by axes) are moved and
    stretched to have that centre and covariance.
    """

    position: np.ndarray
    centre: np.ndarray
    covariance: np.ndarray
    df: np.ndarray
    absent: np.ndarray
    replicates: np.ndarray

    @classmethod
    def of(cls, position: np.ndarray, centre: np.ndarray, replicates: np.ndarray, evidence: Evidence) -> Regions:
        """Summarise replicates, given as replicates by points by axes."""
        deviations = np.ascontiguousarray(replicates.transpose(1, 2, 0), dtype=np.float32)
        missing = np.isnan(deviations[:, :1])
        n = (~missing).sum(axis=2, keepdims=True, dtype=np.float32)
        np.copyto(deviations, 0, where=missing)
        deviations -= ratio(deviations.sum(axis=2, keepdims=True), n)
        deviations *= np.sqrt(evidence.inflation, dtype=np.float32)[:, None, None]
        np.copyto(deviations, 0, where=missing)
        covariance = ratio(deviations @ deviations.mT, n - 1)
        np.copyto(deviations, np.nan, where=missing)
        deviations += centre[:, :, None].astype(np.float32)
        df = np.where(np.isfinite(covariance).all(axis=(1, 2)), evidence.df, np.nan)
        return cls(position, centre, covariance, df, missing.mean(axis=(1, 2)), deviations.mT)


def squared_radius(level: float, df: float) -> float:
    """Hotelling's bound on the squared Mahalanobis distance in a plane. For infinite `df` it is chi-square's."""
    return -2 * np.log1p(-level) if np.isinf(df) else df * np.expm1(-2 * np.log1p(-level) / (df - 1))


def ellipse(centre: np.ndarray, covariance: np.ndarray, df: float, level: float) -> np.ndarray:
    """The corners of a confidence ellipse."""
    variances, axes = np.linalg.eigh(covariance)
    angles = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return centre + circle * np.sqrt(squared_radius(level, df) * np.maximum(variances, 0)) @ axes.T


def hull(centre: np.ndarray, replicates: np.ndarray, df: float, level: float) -> np.ndarray:
    """The corners of the hull of the innermost replicates, widened for few units as the ellipse is."""
    deviations = replicates[np.isfinite(replicates).all(axis=1)].astype(np.float64) - centre
    distances = (deviations @ np.linalg.pinv(deviations.T @ deviations) * deviations).sum(axis=1)
    inner = deviations[distances <= np.quantile(distances, level)]
    inner = inner * np.sqrt(squared_radius(level, df) / squared_radius(level, np.inf))
    return centre + inner[spatial.ConvexHull(inner, qhull_options="QJ").vertices]


def differences(regions: Regions) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Every pair of points, their distance on the first two axes, and Hotelling's p-value for it.

    Replicating the difference cancels whatever moves both points together, which overlapping regions do not.
    """
    from scipy import stats

    first, second = np.triu_indices(len(regions.centre), 1)
    gap = regions.centre[first, :2] - regions.centre[second, :2]
    df, p_values = np.minimum(regions.df[first], regions.df[second]), np.full(len(first), np.nan)
    known, k = ~np.isnan(df), gap.shape[1]
    deviations = regions.replicates[first[known], :, :2] - regions.replicates[second[known], :, :2] - gap[known, None]
    n, deviations = np.isfinite(deviations[:, :, 0]).sum(axis=1), np.nan_to_num(deviations)
    covariance = deviations.mT @ deviations / np.maximum(n - 1, 1)[:, None, None] + 1e-12 * np.eye(k)
    squared = np.einsum("pi,pij,pj->p", gap[known], np.linalg.pinv(covariance, rtol=1e-15), gap[known])
    df = np.minimum(df[known], 1e9)
    p_values[known] = stats.f.sf(squared * (df - k + 1) / (k * df), k, df - k + 1)
    return first, second, np.linalg.norm(gap, axis=1), p_values
