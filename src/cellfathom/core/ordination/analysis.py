"""From a matrix to axes with a region round every point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..counts.summary import moments
from ..counts.values import Values
from ..linalg import largest
from .alignment import Bootstrap, Points, ratio
from .components import Components, Standardised
from .regions import Regions
from .tables import Correspondence, summed
from .units import Evidence, Units, affordable


class Plan(NamedTuple):
    """What is analysed and how it is resampled.

    `groups` holds each cell's row of the table, or -1 to leave it out. `samples` are the units to draw; without them
    the cells are drawn or, with `recount`, the counts.
    """

    groups: np.ndarray
    n_groups: int
    samples: Units | None
    recount: bool
    equal_weights: bool
    kind: Bootstrap
    n_features: int
    n_axes: int
    n_replicates: int

    def units(self, numbers_each: int, rng: np.random.Generator) -> Units:
        """The units whose sums are kept."""
        used = self.groups >= 0
        if self.recount:
            units = Units(used - 1, np.zeros(1, dtype=int))
        else:
            units = self.samples or Units.packets(used, self.groups, numbers_each, rng)
        affordable(len(units.strata) * numbers_each, "Lower `n_features`.")
        return units


class Validated(NamedTuple):
    """The columns of the matrix that were used with their masses, every axis's inertia, regions, and cells' scores."""

    features: np.ndarray
    masses: np.ndarray
    inertia: np.ndarray
    rows: Regions
    columns: Regions
    scores: np.ndarray


def of_counts(values: Values, plan: Plan, rng: np.random.Generator) -> Validated:
    """Correspondence analysis of groups by features."""
    features = np.arange(values.matrix.shape[1])
    if len(features) > plan.n_features:
        features = _most_variable(values, plan).features
    units = plan.units(plan.n_groups * len(features), rng)
    codes = np.where(units.codes >= 0, units.codes * plan.n_groups + plan.groups, -1)
    parts = summed(values.matrix, features, codes, len(units.strata) * plan.n_groups)
    if not (seen := parts.any(axis=0)).all():
        features, parts = features[seen], parts[:, seen]
    _require_two(len(features))
    parts = parts.reshape(len(units.strata), plan.n_groups, len(features))
    if plan.equal_weights:
        parts *= _equalisers(parts.sum(axis=2))[:, :, None]

    fit = Correspondence(parts, plan.n_axes)
    if plan.recount:
        centres, replicates = fit.points, fit.recounted(plan.n_replicates, plan.kind, rng)
        evidence = [Evidence(np.full(len(side), np.inf), np.ones(len(side))) for side in fit.points]
    else:
        centres, replicates = fit.held_out(), fit.reweighted(units.draw(plan.n_replicates, rng), plan.kind)
        evidence = [units.evidence(sizes) for sizes in fit.sizes]
    rows, columns = _regions(fit.points, centres, replicates, evidence)
    return Validated(features, fit.masses, fit.inertia, rows, columns, fit.scores(values.matrix, features))


def of_values(values: Values, plan: Plan, rng: np.random.Generator) -> Validated:
    """Principal components of the cells, with the groups as supplementary points."""
    chosen = _most_variable(values, plan)
    _require_two(p := len(chosen.features))
    units = plan.units(p * (p + plan.n_groups), rng)
    fit = Components(chosen.sums(units.codes, len(units.strata), plan.groups, plan.n_groups), plan.n_axes)
    replicates = fit.reweighted(units.draw(plan.n_replicates, rng), plan.kind)
    rows, columns = _regions(fit.points, fit.points, replicates, [units.evidence(sizes) for sizes in fit.sizes])
    scores = np.where(values.found.n_detected[:, None] > 0, chosen.scores(fit.axes), np.nan)
    return Validated(chosen.features, fit.masses, fit.inertia, rows, columns, scores)


def _regions(fitted: Points, centres: Points, replicates: Points, evidence: list[Evidence]) -> list[Regions]:
    """A point with too little evidence for a region has no held-out position either."""
    return [
        Regions.of(position, np.where(np.isnan(known.df)[:, None], position, centre), drawn, known)
        for position, centre, drawn, known in zip(fitted, centres, replicates, evidence, strict=True)
    ]


def _most_variable(values: Values, plan: Plan) -> Standardised:
    """Features are chosen without a look at the groups, which would pick those whose noise happens to fit them."""
    total = moments(values, np.minimum(plan.groups, 0), 1).of(0)
    mean, variance = total.mean(), total.variance() * (total.n - 1) / total.n
    varying = np.flatnonzero(variance > 1e-12 * mean**2)
    features = np.sort(varying[largest(variance[varying], plan.n_features)])
    return Standardised(values, features, mean[features], np.sqrt(variance[features]))


def _equalisers(sizes: np.ndarray) -> np.ndarray:
    """Factors that give every unit which has a group the same share of it, and leave the group's total as it is."""
    return np.nan_to_num(ratio(ratio(sizes.sum(axis=0), np.count_nonzero(sizes, axis=0)), sizes))


def _require_two(n_features: int) -> None:
    if n_features < 2:
        raise ValueError(f"Axes need at least two features that vary, and these cells have {n_features}.")
