"""The column of `obs` that holds the names given to cells."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .. import store


def earlier_names(data: store.Data, column: str) -> np.ndarray:
    """A copy of the names so far, as text, with `""` for none."""
    if store.column(data, column) is None:
        return np.full(len(data.obs_names), "", dtype=object)
    labels = store.labels(data, column, "key_added")
    return np.array([*labels.categories, ""], dtype=object)[labels.codes]


def write_names(data: store.Data, column: str, names: np.ndarray) -> None:
    """Write the names as categories."""
    store.write_obs(data, column, pd.Categorical(np.where(names == "", None, names)))  # type: ignore[call-overload]
