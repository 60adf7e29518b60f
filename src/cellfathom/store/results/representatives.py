"""Representatives, to and from their slots. They are numbered, so that cells find theirs in any order."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.representatives import Selection
from ..annotations import write_obs
from ..containers import Data
from ..provenance import Provenance
from ..resolver import Result, stored
from ..slots import Keys, embedding

DEFAULT_KEY = "representative"


def write_representatives(
    provenance: Provenance, keys: Keys, shown: np.ndarray, points: np.ndarray, found: Selection, params: dict[str, Any]
) -> None:
    """Write a selection among `points`, which are the rows `shown` of the embedding."""
    data = provenance.data
    counts, numbers = np.zeros(len(data.obs_names), dtype=np.int32), np.full(len(data.obs_names), -1, dtype=np.int32)
    counts[shown[found.rows]], numbers[shown] = np.bincount(found.owners), found.owners
    columns = {keys.uns: counts > 0, keys.part("count"): counts, keys.part("number"): numbers}
    for column, values in columns.items():
        write_obs(data, column, values)
    contents = {"positions": points[found.rows], **found.measures(points)}
    data.uns[keys.uns] = provenance.record("tl.representatives", params, obs=columns, **contents)


def read_representatives(data: Data, key: str | None) -> tuple[Result, np.ndarray, np.ndarray]:
    """The entry, the embedding, and the row of each cell's representative or -1, unless the map has changed."""
    keys = Keys.of(data, key, DEFAULT_KEY)
    entry = stored(data, keys.uns, "tl.representatives")
    basis, numbers = entry["params"]["basis"], data.obs[keys.part("number")].to_numpy()
    layout, rows = embedding(data, basis, "basis", partial=True)[:, :2], np.flatnonzero(data.obs[keys.part("count")])
    rows = rows[np.argsort(numbers[rows])]
    return entry, layout, np.append(rows, -1)[numbers]
