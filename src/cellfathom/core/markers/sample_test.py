"""A moderated quasi-likelihood test on a few samples' counts, in the manner of edgeR and limma.

Counts are negative binomial with one dispersion for all features, times a factor for each feature. A few samples say
little about that factor, so it is drawn towards those of features with similar counts. Working on the counts and not on
their logarithms keeps the test unbiased when one side has far fewer reads.
"""

from __future__ import annotations

import numpy as np
from scipy import optimize, special

from ..parallel import kernel, over_rows

FEWEST_READS = 5
_FEWEST_TO_NORMALISE, _MOST_TO_CALIBRATE, _PER_BIN, _MOST_BINS = 20, 1_000, 400, 20
_MOST_PRIOR_DF = 30.0
"""However alike the features look, one whose samples disagree wildly is still heard."""


def sample_test(
    counts: np.ndarray, exposures: np.ndarray, n_first: int, paired: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """t, its degrees of freedom and the log2 fold change of the first `n_first` columns against the others.

    `counts` is features by samples. If `paired`, column i and column `n_first + i` are one sample. Features with too
    few reads to test get a t of NaN.
    """
    totals, columns = counts.sum(axis=1), np.arange(len(exposures))
    sides, blocks = (columns >= n_first).astype(np.int64), columns % n_first * paired
    df = len(columns) - int(blocks.max()) - 2
    rows = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals >= FEWEST_READS)]
    t, total_df, fold = np.full(len(counts), np.nan), np.full(len(counts), float(df)), np.zeros(len(counts))
    if not len(rows):
        return t, total_df, fold
    counts, totals = counts[rows], totals[rows]
    exposures = _without_composition(counts[:_MOST_TO_CALIBRATE], exposures, n_first)

    def fit(counts: np.ndarray, sides: np.ndarray, dispersion: float) -> np.ndarray:
        out = np.empty((len(counts), 2))
        over_rows(_fit, len(counts), counts, exposures, sides, blocks, dispersion, out)
        return out.T

    def excess(log_dispersion: float) -> float:
        deviances = fit(counts[: min(_MOST_TO_CALIBRATE, len(counts) // 2 + 1)], sides, np.exp(log_dispersion))[0]
        return float(np.median(deviances) - special.chdtri(df, 0.5))

    low, high = np.log(1e-5), np.log(10)
    root = low if excess(low) <= 0 else high if excess(high) >= 0 else optimize.brentq(excess, low, high, xtol=0.02)
    dispersion = float(np.exp(root))
    (residual, ratio), (null, _) = fit(counts, sides, dispersion), fit(counts, 0 * sides, dispersion)
    smaller = min(exposures[:n_first].mean(), exposures[n_first:].mean()) / exposures.sum()
    factor, total_df[rows] = _moderated(residual / df, df, least=1 / (1 + dispersion * totals * smaller))
    t[rows] = np.sign(ratio - 1) * np.sqrt(np.maximum(null - residual, 0) / factor)
    half_a_read = exposures / (2 * min(exposures[:n_first].sum(), exposures[n_first:].sum()))  # on the smaller side
    fold[rows] = np.log2(fit(counts + half_a_read, sides, dispersion)[1])
    fold[fold * t < 0] = 0  # the half reads can tip a ratio that is next to 1
    return t, total_df, fold


def _without_composition(counts: np.ndarray, exposures: np.ndarray, n_first: int) -> np.ndarray:
    """Exposures by which the typical abundant feature is unchanged, so that some large changes do not shift all."""
    ratios = np.log((counts[:, :n_first].sum(axis=1) + 0.5) / (counts[:, n_first:].sum(axis=1) + 0.5))
    steady = np.ones(len(counts), dtype=bool)
    for _ in range(3):
        distances = np.abs(ratios - np.median(ratios[steady]))
        steady = distances <= 3.5 * np.median(distances[steady])
    counts = counts[steady]
    expected = np.outer((counts / exposures).mean(axis=1), exposures)
    corrected = exposures.copy()
    for sample, enough in enumerate(expected.T >= 10):
        if enough.sum() >= _FEWEST_TO_NORMALISE:
            corrected[sample] *= np.median((counts[enough, sample] + 1 / 6) / expected[enough, sample])
    return corrected


def _moderated(variances: np.ndarray, df: int, least: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Empirical Bayes variances and their degrees of freedom, for features in order of abundance.

    None falls below `least`, which is what sampling the cells alone would give.
    """
    n = len(variances)
    logs = np.log(np.maximum(variances, 1e-3 * least)) - special.digamma(df / 2) + np.log(df / 2)
    bins = np.array_split(np.arange(n), np.clip(n // _PER_BIN, 1, _MOST_BINS))
    candidates = np.geomspace(min(_MOST_PRIOR_DF, 0.5 * df * (n - 1) + 0.02), 0.01, 200)
    means, spreads = np.array([(logs[b].mean(), logs[b].var()) for b in bins]).T
    likely, prior_dfs = (  # the prior is trusted only as far as a spread one standard error higher allows
        np.interp(spread - special.polygamma(1, df / 2), special.polygamma(1, candidates / 2), candidates)
        for spread in (spreads, spreads * (1 + 2 / np.sqrt(n)))
    )
    priors = means + special.digamma(likely / 2) - np.log(likely / 2)
    prior, prior_df = (np.interp(np.arange(n), [b.mean() for b in bins], known) for known in (priors, prior_dfs))
    return np.maximum((prior_df * np.exp(prior) + df * variances) / (prior_df + df), least), prior_df + df


@kernel
def _fit(
    start: int,
    stop: int,
    counts: np.ndarray,
    exposures: np.ndarray,
    sides: np.ndarray,
    blocks: np.ndarray,
    dispersion: float,
    out: np.ndarray,
) -> None:
    """Fit mean = exposure x block's level x side's level, by turns. Write the deviance and the ratio of the sides."""
    means, observed, fitted = np.empty(len(exposures)), np.empty(len(exposures)), np.empty(len(exposures))
    for row in range(start, stop):
        y, ratio = counts[row], 1.0
        for i in range(len(y)):
            means[i] = exposures[i] * 1e-9  # so low that the first step is Poisson's
        for turn in range(100):
            levels, change = sides if turn % 2 else blocks, 0.0
            for i in range(len(y)):
                observed[i] = fitted[i] = 0
            for i in range(len(y)):
                weight = 1 / (1 + dispersion * means[i])
                observed[levels[i]] += weight * (y[i] + 1e-9)
                fitted[levels[i]] += weight * means[i]
            for i in range(len(y)):
                step = observed[levels[i]] / fitted[levels[i]]
                means[i] *= step
                change = max(change, abs(step - 1))
            if turn % 2:
                ratio *= observed[0] / fitted[0] * fitted[levels[-1]] / observed[levels[-1]]
                if change < 1e-4 and turn > 1:
                    break
        deviance = 0.0
        for i in range(len(y)):
            deviance += y[i] * np.log(max(y[i], 1e-300) / means[i])
            deviance -= (y[i] + 1 / dispersion) * np.log1p((y[i] - means[i]) / (1 / dispersion + means[i]))
        out[row, 0], out[row, 1] = 2 * deviance, ratio
