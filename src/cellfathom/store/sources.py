"""The rows of a provenance record, and how each kind of slot is read for its fingerprint."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from ..core.hashing import graph_hashes, row_hashes
from .annotations import column, labels
from .containers import Data, Modality
from .fingerprints import column_hashes

Role: TypeAlias = Literal["input", "context", "output"]
Slot: TypeAlias = Literal["result", "layer", "obsm", "obsp", "obs", "groups", "numbers", "seed"]


class Source(NamedTuple):
    """One thing that a result names.

    A change to an `input` makes the result stale. `context` only gave it defaults or a selection of cells, and an
    `output` is a slot that it wrote. `mod` is empty for the object that holds the result. The slot `groups` is a
    column of `obs` that counts as unchanged while its groups keep their cells, whatever they are called. The
    slot `numbers` is a column of the whole object's `obs`, at the cells of the object that holds the result.
    """

    role: Role
    slot: Slot
    mod: str
    name: str
    fingerprint: str = ""

    def describe(self) -> str:
        """The slot as a user would type it."""
        slots = {"result": repr(self.name), "groups": f"obs[{self.name!r}]", "layer": f"layer {self.name!r}"}
        slots["numbers"] = slots["groups"]
        text = "X" if (self.slot, self.name) == ("layer", "") else slots.get(self.slot, f"{self.slot}[{self.name!r}]")
        return f"{text} of {self.mod!r}" if self.mod else text


def as_table(sources: Iterable[Source]) -> pd.DataFrame:
    """The sources as they are stored."""
    return pd.DataFrame(list(dict.fromkeys(sources)), columns=Source._fields, dtype=object)


def from_table(table: pd.DataFrame) -> list[Source]:
    """The sources that `as_table` stored."""
    return [Source(*row) for row in table[list(Source._fields)].to_numpy(object)]


def cell_hashes(data: Data, mod: Modality | None, slot: Slot, name: str) -> np.ndarray | None:
    """A hash of each cell's value in `obsm`, `obsp` or `obs`, of a modality or of the whole. None if it is gone."""
    holder = data if mod is None else mod.adata
    if slot == "obsp":
        return graph_hashes(holder.obsp[name]) if name in holder.obsp else None
    if slot == "obsm":
        if name not in holder.obsm:
            return None
        points = holder.obsm[name]
        return row_hashes(points.toarray() if sparse.issparse(points) else points)
    values = column(data if slot == "numbers" else holder, name)
    if slot == "numbers" and values is not None and mod is not None:
        values = values.iloc[mod.rows]
    return None if values is None else column_hashes(values)


def groups_of(data: Data, mod: Modality | None, name: str, within: str | None) -> pd.Categorical | None:
    """The groups of a column, among a modality's cells and those that `within` labels. None if the column is gone."""
    if column(data, name) is None:
        return None if within is None else groups_of(data, mod, within, None)
    grouping = labels(data, name)
    if within is not None:
        if (copy := column(data, within)) is None:
            return None
        grouping = pd.Categorical.from_codes(np.where(copy.notna(), grouping.codes, -1), grouping.categories)
    return grouping if mod is None else grouping[mod.rows]
