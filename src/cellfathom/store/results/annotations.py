"""The columns of `obs` that hold the names given to cells."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..annotations import column, labels, write_obs
from ..containers import Data
from ..provenance import Provenance
from ..resolver import find

KEY = "cellfathom_annotations"


def earlier_names(data: Data, key: str) -> np.ndarray:
    """A copy of the names so far, as text, with `""` for none."""
    if column(data, key) is None:
        return np.full(len(data.obs_names), "", dtype=object)
    names = labels(data, key, "key_added")
    return np.array([*names.categories, ""], dtype=object)[names.codes]


def write_names(data: Data, key: str, names: np.ndarray) -> None:
    """Write the names as categories."""
    write_obs(data, key, pd.Categorical(np.where(names == "", None, names)))  # type: ignore[call-overload]
    note_column(data, key)


def note_column(data: Data, key: str) -> None:
    """Record that a column is one that the analysis made."""
    earlier = find(data, KEY)
    columns = [source.name for source in earlier.named("obs", "output")] if earlier else []
    data.uns[KEY] = Provenance(data).record("read_annotations", {}, obs=[*columns, key])
