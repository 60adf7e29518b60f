"""Contrasts: every feature of each group against the rest, another group, or its closest rival."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..counts.ranks import mean_ranks
from ..counts.summary import CountMoments, Moments, count_moments, moments
from ..counts.values import Values
from ..parallel import each
from .count_test import ReadModel, Reads, counted_reads, holds_counts, signed_root_deviance
from .replicates import Pseudobulk, Samples
from .significance import log10_p_of_t, log10_q

FEWEST_IN_GROUP = 3
_RARE = 30  # cells
_BACKGROUND_ERROR = 0.1
"""The standard error of a log ratio of antibodies that comes from their normalisation, and that no number of cells
reduces: background differs a little between cell types, and not for all antibodies alike."""


class Statistics(NamedTuple):
    """Arrays over features, or features by groups."""

    t: np.ndarray
    log10_p: np.ndarray
    log10_q: np.ndarray
    auc: np.ndarray
    log2_fold_change: np.ndarray
    pct_in: np.ndarray
    pct_out: np.ndarray

    def of(self, group: int) -> Statistics:
        """One group's column."""
        return Statistics(*(part[:, group] for part in self))

    def reversed(self) -> Statistics:
        """Those of the reference against the group."""
        return self._replace(
            t=-self.t,
            auc=1 - self.auc,
            log2_fold_change=-self.log2_fold_change,
            pct_in=self.pct_out,
            pct_out=self.pct_in,
        )

    def at(self, features: np.ndarray, groups: np.ndarray | int) -> Statistics:
        """Some entries."""
        return Statistics(*(part[features, groups] for part in self))


class _Test(NamedTuple):
    """Arrays over features. The fold change never has the opposite sign to t."""

    t: np.ndarray
    df: np.ndarray
    log2_fold_change: np.ndarray


def tests_reads(values: Values) -> bool:
    """Whether these get the test that allows for depth, rather than Welch's: counts, and peaks on any scale."""
    return values.found.scale == "counts" or (values.kind == "atac" and values.found.scale != "scaled")


def contrast(values: Values, codes: np.ndarray, groups: Sequence[int], reference: int | Literal["rest"]) -> Statistics:
    """Contrast each of `groups` with the rest or with one other group. Cells with a negative code take no part."""
    alone = np.eye(int(codes.max()) + 1, dtype=bool)
    return against_rivals(values, codes, {g: [~alone[g] if reference == "rest" else alone[reference]] for g in groups})


def against_rivals(
    values: Values, codes: np.ndarray, rivals: Mapping[int, Sequence[np.ndarray]], samples: Samples | None = None
) -> Statistics:
    """Contrast groups with their rivals, each of which is a mask over the groups. Negative codes take no part.

    Of several rivals, each feature is reported for the one against which its t is lowest. With `samples`, they are the
    replicates of t, p and the fold change.
    """
    n_groups = len(next(iter(rivals.values()))[0])
    by_detection = tests_reads(values) and not holds_counts(values)
    if holds_counts(values) or (samples is not None and not by_detection):
        summary: Moments = count_moments(values, codes, n_groups)
    else:
        summary = moments(values, codes, n_groups, raw=True)
    total = summary.total()
    model = None
    if isinstance(total, CountMoments):
        model = ReadModel.of_counts(values, total)
    elif by_detection:
        model = ReadModel.of_detection(values, codes >= 0, total)
    bulk = Pseudobulk(values, model, samples) if model is not None and samples is not None else None

    def sums_of(side: np.ndarray) -> Moments:
        return summary.of(int(side.argmax())) if side.sum() == 1 else total.without(summary.over(~side))

    def against(group: int, rival: np.ndarray) -> np.ndarray:
        sides = np.arange(n_groups) == group, rival
        ours, theirs = map(sums_of, sides)
        if bulk is not None:
            test = _Test(*bulk.test(*sides))
        elif isinstance(ours, CountMoments) and isinstance(theirs, CountMoments):
            test = _test_reads(values, *counted_reads(ours, theirs), ours, theirs)
        elif model is not None:
            first = model.reads(np.append(sides[0], False)[codes], ours.detected)
            second = model.reads(np.append(sides[1], False)[codes], theirs.detected)
            test = _test_reads(values, first, second, ours, theirs)
        else:
            test = _test_logs(values, ours, theirs)
        t_for_q = test.t if model is not None else _wary_of_rare(test.t, ours, theirs)
        detected = 100 * ours.detected / ours.n, 100 * theirs.detected / theirs.n
        return np.array([test.t, test.df, t_for_q, test.log2_fold_change, *detected])

    def one_group(group: int) -> tuple[np.ndarray, np.ndarray]:
        found, chosen = against(group, rivals[group][0]), np.zeros(values.matrix.shape[1], dtype=np.int32)
        for i, rival in enumerate(rivals[group][1:], 1):
            other = against(group, rival)
            lower = np.nan_to_num(other[0]) < np.nan_to_num(found[0])
            found, chosen = np.where(lower, other, found), np.where(lower, i, chosen)
        t, df, wary, *effects = found
        log10_p, doubted = log10_p_of_t(t, df), np.abs(wary) < np.abs(t)
        guarded = log10_p.copy()
        guarded[doubted] = log10_p_of_t(wary[doubted], df[doubted])
        table = np.nan_to_num(np.array([t, log10_p, log10_q(guarded), t, *effects], dtype=np.float32))
        if values.found.scale == "scaled":
            table[-len(effects) :] = np.nan
        return table, chosen

    tables, chosen = zip(*each(one_group, rivals), strict=True)
    return Statistics(*np.stack(tables, axis=2))._replace(auc=_auc(values, codes, summary, rivals, chosen))


def _test_reads(values: Values, first: Reads, second: Reads, ours: Moments, theirs: Moments) -> _Test:
    """The likelihood ratio test of two rates, and their ratio."""
    z = signed_root_deviance(first, second)
    fold = _fold_change(first.rate(), second.rate(), ours, theirs)
    if values.kind == "protein":
        log_ratio = np.abs(fold) * np.log(2)
        z *= log_ratio / np.maximum(np.hypot(log_ratio, _BACKGROUND_ERROR * z), 1e-100)
    return _Test(z, np.full_like(z, np.inf), fold)


def _test_logs(values: Values, ours: Moments, theirs: Moments) -> _Test:
    """Welch's test of two means of logged values and, as in scanpy, the ratio of those means unlogged."""
    t, df = welch(ours, theirs)
    if values.found.scale == "scaled":
        return _Test(t, df, np.zeros_like(t))
    log_of_base = values.normaliser.log_of_base if values.found.scale == "log" else 1
    first, second = (np.expm1(side.mean() * log_of_base) for side in (ours, theirs))
    return _Test(t, df, _fold_change(first, second, ours, theirs))


def _auc(
    values: Values,
    codes: np.ndarray,
    summary: Moments,
    rivals: Mapping[int, Sequence[np.ndarray]],
    chosen: Sequence[np.ndarray],
) -> np.ndarray:
    """Features by groups, each against its chosen rival.

    Ranks among all cells serve every contrast with the rest at once, since a group's mean rank among its own is a half.
    """
    sizes, wanted = summary.n[:, 0], dict[bytes, np.ndarray]()
    for (group, options), picks in zip(rivals.items(), chosen, strict=True):
        for i, rival in enumerate(options):
            among = rival if rival.sum() == 1 else rival | (np.arange(len(sizes)) == group)
            wanted.setdefault(among.tobytes(), np.zeros(summary.logged.shape, dtype=bool))[group] = picks == i
    auc = np.empty(summary.logged.shape, dtype=np.float32)
    for name, entries in wanted.items():
        among = np.frombuffer(name, dtype=bool)
        stretch = sizes[among].sum() / np.maximum(sizes[among].sum() - sizes * among, 1)
        ranks = mean_ranks(values, codes, summary, among, entries)
        np.copyto(auc, 0.5 + (ranks - 0.5) * stretch[:, None], where=entries)
    return np.clip(auc[list(rivals)].T, 0, 1, order="C")


def welch(a: Moments, b: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Welch's t and its degrees of freedom. Two unequal constants give a t that is huge but finite."""
    size = np.abs(a.mean()) + np.abs(b.mean())
    least = (1e-6 * size) ** 2 + 1e-100
    first, second = np.maximum(a.variance() / a.n, least), np.maximum(b.variance() / b.n, least)
    df = (first + second) ** 2 / (first**2 / (a.n - 1) + second**2 / (b.n - 1))
    return (a.mean() - b.mean()) / np.sqrt(first + second), df


def _wary_of_rare(t: np.ndarray, a: Moments, b: Moments) -> np.ndarray:
    """The t that q comes from: for a feature that one side hardly has, that of a pooled variance if it is smaller.

    A few hundred cells often miss a rare gene altogether. Welch's t takes their variance of 0 at its word.
    """
    pooled = ((a.n - 1) * a.variance() + (b.n - 1) * b.variance()) / (a.n + b.n - 2)
    student = (a.mean() - b.mean()) / np.sqrt(pooled * (1 / a.n + 1 / b.n) + 1e-100)
    return np.where((np.where(t < 0, a.detected, b.detected) < _RARE) & (np.abs(student) < np.abs(t)), student, t)


def _fold_change(ours: np.ndarray, theirs: np.ndarray, a: Moments, b: Moments) -> np.ndarray:
    """The log2 ratio of two linear means, each raised by what one more expressing cell would add to the smaller side.

    So a feature seen in a single cell has a fold change of at most 2, however large its value there.
    """
    ours, theirs = np.maximum(ours, 0), np.maximum(theirs, 0)
    one_cell = (ours * a.n + theirs * b.n) / np.maximum(a.detected + b.detected, 1) / np.minimum(a.n, b.n) + 1e-100
    return np.log2((ours + one_cell) / (theirs + one_cell))
