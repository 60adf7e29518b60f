"""Batches: the cells that agree in every column of a `batch_key`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from .annotations import column, complete_labels
from .annotations import labels as column_labels
from .containers import Data

BatchKey: TypeAlias = str | Sequence[str] | None


def columns(batch_key: BatchKey) -> list[str]:
    """The columns of `obs` that a `batch_key` names, each once."""
    names = [] if batch_key is None else [batch_key] if isinstance(batch_key, str) else list(np.ravel(batch_key))
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"`batch_key` must name one or several columns of obs, not {batch_key!r}.")
    return list(dict.fromkeys(map(str, names)))


def as_parameter(batch_key: BatchKey) -> str | list[str] | None:
    """A `batch_key` as it is stored: one name as text, and several as a list."""
    names = columns(batch_key)
    return names if len(names) > 1 else next(iter(names), None)


def labels(data: Data, batch_key: BatchKey, *, complete: bool = True) -> pd.Categorical | None:
    """Each cell's batch, named as in `"donor 1, day 2"`, or None without a key.

    With `complete`, every cell must have one. Otherwise a cell that lacks any of the labels has none.
    """
    read = complete_labels if complete else column_labels
    parts = [read(data, name, "batch_key") for name in columns(batch_key)]
    if len(parts) < 2:
        return next(iter(parts), None)
    table = np.column_stack([part.codes for part in parts])
    is_labelled, cells = (table >= 0).all(axis=1), np.full(len(table), -1)
    combinations, cells[is_labelled] = np.unique(table[is_labelled], axis=0, return_inverse=True)
    names = [", ".join(part.categories[code] for part, code in zip(parts, row, strict=True)) for row in combinations]
    if len(set(names)) < len(names):  # the labels hold commas themselves
        names = [f"{name} ({number + 1})" for number, name in enumerate(names)]
    return pd.Categorical.from_codes(cells, pd.Index(names, dtype=object))


def codes(data: Data, batch_key: BatchKey, *, complete: bool = True) -> np.ndarray | None:
    """The same as numbers from 0, and -1 for none."""
    batches = labels(data, batch_key, complete=complete)
    return None if batches is None else batches.codes.astype(np.int64)


def inherited(data: Data, batch_key: BatchKey) -> np.ndarray | None:
    """The same, for a key that an earlier step was given."""
    for name in columns(batch_key):
        if column(data, name) is None:
            raise KeyError(
                f"The analysis was corrected for obs[{name!r}], which is gone. Put that column back, or run cf.run "
                "again without `batch_key`."
            )
    return codes(data, batch_key)
