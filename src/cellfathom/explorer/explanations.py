"""What is already known about each group: its markers, its Shapley summary and its quality flags."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .. import get, store
from ..store.results.contrasts import describes_its_groups, is_marker
from ..store.results.qc import present_flags
from ..store.results.shapley import Shapley

Json: TypeAlias = dict[str, Any]

N_MARKERS, N_CONTRIBUTIONS = 20, 8


def markers(table: pd.DataFrame) -> list[Json]:
    """The viewer's `Marker` for each row of a table like `get.contrast`'s that is a marker."""
    names = {"mod": "mod", "feature": "name", "gene": "gene", "auc": "auc", "pct_in": "pctIn", "pct_out": "pctOut"}
    rows = table[is_marker(table)].filter(list(names)).rename(columns=names)
    return json.loads(rows.to_json(orient="records", double_precision=4))


def explain_groups(data: store.Data, groupings: list[Json], notes: list[str]) -> None:
    """Add what is stored to each group. A stale result is left out, with a note."""
    groups = {(column["name"], group["label"]): group for column in groupings for group in column["groups"]}
    for source in (_markers(data, notes), _contributions(data, notes), _flags(data)):
        for column, label, field, items in source:
            if (column, label) in groups:
                groups[column, label].setdefault(field, []).extend(items)


def _one_for_each_column(results: list[store.Result]) -> dict[str, str]:
    """For each column that was explained, the key of one result: fresh if any is, and about the most groups."""

    def merit(result: store.Result) -> tuple[bool, int, int]:
        return not result.staleness(), len(result["groups"]), -len(result.key)

    return {result.params["groupby"]: result.key for result in sorted(results, key=merit)}


def _markers(data: store.Data, notes: list[str]) -> Iterator[tuple[str, str, str, list[Any]]]:
    for mod in store.modalities(data):
        contrasts = [one for one in store.find_all(data, "tl.contrast", mod=mod) if describes_its_groups(one.params)]
        for column, key in _one_for_each_column(contrasts).items():
            try:
                table = get.contrast(data, mod=mod.name, n_features=N_MARKERS, key=key)
            except store.StaleError as stale:
                notes.append(f"Stored markers of {mod.name} are not shown. {stale}")
                continue
            for label, rows in table.groupby("group", observed=True):
                yield column, str(label), "markers", markers(rows)


def _contributions(data: store.Data, notes: list[str]) -> Iterator[tuple[str, str, str, list[Any]]]:
    for column, key in _one_for_each_column(store.find_all(data, "tl.shapley")).items():
        try:
            table = Shapley.of(data, key).features
        except store.StaleError as stale:
            notes.append(f"Shapley values are not shown. {stale}")
            continue
        for label, rows in table.groupby("group", observed=True):
            items = [
                {
                    "mod": r.mod,
                    "name": r.feature,
                    "value": float(np.float32(r.mean_value)),
                    "isHigh": bool(r.mean_in > r.mean_all),
                }
                for r in rows.nlargest(N_CONTRIBUTIONS, "mean_value").itertuples()
            ]
            yield column, str(label), "shapley", items


def _flags(data: store.Data) -> Iterator[tuple[str, str, str, list[Any]]]:
    for column, table in present_flags(data):
        for label, reason in table[["group", "reason"]].to_numpy():
            yield column, str(label), "flags", [str(reason)]
