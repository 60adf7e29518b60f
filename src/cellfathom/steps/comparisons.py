"""The comparisons of a contrast: which groups can be tested against which, and how."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.counts.values import Values
from ..core.markers.contrast import FEWEST_IN_GROUP, Statistics, against_rivals
from ..core.markers.design import FEWEST_IN_SAMPLE, FEWEST_SAMPLES, Design, Samples
from ..core.markers.panels import Panels
from ..core.markers.strata import Batches, Stratification, joint_codes
from ..store.results.contrasts import titles
from .covariates import Adjustment, confounded_error, listed


class Question(NamedTuple):
    """What a contrast asks. `wanted` holds the positions of the groups to test, and `against` names their reference.

    Each group is tested anew in each label of `within`. A *part* is the cells of one group that have one such label.
    """

    grouping: pd.Categorical
    wanted: np.ndarray
    against: str
    within: pd.Categorical | None
    samples: pd.Categorical | None
    adjustment: Adjustment

    @property
    def parts(self) -> np.ndarray:
        """Each cell's part, or -1 if it lacks a label."""
        parts = self.grouping.codes.astype(np.int64)
        is_labelled = parts >= 0
        if self.within is not None:
            parts += self.within.codes.astype(np.int64) * len(self.grouping.categories)
            is_labelled &= self.within.codes >= 0
        if self.samples is not None:
            is_labelled &= self.samples.codes >= 0
        return np.where(is_labelled, parts, -1)

    def names(self, parts: list[int]) -> dict[str, np.ndarray]:
        """The `groups` of some parts and, if there is one, their label of `within`."""
        outer, groups = np.divmod(np.array(parts, dtype=int), len(self.grouping.categories))
        names = {"groups": self.grouping.categories[groups].to_numpy(object)}
        return names if self.within is None else names | {"within": self.within.categories[outer].to_numpy(object)}


class Comparisons:
    """A question put to one modality, whose cells are `rows` of the whole. What cannot be tested is skipped."""

    def __init__(self, question: Question, values: Values, rows: np.ndarray, mod: str) -> None:
        self._question = question
        self._values = values
        self._mod = mod
        self._codes = np.where(values.found.n_detected > 0, question.parts[rows], -1)
        self._n_groups = len(question.grouping.categories)
        n_parts = self._n_groups * (1 if question.within is None else len(question.within.categories))
        self._sizes = np.bincount(self._codes[self._codes >= 0], minlength=n_parts)
        self._batch_columns = [column.at(rows) for column in question.adjustment.batches]
        self._samples = self._batches = None
        if question.samples is not None:
            columns = [column.at(rows) for column in question.adjustment.columns]
            self._samples = Samples(self._codes, question.samples.codes[rows], columns)
        elif self._batch_columns:
            self._batches = Batches(self._codes, self._batch_columns)

        subsets, groups = np.divmod(np.arange(n_parts), self._n_groups)
        has_cells = np.isin(subsets, subsets[self._sizes > 0])
        self._wanted = np.flatnonzero(has_cells & np.isin(groups, question.wanted)).tolist()
        self._rivals: dict[int, list[np.ndarray]] = {}
        self._plans: dict[int, list[Design | Stratification]] = {}
        self._refused: dict[int, str] = {}
        for part in self._wanted:
            self._choose_rivals(part)
        self._report()

    def test(self) -> Statistics:
        """The statistics, with a column for each part that can be tested."""
        panels = None
        if self._batch_columns:
            panels = Panels.of(self._values, joint_codes([column.values for column in self._batch_columns]))
        is_stratified = panels is not None or any(plan.adjusted for plans in self._plans.values() for plan in plans)
        batches = self._batches if is_stratified else None
        return against_rivals(
            self._values, self._codes, self._rivals, samples=self._samples, batches=batches, panels=panels
        )

    def contents(self) -> dict[str, Any]:
        """What is stored about the columns: their names, their designs, and the parts that have none."""
        skipped = self._titles([part for part in self._wanted if part not in self._rivals])
        contents = {**self._question.names(list(self._rivals)), "skipped": np.array(skipped, dtype=object)}
        if self._samples is not None or self._batches is not None:
            designs = ["; ".join(dict.fromkeys(plan.describe() for plan in plans)) for plans in self._plans.values()]
            contents["design"] = np.array(designs, dtype=object)
        return contents

    def _choose_rivals(self, part: int) -> None:
        question = self._question
        parts = np.arange(len(self._sizes))
        ours = parts == part
        others = (parts // self._n_groups == part // self._n_groups) & ~ours
        if question.against == "rest":
            candidates = [others]
        elif question.against == "closest":
            candidates = [parts == other for other in parts[others]]
        else:
            candidates = [others & (question.grouping.categories == question.against)[parts % self._n_groups]]
        for rival in candidates:
            if min(self._sizes[part], self._sizes @ rival) < FEWEST_IN_GROUP:
                continue
            plan = self._plan(ours, rival)
            if isinstance(plan, Design) and not plan.is_replicated:
                continue
            if refused := question.adjustment.refused(plan):
                self._refused[part] = refused[0]
                continue
            self._rivals.setdefault(part, []).append(rival)
            self._plans.setdefault(part, []).append(plan)

    def _plan(self, ours: np.ndarray, theirs: np.ndarray) -> Design | Stratification:
        if self._samples is not None:
            return self._samples.design(ours, theirs)
        if self._batches is not None:
            return self._batches.stratify(ours, theirs)
        return Stratification(np.zeros(1, dtype=np.int64))

    def _report(self) -> None:
        """Refuse if nothing can be tested, and otherwise warn of what is skipped or left out."""
        need = f"{FEWEST_IN_GROUP} cells"
        if self._samples is not None:
            need = f"{FEWEST_SAMPLES} samples of {FEWEST_IN_SAMPLE} or more cells"
        if not self._rivals:
            raise confounded_error(next(iter(self._refused.values()))) if self._refused else self._too_few(need)
        if small := [part for part in self._wanted if part not in self._rivals and part not in self._refused]:
            names = listed(self._titles(small))
            warnings.warn(f"Skipped in {self._mod!r}, for having fewer than {need} on one side: {names}.", stacklevel=5)
        for column in dict.fromkeys(self._refused.values()):
            names = listed(self._titles([part for part, name in self._refused.items() if name == column]))
            warnings.warn(
                f"Skipped in {self._mod!r}, where {column!r} coincides with the groups: {names}.", stacklevel=5
            )
        plans = dict(zip(self._titles(list(self._plans)), self._plans.values(), strict=True))
        self._question.adjustment.say_what_is_left_out(plans, stacklevel=5)

    def _too_few(self, need: str) -> ValueError:
        problem = "There is nothing to contrast"
        remedy = "Choose other groups."
        sizes = self._sizes
        if (samples := self._samples) is not None:
            problem = "There are no replicates"
            remedy = "Without `sample_key`, features can be ranked but not tested."
            sizes = np.bincount(samples.group[samples.sizes >= FEWEST_IN_SAMPLE], minlength=len(sizes))
        shown = dict(zip(self._titles(list(range(len(sizes))))[:20], sizes.tolist(), strict=False))
        return ValueError(
            f"{problem} in modality {self._mod!r}: a group and its reference each need at least {need}, and the groups "
            f"have {shown}. {remedy}"
        )

    def _titles(self, parts: list[int]) -> list[str]:
        return titles(self._question.names(parts))
