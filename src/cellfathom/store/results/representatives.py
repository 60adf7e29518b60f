"""Representatives, to and from their slots. They are numbered, so that cells find theirs in any order."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.representatives import Selection
from ..annotations import write_obs
from ..containers import Data
from ..slots import Keys, embedding, record, stored

DEFAULT_KEY = "representative"


def write_representatives(
    data: Data, keys: Keys, shown: np.ndarray, points: np.ndarray, found: Selection, params: dict[str, Any]
) -> None:
    """Write a selection among `points`, which are the rows `shown` of the embedding."""
    counts, numbers = np.zeros(len(data.obs_names), dtype=np.int32), np.full(len(data.obs_names), -1, dtype=np.int32)
    counts[shown[found.rows]], numbers[shown] = np.bincount(found.owners), found.owners
    entry = record(data, "tl.representatives", params, positions=points[found.rows], **found.measures(points))
    for column, values in {keys.uns: counts > 0, keys.part("count"): counts, keys.part("number"): numbers}.items():
        write_obs(data, column, values)
    data.uns[keys.uns] = entry


def read_representatives(data: Data, key: str | None) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """The entry, the embedding, and the row of each cell's representative or -1, unless the map has changed."""
    keys = Keys.of(data, key, DEFAULT_KEY)
    entry = stored(data, keys.uns, "tl.representatives")
    basis, numbers = entry["params"]["basis"], data.obs[keys.part("number")].to_numpy()
    layout, rows = embedding(data, basis, "basis", partial=True)[:, :2], np.flatnonzero(data.obs[keys.part("count")])
    rows = rows[np.argsort(numbers[rows])]
    if not np.array_equal(layout[rows], entry["positions"]):
        raise ValueError(f"{keys.uns!r} is stale: obsm[{basis!r}] has changed since. Run cf.tl.representatives again.")
    return entry, layout, np.append(rows, -1)[numbers]
