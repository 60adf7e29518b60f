"""Axes with bootstrap regions, to and from `uns`. Points are named there, so reordering changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.ordination.analysis import Validated
from ...core.ordination.regions import Regions, differences
from ..containers import Data, Modality
from ..provenance import Provenance
from ..resolver import stored
from ..slots import Keys

REPLICATED_FEATURES = 100
"""Every feature has an ellipse. The replicates, which hulls need, are kept for this many."""
_MOST_COMPARED = 100


def write_correspondence(
    provenance: Provenance, mod: Modality, keys: Keys, found: Validated, names: Sequence[str], params: dict[str, Any]
) -> None:
    """Write the rows that have `names`, and the features in falling order of their contribution to the axes."""
    rows = Regions(*(part[: len(names)] for part in found.rows))
    shares = found.masses[:, None] * found.columns.position**2 / found.inertia[: rows.position.shape[1]]
    order = np.argsort(-shares.max(axis=1), kind="stable")
    columns = Regions._make(
        [*(part[order] for part in found.columns[:-1]), found.columns.replicates[order[:REPLICATED_FEATURES]]]
    )
    named = np.array(names, dtype=object)
    contents: dict[str, Any] = {
        "inertia": found.inertia,
        "rows": {"names": named, **rows._asdict()},
        "features": {
            "names": np.array(mod.adata.var_names, dtype=object)[found.features[order]],
            "contribution": shares[order],
            **columns._asdict(),
        },
    }
    if 1 < len(names) <= _MOST_COMPARED:
        first, second, distance, p_value = differences(rows)
        table = {"first": named[first], "second": named[second], "distance": distance, "p_value": p_value}
        contents["differences"] = pd.DataFrame(table)
    provenance.data.obsm[keys.obsm] = mod.to_whole(found.scores, np.nan)
    provenance.data.uns[keys.uns] = provenance.record("tl.correspondence", params, obsm=[keys.obsm], **contents)


def read_correspondence(data: Data, key: str | None) -> tuple[dict[str, Any], Regions, Regions]:
    """The entry, with the groups' present names, and the regions of its rows and features, unless they are stale."""
    key = Keys.of(data, key, "correspondence").uns
    result = stored(data, key, "tl.correspondence")
    entry = dict(result)
    if "groupby" in result.params:
        names = result.present_names(result.params["groupby"])
        entry = {
            **entry,
            "rows": {**entry["rows"], "names": np.array([names[old] for old in entry["rows"]["names"]], object)},
        }
    rows, features = (Regions(*(entry[side][name] for name in Regions._fields)) for side in ("rows", "features"))
    return entry, rows, features
