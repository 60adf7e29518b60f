"""Contrasts: every feature of each group against the rest, another group, or its closest rival."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..counts.ranks import mean_ranks
from ..counts.summary import Moments, moments
from ..counts.values import Values
from ..parallel import each
from .peak_test import ReadModel, signed_root_deviance
from .replicates import Pseudobulk, Samples
from .significance import log10_p_of_t, log10_q

FEWEST_IN_GROUP = 3
_RARE = 30  # cells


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
    n_groups, counted = len(next(iter(rivals.values()))[0]), tests_reads(values) or samples is not None
    summary = moments(values, codes, n_groups, raw=counted)
    total = summary.total()
    model = ReadModel.fit(values, codes >= 0, total) if counted else None
    bulk = Pseudobulk(values, model, samples) if model is not None and samples is not None else None

    def sums_of(side: np.ndarray) -> Moments:
        return summary.of(int(side.argmax())) if side.sum() == 1 else total.without(summary.over(~side))

    def against(group: int, rival: np.ndarray) -> np.ndarray:
        sides = np.arange(n_groups) == group, rival
        ours, theirs = map(sums_of, sides)
        if bulk is not None:
            t, df, fold = bulk.test(*sides)
        elif model is not None:
            first, second = (
                model.reads(np.append(side, False)[codes], sums.detected if model.by_detection else sums.linear)
                for side, sums in zip(sides, (ours, theirs), strict=True)
            )
            t, fold = signed_root_deviance(first, second), _fold_change(first.rate(), second.rate(), ours, theirs)
            df = np.full_like(t, np.inf)
        else:
            t, df = welch(ours, theirs)
            fold = _fold_change(ours.linear / ours.n, theirs.linear / theirs.n, ours, theirs)
        wary = t if model is not None else _wary_of_rare(t, ours, theirs)
        return np.array([t, df, wary, fold, 100 * ours.detected / ours.n, 100 * theirs.detected / theirs.n])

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
