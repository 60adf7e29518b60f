"""Contrasts: every feature of each group against the rest, another group, or its closest rival."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..counts.ranks import mean_ranks
from ..counts.summary import Moments
from ..counts.values import Values
from ..parallel import each
from .comparisons import prepare
from .design import Samples
from .panels import Panels
from .significance import log10_p_of_t, weighted_log10_q
from .strata import Batches

FEWEST_IN_GROUP = 3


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


def contrast(
    values: Values,
    codes: np.ndarray,
    groups: Sequence[int],
    reference: int | Literal["rest"],
    batches: Batches | None = None,
) -> Statistics:
    """Contrast each of `groups` with the rest or with one other group. Cells with a negative code take no part."""
    alone = np.eye(int(codes.max()) + 1, dtype=bool)
    rivals = {group: [~alone[group] if reference == "rest" else alone[reference]] for group in groups}
    panels = None if batches is None else Panels.of(values, batches.of_cells)
    return against_rivals(values, codes, rivals, batches=batches, panels=panels)


def against_rivals(
    values: Values,
    codes: np.ndarray,
    rivals: Mapping[int, Sequence[np.ndarray]],
    *,
    samples: Samples | None = None,
    batches: Batches | None = None,
    panels: Panels | None = None,
) -> Statistics:
    """Contrast groups with their rivals, each of which is a mask over the groups. Negative codes take no part.

    Of several rivals, each feature is reported for the one against which its t is lowest. With `samples`, they are the
    replicates of t, p and the fold change. With `batches` instead, those come from comparisons within each batch. In
    either case a batch has no say on the antibodies that its entry in `panels` lacks.
    """
    n_groups = len(next(iter(rivals.values()))[0])
    summary, compare = prepare(values, codes, n_groups, samples, batches, panels)
    total = summary.total()

    def sums_of(side: np.ndarray) -> Moments:
        return summary.over(side) if side.mean() <= 0.5 else total.without(summary.over(~side))

    def against(group: int, rival: np.ndarray) -> np.ndarray:
        sides = np.arange(n_groups) == group, rival
        ours, theirs = map(sums_of, sides)
        test = compare(sides, ours, theirs)
        detected = 100 * ours.detected / ours.n, 100 * theirs.detected / theirs.n
        return np.array([*test, *detected])

    def one_group(group: int) -> tuple[np.ndarray, np.ndarray]:
        found, chosen = against(group, rivals[group][0]), np.zeros(values.matrix.shape[1], dtype=np.int32)
        for i, rival in enumerate(rivals[group][1:], 1):
            other = against(group, rival)
            lower = np.nan_to_num(other[0]) < np.nan_to_num(found[0])
            found, chosen = np.where(lower, other, found), np.where(lower, i, chosen)
        t, df, wary, priority, *effects = found
        log10_p, doubted = log10_p_of_t(t, df), np.abs(wary) < np.abs(t)
        guarded = log10_p.copy()
        guarded[doubted] = log10_p_of_t(wary[doubted], df[doubted])
        table = np.nan_to_num(
            np.array([t, log10_p, weighted_log10_q(guarded, priority), t, *effects], dtype=np.float32)
        )
        if values.found.scale == "scaled":
            table[-len(effects) :] = np.nan
        return table, chosen

    mirrors = _mirrors(rivals)
    tested = [group for group in rivals if group not in mirrors]
    results = dict(zip(tested, each(one_group, tested), strict=True))
    for group, opponent in mirrors.items():
        table, picks = results[opponent]
        results[group] = np.array(Statistics(*table).reversed()), picks
    tables, chosen = zip(*(results[group] for group in rivals), strict=True)
    return Statistics(*np.stack(tables, axis=2))._replace(auc=_auc(values, codes, summary, rivals, chosen))


def _mirrors(rivals: Mapping[int, Sequence[np.ndarray]]) -> dict[int, int]:
    """Of each two groups that are only tested against each other, the later with the earlier. One test serves both."""
    opponents = {
        group: int(masks[0].argmax()) for group, masks in rivals.items() if len(masks) == 1 and masks[0].sum() == 1
    }
    return {group: other for group, other in opponents.items() if other < group and opponents.get(other) == group}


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
