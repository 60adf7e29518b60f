"""P-values and false discovery rates, kept as base-10 logarithms so that they never underflow."""

from __future__ import annotations

import numpy as np
from scipy import special

_LN10 = np.log(10)
_LEAST_WEIGHT = 0.2


def log10_p_of_t(t: np.ndarray, df: np.ndarray | float) -> np.ndarray:
    """Two-sided, under Student's distribution, which is the normal one if every `df` is infinite."""
    if np.isinf(df).all():
        return np.minimum((special.log_ndtr(-np.abs(t)) + np.log(2)) / _LN10, 0)
    t, df = np.broadcast_arrays(np.abs(t), df)
    p = 2 * special.stdtr(df, -t)
    log_p, far = np.log(np.maximum(p, 1e-300)), p < 1e-300
    # There p is the incomplete beta function I_x(a, 1/2), whose series is all but geometric.
    a, x = df[far] / 2, df[far] / (df[far] + t[far] ** 2)
    series = -np.log1p(-x * (a + 0.5) / (a + 1))
    log_p[far] = a * np.log(x) + np.log1p(-x) / 2 - np.log(a) - special.betaln(a, 0.5) + series
    return np.minimum(log_p / _LN10, 0)


def weighted_log10_q(log10_p: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Genovese, Roeder and Wasserman's weighted adjustment, which favours the tests of high priority.

    The priorities must be independent of a null p. No test's weight is below a fifth of the mean, and no q below its p.
    """
    is_tested = ~np.isnan(log10_p)
    if not is_tested.any() or np.ptp(priorities[is_tested]) == 0:
        return log10_q(log10_p)
    weights = _LEAST_WEIGHT + (1 - _LEAST_WEIGHT) * priorities / priorities[is_tested].mean()
    return np.maximum(log10_q(log10_p - np.log10(weights)), log10_p)


def log10_q(log10_p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment of one family of tests. NaN is no test, and stays."""
    order = np.argsort(log10_p)[: np.count_nonzero(~np.isnan(log10_p))]
    raised = log10_p[order] + np.log10(len(order) / np.arange(1, len(order) + 1))
    adjusted = np.full_like(log10_p, np.nan)
    adjusted[order] = np.minimum.accumulate(raised[::-1])[::-1]
    return np.minimum(adjusted, 0)
