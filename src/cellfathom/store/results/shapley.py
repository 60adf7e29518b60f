"""Shapley explanations, to and from `uns`. They name their cells and features, and their summaries are plain tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core.shapley.centroids import Explained, Space
from ..containers import Data, Modality
from ..defaults import Defaults
from ..provenance import Provenance
from ..resolver import find, stored
from ..slots import kept_key


def fitted_weights(defaults: Defaults) -> dict[str, float] | None:
    """The modalities' weights in the drill-down or the integration that made some groups."""
    drill = defaults.nearest("tl.drill_down")
    if drill is not None and "weights" in drill:
        return dict(drill["weights"])
    integration = defaults.integration()
    if integration is None:
        return None
    table = integration["modalities"]
    shares = defaults.data.obs.reindex(columns=table["column"]).set_axis(table.index, axis=1)
    complete = shares[(shares > 0).all(axis=1)]  # a modality is no less telling where other cells lack it
    return (complete.mean() if len(complete) else table["mean_weight"]).to_dict()


def keep_explanation(data: Data, key: str, groupby: str) -> None:
    """Before `groupby` is explained under `key`, move the explanation of other groups to a key of its own."""
    if find(data, kept_key(key, groupby), "tl.shapley"):
        del data.uns[kept_key(key, groupby)]
    earlier = find(data, key, "tl.shapley")
    if earlier is not None and earlier.params["groupby"] != groupby and not earlier.staleness():
        data.uns.setdefault(kept_key(key, earlier.params["groupby"]), data.uns[key])


def pack_shapley(
    provenance: Provenance,
    mods: Sequence[Modality],
    spaces: Sequence[Space],
    groups: Mapping[str, tuple[int, np.ndarray, Explained]],
    params: dict[str, Any],
) -> dict[str, Any]:
    """The entry for `uns`, from each group's number in the spaces, its explained rows and their explanation."""
    data, names = provenance.data, np.array([mod.name for mod in mods], dtype=object)
    tables: dict[str, list[pd.DataFrame]] = {"groups": [], "cells": [], "features": [], "modalities": []}
    values, shown = [], []
    for group, (code, rows, found) in groups.items():
        n, means = len(found.mods), found.values.mean(axis=0)
        places = list(zip(found.mods, found.columns, strict=True))
        order = np.argsort(-means[:n], kind="stable")
        is_complete = np.isfinite(found.data).all(axis=1)
        fair = found.values[is_complete].mean(axis=0) if is_complete.any() else means
        by_modality = np.bincount(found.mods, fair[:n], len(mods)) + fair[n:]
        pulls = np.maximum(by_modality, 0)
        features = {
            "mod": names[found.mods],
            "feature": [str(mods[m].adata.var_names[i]) for m, i in places],
            "mean_value": means[:n],
            "mean_abs_value": np.abs(found.values[:, :n]).mean(axis=0),
            "mean_in": [spaces[m].centres[code, i] for m, i in places],
            "mean_all": [spaces[m].centres[-1, i] for m, i in places],
        }
        parts = {
            "groups": {"n_explained": [len(rows)], "mean_value": means.sum(), "nearest": found.is_nearest.mean()},
            "cells": {"barcode": data.obs_names[rows], "base_value": found.base, "closeness": found.closeness},
            "features": {name: np.asarray(part)[order] for name, part in features.items()},
            "modalities": {"mod": names, "mean_value": by_modality, "share": pulls / (pulls.sum() or np.inf)},
        }
        for name, part in parts.items():
            tables[name].append(pd.DataFrame({"group": group, **part}))
        values.append(np.hstack([found.values[:, order], found.values[:, n:]]))
        shown.append(found.data[:, order])
    joined = {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}
    return provenance.record("tl.shapley", params, **joined, values=np.vstack(values), feature_values=np.vstack(shown))


@dataclass(frozen=True)
class Shapley:
    """A stored result. Each table has a column `group`, and `features` has each group's largest mean value first.

    `values` and `data` have a row for each of `cells`, and a column for each of that cell's group's `features`.
    `values` goes on with one remainder for each modality.
    """

    groupby: str
    groups: pd.DataFrame
    cells: pd.DataFrame
    features: pd.DataFrame
    modalities: pd.DataFrame
    values: np.ndarray
    data: np.ndarray

    @classmethod
    def of(cls, data: Data, key: str = "shapley") -> Shapley:
        """Read it, unless the cells or their groups have changed since. Renamed groups get their new names."""
        entry = stored(data, key, "tl.shapley")
        groupby = entry.params["groupby"]
        names = entry.present_names(groupby)
        tables = [entry[name] for name in ("groups", "cells", "features", "modalities")]
        groups, cells, features, modalities = (table.assign(group=table["group"].map(names)) for table in tables)
        return cls(groupby, groups, cells, features, modalities, entry["values"], entry["feature_values"])

    @property
    def mods(self) -> list[str]:
        """The modalities' names."""
        return list(self.modalities["mod"].unique())

    def resolve(self, group: Any) -> list[str]:
        """Checked names of one or several groups. None is all."""
        known = list(self.groups["group"])
        wanted = known if group is None else list(dict.fromkeys(str(name) for name in np.ravel(group)))
        if not wanted or not set(wanted) <= set(known):
            raise KeyError(f"`group` is {group!r}, but the explained groups are {known}.")
        return wanted

    def feature_labels(self) -> pd.Series:
        """For each row of `features`: its name, as `"prot:CD4"` if another modality has a feature of that name here."""
        table = self.features
        is_unique = table.groupby("feature")["mod"].transform("nunique") == 1
        return table["feature"].where(is_unique, table["mod"] + ":" + table["feature"])

    def of_group(self, group: Any, by: str = "feature") -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """One group's rows of `cells`, and their values and data by barcode. What sums up many features has no data."""
        if np.ndim(group) or group is None:
            raise ValueError(f"`group` must be one of {self.resolve(None)}: each has features of its own.")
        (name,) = self.resolve(group)
        rows, own = (self.cells["group"] == name).to_numpy(), self.features["group"] == name
        barcodes, named = self.cells["barcode"][rows].to_numpy(), list(self.feature_labels()[own])
        values, data = self.values[rows], np.full(self.values[rows].shape, np.nan, dtype=np.float32)
        data[:, : len(named)] = self.data[rows]
        columns = [*named, *(f"other {mod} features" for mod in self.mods)]
        if by == "modality":
            values = values @ np.equal.outer([*self.features["mod"][own], *self.mods], self.mods)
            data, columns = data[:, len(named) :], self.mods
        return self.cells[rows], pd.DataFrame(values, barcodes, columns), pd.DataFrame(data, barcodes, columns)
