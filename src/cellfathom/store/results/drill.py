"""Selections to drill into, and the stored drill-downs."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..annotations import column, labels, mask
from ..containers import Data
from ..resolver import find_all
from .hierarchy import Hierarchy


def selection(
    data: Data, chosen: Any, groupby: str, level: int | None, humap_key: str | None
) -> tuple[np.ndarray, int | None]:
    """The cells of a mask, of named groups, or of landmarks given by barcode. For landmarks, also their level."""
    if isinstance(chosen, str) and column(data, chosen) is not None:
        return mask(data, chosen), level
    listed = pd.Series([chosen] if np.isscalar(chosen) else chosen)
    if pd.api.types.is_bool_dtype(listed.convert_dtypes()):
        return mask(data, chosen), level
    if pd.api.types.is_numeric_dtype(listed) and len(listed) == len(data.obs_names) and listed.isin([0, 1]).all():
        return mask(data, chosen.astype(bool) if isinstance(chosen, pd.Series) else listed.astype(bool)), level
    names = pd.Index([str(name) for name in listed], dtype=object)
    groups = labels(data, groupby) if column(data, groupby) is not None else pd.Categorical([])
    if len(names) and names.isin(groups.categories).all():
        return np.asarray(groups.isin(names)), level
    if not (len(names) and names.isin(data.obs_names).all()):
        unknown = names[~names.isin(groups.categories) & ~names.isin(data.obs_names)]
        raise KeyError(
            f"`mask_obs` must be a boolean mask, groups of obs[{groupby!r}], or the barcodes of landmarks. "
            f"{list(unknown[:3])} is none of these; the groups are {list(groups.categories)}."
        )
    hierarchy, rows = Hierarchy.of(data, humap_key), np.flatnonzero(data.obs_names.isin(names))
    highest = int(np.asarray(data.obs[hierarchy.keys.part("level")])[rows].min())
    if level is not None and level > highest:
        raise ValueError(f"Not all of those barcodes are landmarks of level {level}. See cf.get.landmarks.")
    level = highest if level is None else hierarchy.resolve(level)
    return np.isin(hierarchy.landmark_rows(level), rows), level


def cells_of(data: Data, key: str) -> np.ndarray:
    """Which cells a stored drill-down is about."""
    return np.asarray(data.obs[f"{key}_cluster"].notna())


def parent_of(data: Data, key: str) -> str | None:
    """The drill-down that a stored one was nested in, unless that has been made again on other cells."""
    parent = data.uns[key]["params"].get("parent")
    is_there = parent is not None and parent in data.obsm and f"{parent}_cluster" in data.obs
    return parent if is_there and cells_of(data, str(parent))[cells_of(data, key)].all() else None


def enclosing(data: Data, selected: np.ndarray, own_key: str) -> str | None:
    """The smallest stored drill-down that holds all of a selection and more."""
    sizes = {}
    for key in (result.key for result in find_all(data, "tl.drill_down", "tl.quasi_zoom")):
        if key != own_key and key in data.obsm and f"{key}_cluster" in data.obs:
            cells = cells_of(data, key)
            if cells[selected].all() and cells.sum() > selected.sum():
                sizes[key] = cells.sum()
    return min(sizes, key=sizes.__getitem__, default=None)
