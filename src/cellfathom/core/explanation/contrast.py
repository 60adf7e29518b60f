"""Cell-level contrasts: every feature of each group against the rest, another group, or its closest rival."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..counts.summary import Moments, mean_ranks, moments
from ..counts.values import Values
from ..parallel import each
from .peak_test import PeakModel, signed_root_deviance
from .significance import log10_p_of_t, log10_p_of_z, log10_q

FEWEST_IN_GROUP = 3
Reference = int | Literal["rest", "closest"]


class Statistics(NamedTuple):
    """Arrays over features, or features by groups."""

    t: np.ndarray
    log10_p: np.ndarray
    log10_q: np.ndarray
    auc: np.ndarray
    log2_fold_change: np.ndarray
    pct_in: np.ndarray
    pct_out: np.ndarray


def tests_reads(values: Values) -> bool:
    """Whether these are peaks that get the depth-aware test rather than Welch's."""
    return values.kind == "atac" and values.found.scale != "scaled"


def contrast(values: Values, codes: np.ndarray, groups: Sequence[int], reference: Reference) -> Statistics:
    """Contrast each of `groups`. Cells with a negative code take no part.

    Against the "closest" rival, each feature is reported for the other group against which its t is lowest.
    """
    n_groups, tested = int(codes.max()) + 1, codes >= 0
    summary = moments(values, codes, n_groups, raw=tests_reads(values))
    total = summary.total()
    peaks = PeakModel.fit(values, tested, total) if tests_reads(values) else None
    rivals = [reference] if isinstance(reference, int) else []
    if reference == "closest":
        rivals = np.flatnonzero(summary.n >= FEWEST_IN_GROUP).tolist()
    ranks = {rival: mean_ranks(values, codes, summary, codes == rival).astype(np.float32) for rival in rivals}
    overall = mean_ranks(values, codes, summary, tested) if reference == "rest" else None

    def against(group: int, others: np.ndarray, theirs: Moments, auc: np.ndarray) -> Statistics:
        ours = summary.of(group)
        if peaks is None:
            t, df = welch(ours, theirs)
            log10_p, levels = log10_p_of_t(t, df), (ours.linear / ours.n, np.maximum(theirs.linear, 0) / theirs.n)
        else:
            sides = peaks.reads(codes == group, ours), peaks.reads(others, theirs)
            t = signed_root_deviance(*sides)
            log10_p, levels = log10_p_of_z(t), (sides[0].rate(), sides[1].rate())
        fold = np.full_like(t, np.nan) if values.found.scale == "scaled" else _fold_change(*levels, ours, theirs)
        shares = 100 * ours.detected / ours.n, 100 * theirs.detected / theirs.n
        return Statistics(t, log10_p, log10_p, np.clip(auc, 0, 1), fold, *shares)

    def one_group(group: int) -> np.ndarray:
        if overall is not None:
            rest = total.without(summary.of(group))
            auc = 0.5 + (overall[group] - 0.5) * total.n / rest.n
            found = against(group, tested & (codes != group), rest, auc)
        else:
            pairs = np.array([against(group, codes == r, summary.of(r), ranks[r][group]) for r in rivals if r != group])
            found = Statistics(*np.take_along_axis(pairs, pairs[:, :1].argmin(axis=0)[None], axis=0)[0])
        return np.array(found._replace(log10_q=log10_q(found.log10_p)), dtype=np.float32)

    return Statistics(*np.stack(list(each(one_group, groups)), axis=2))


def welch(a: Moments, b: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Welch's t and its degrees of freedom. Two unequal constants give a t that is huge but finite."""
    size = np.abs(a.mean()) + np.abs(b.mean())
    least = (1e-6 * size) ** 2 + 1e-100
    first, second = np.maximum(a.variance() / a.n, least), np.maximum(b.variance() / b.n, least)
    df = (first + second) ** 2 / (first**2 / (a.n - 1) + second**2 / (b.n - 1))
    return (a.mean() - b.mean()) / np.sqrt(first + second), df


def _fold_change(ours: np.ndarray, theirs: np.ndarray, a: Moments, b: Moments) -> np.ndarray:
    """The log2 ratio of two linear means, each raised by what one more expressing cell would add to the smaller side.

    So a feature seen in a single cell has a fold change of at most 2, however large its value there.
    """
    one_cell = (ours * a.n + theirs * b.n) / np.maximum(a.detected + b.detected, 1) / np.minimum(a.n, b.n) + 1e-100
    return np.log2((ours + one_cell) / (theirs + one_cell))
