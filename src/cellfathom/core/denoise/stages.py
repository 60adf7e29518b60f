"""The steps that refine a feature's rates. Each estimates its own strength, feature by feature.

Arrays are cells by a few features. `rates` is changed in place; a cell's expected count is its rate times its exposure.
"""

from __future__ import annotations

import numpy as np

from ..graph.walk import Walk
from ..parallel import kernel

LOCAL_STEPS = 2
_LEAST_OVERDISPERSION = 0.002
"""Some of a cell's own noise always stays, or the little that is invented would be all of a flat feature's variance."""


def chance_of_return(walk: Walk) -> np.ndarray:
    """The diagonal of P^2 for a symmetric kernel: how much of a cell's own count its local mean holds."""
    return (walk.steps.power(2) @ (1 / walk.degrees) * walk.degrees).astype(np.float32)


def add_local_detail(
    counts: np.ndarray, exposures: np.ndarray, rates: np.ndarray, walk: Walk, returns: np.ndarray
) -> None:
    """Move rates towards what the neighbours show, as far as that predicts each cell's own counts, left out."""
    seen, expected = (walk.apply(values, LOCAL_STEPS) for values in (counts, rates * exposures[:, None]))
    _blend(counts, exposures, rates, seen, expected, returns)


@kernel
def _blend(
    counts: np.ndarray,
    exposures: np.ndarray,
    rates: np.ndarray,
    seen: np.ndarray,
    expected: np.ndarray,
    returns: np.ndarray,
) -> None:
    n, width = counts.shape
    agreement, power, tiny = np.zeros(width), np.zeros(width), np.float32(1e-12)
    for i in range(n):
        for f in range(width):
            mean, inverse = rates[i, f] * exposures[i], np.float32(1) / (expected[i, f] + tiny)
            residual, excess = counts[i, f] - mean, (seen[i, f] - expected[i, f]) * inverse
            agreement[f] += residual * (excess - returns[i] * residual * inverse)
            power[f] += mean * excess * excess
            seen[i, f] = excess
    for f in range(width):
        agreement[f] = min(max(agreement[f] / (power[f] + 1), 0), 0.97)
    for i in range(n):
        for f in range(width):
            rates[i, f] *= 1 + agreement[f] * seen[i, f]


@kernel
def pearson_residuals(counts: np.ndarray, exposures: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Residuals over their Poisson deviation, clipped."""
    out = np.empty_like(counts)
    for i in range(counts.shape[0]):
        for f in range(counts.shape[1]):
            mean = rates[i, f] * exposures[i]
            out[i, f] = min(
                max((counts[i, f] - mean) / np.sqrt(mean + np.float32(0.02)), np.float32(-8)), np.float32(8)
            )
    return out


@kernel
def add_residuals(exposures: np.ndarray, rates: np.ndarray, residuals: np.ndarray) -> None:
    """Add predicted Pearson residuals to the rates, in a way that keeps them above zero."""
    one = np.float32(1)
    for i in range(rates.shape[0]):
        for f in range(rates.shape[1]):
            mean = rates[i, f] * exposures[i] + np.float32(0.02)
            change = residuals[i, f] / np.sqrt(mean)
            rates[i, f] *= one + change if change > 0 else one / (one - change + np.float32(0.5) * change * change)


@kernel
def excess_variance(counts: np.ndarray, exposures: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each feature, weighted sums of the variance beyond Poisson's and of the squared mean."""
    excess, scale = np.zeros(counts.shape[1]), np.zeros(counts.shape[1])
    for i in range(counts.shape[0]):
        for f in range(counts.shape[1]):
            mean = rates[i, f] * exposures[i]
            weight = np.float32(1) / (np.float32(1) + np.float32(2) * mean) ** 2
            excess[f] += weight * ((counts[i, f] - mean) ** 2 - counts[i, f])
            scale[f] += weight * mean * mean
    return excess, scale


def overdispersion(counts: np.ndarray, exposures: np.ndarray, rates: np.ndarray, typical: float) -> np.ndarray:
    """For each feature, the squared coefficient of variation of the true rates around these, drawn to `typical`."""
    excess, scale = excess_variance(counts, exposures, rates)
    trust = 0.2 / (typical**2 + 1e-6)
    return np.clip(
        1.2 * (excess + trust * typical) / (scale + trust), _LEAST_OVERDISPERSION, 10
    )  # 1.2: the fit took some


@kernel
def add_own_counts(counts: np.ndarray, exposures: np.ndarray, rates: np.ndarray, spreads: np.ndarray) -> None:
    """The posterior mean of a gamma prior around the rates, given each cell's own counts."""
    for i in range(counts.shape[0]):
        for f in range(counts.shape[1]):
            spread = np.float32(spreads[f])
            rates[i, f] *= (np.float32(1) + spread * counts[i, f]) / (
                np.float32(1) + spread * rates[i, f] * exposures[i]
            )
