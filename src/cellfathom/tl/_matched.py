"""One modality of a query beside the reference's, in the features that they share."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from .. import store
from ..core.counts.summary import unlogged_means
from ..core.counts.values import Values
from ..core.graph.neighbors import Neighbours
from ..core.integrate.views import View
from ..core.linalg import indicator, largest
from ..core.query import novelty
from ..core.reduce.reduction import Model
from ..store.matching import match_to_model
from ..store.results.reduction import projected_scores, unpack

LEAST_COVERAGE = 0.5
_NEARLY_ALL = 0.95
_N_NAMED = 5
_SAME_TOTAL = 1.3  # a smaller factor between two normalisations may come from their cells' types


@dataclass(frozen=True)
class Matched:
    """`table` gives each of the query's features its number in the model, or -1, and `known` does so for the reference.

    `known` is None if the reference no longer holds the values that it was fitted to.
    """

    ours: store.Modality
    theirs: store.Modality
    reduction: store.Result
    model: Model
    values: Values
    table: np.ndarray
    known: tuple[Values, np.ndarray] | None
    coverage: float
    missing: pd.Index
    unused: pd.Index

    @classmethod
    def of(cls, ours: store.Modality, values: Values, theirs: store.Modality, reduction: store.Result) -> Matched:
        """Match the features, and refuse a query that cannot be compared."""
        model, features = unpack(reduction)
        params = reduction.params
        if values.found.scale != params["values"]:
            raise ValueError(
                f"The reference's {theirs.name!r} was fitted on {params['values']} values, but the query holds "
                f"{values.found.scale} values. Name the matching `layer`."
            )
        mass = np.abs(model.projection.loadings).sum(axis=1) * (np.abs(model.mean) if model.projection.relative else 1)

        def share(table: np.ndarray) -> float:
            return float(mass[np.unique(table[table >= 0])].sum() / mass.sum())

        table, own, unused = match_to_model(ours, theirs, features)
        if share(table) < LEAST_COVERAGE:
            raise ValueError(
                f"The query's {ours.name!r} has features for only {share(table):.0%} of the reference's signal. Use "
                f"the same sort of names: the reference has {features[0]!r}, the query {ours.adata.var_names[0]!r}."
            )
        held, known = _fitted_values(reduction, theirs) if share(own) > _NEARLY_ALL else None, None
        if held is not None:
            known = held, np.where(np.isin(own, table), own, -1).astype(np.int32)
        else:
            warnings.warn(
                f"The reference's {theirs.name!r} no longer has the values or the feature names that it was fitted to. "
                "Without them, types that it lacks can go unnoticed, and features that the query lacks do more harm.",
                stacklevel=4,
            )
        by_signal = largest(mass, None)
        missing = features[by_signal[~np.isin(by_signal, table)]]
        return cls(ours, theirs, reduction, model, values, table, known, share(table), missing, unused)

    def views(self) -> tuple[View, View]:
        """The reference's and the query's cells on the reference's axes. What the query lacks, both go without."""
        if self.known is not None and self.coverage < _NEARLY_ALL:
            old = self.model.project(self.known[0].matrix, self.known[1])
        else:
            old = projected_scores(self.reduction)
        new = self.model.project(self.values.matrix, self.table, self._converter())
        old, new = self.theirs.to_whole(old), self.ours.to_whole(new)
        return View(old, old.any(axis=1)), View(new, new.any(axis=1))

    def unexplained(self, clusters: np.ndarray, found: Neighbours, rng: np.random.Generator) -> np.ndarray:
        """For each new cell, two novelties in the features: of its cluster within the query, and of the whole query."""
        if self.known is None or self.values.found.scale == "scaled":
            return np.zeros((2, len(clusters)))
        (held, own), sizes = self.known, np.bincount(clusters)
        table = np.where(np.isin(self.table, own), self.table, -1).astype(np.int32)
        members = indicator(clusters, len(sizes)).T.tocsr()
        neighbours = found.to_csr(np.ones_like(found.distances), self.theirs.n_cells).T @ members

        def profiles(mod: store.Modality, values: Values, weights: sparse.csr_array, table: np.ndarray) -> np.ndarray:
            half = rng.random(mod.n_cells)[:, None] < 0.5
            halves = sparse.csr_array(sparse.hstack([weights.multiply(half), weights.multiply(~half)]))[mod.rows]
            return novelty.profiles(values, halves, table, len(self.model.mean)).reshape(2, 2, len(sizes), -1)

        new, old = profiles(self.ours, self.values, members, table), profiles(self.theirs, held, neighbours, own)
        return np.array([novelty.in_the_features(new[0], old[0]), novelty.as_a_whole(new[1], old[1], sizes)])[
            :, clusters
        ]

    def _converter(self) -> Callable[[np.ndarray], np.ndarray]:
        """From the query's normalised values to the reference's total and log base.

        Either side may have been cut to some features, so totals are compared by the typical abundant feature.
        """
        entry = self.reduction["model"]
        if "unlogged_mean" not in entry:
            return np.asarray
        shared = self.table >= 0
        ours, theirs = unlogged_means(self.values)[shared], entry["unlogged_mean"][self.table[shared]]
        abundant = largest(ours * theirs, int(np.count_nonzero(ours * theirs)) // 2 + 1)
        gain = float(np.median(theirs[abundant] / np.maximum(ours[abundant], 1e-12)))
        gain = 1.0 if 1 / _SAME_TOTAL < gain < _SAME_TOTAL else gain
        if self.values.found.scale == "linear":
            return lambda stored: stored * gain
        own_base, base = float(self.values.normaliser.log_of_base), float(entry["log_of_base"])
        return lambda stored: np.log1p(np.expm1(stored * own_base) * gain) / base


def _fitted_values(reduction: store.Result, mod: store.Modality) -> Values | None:
    """The values that a reduction was fitted to, if the modality still holds them."""
    layer = reduction.params.get("layer")
    if mod.adata.X is None if layer is None else layer not in mod.adata.layers:
        return None
    try:
        return reduction.read_again(mod)
    except store.StaleError:
        return None
