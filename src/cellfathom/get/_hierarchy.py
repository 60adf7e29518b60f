from __future__ import annotations

import numpy as np
import pandas as pd

from .. import store
from ..store.results.hierarchy import Hierarchy


def landmarks(data: store.Data, level: int | None = None, *, key: str | None = None) -> pd.DataFrame:
    """One level's landmarks, by barcode.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.humap`.
    level
        The level. By default the top one.
    key
        The `key_added` of `tl.humap`.

    Returns
    -------
    Each landmark's `influence` (the number of cells that it stands for), its `parent` on the level above, if there is
    one, and its position `x`, `y`, `z`, as far as the map has dimensions.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> int(cf.get.landmarks(mdata)["influence"].sum()) == mdata.n_obs
    True
    """
    hierarchy = Hierarchy.of(data, key)
    level = hierarchy.resolve(level)
    rows, influence = np.unique(hierarchy.landmark_rows(level), return_counts=True)
    table = pd.DataFrame({"influence": influence}, index=data.obs_names[rows])
    if level < hierarchy.top:
        table["parent"] = data.obs_names[hierarchy.landmark_rows(level + 1)[rows]]
    return table.assign(**dict(zip("xyz", hierarchy.layout(level)[rows].T, strict=False)))


def parents(data: store.Data, *, key: str | None = None) -> pd.DataFrame:
    """For each cell, the barcode of the landmark that stands for it, with a column for each level from 1 up.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.humap`.
    key
        The `key_added` of `tl.humap`.

    Examples
    --------
    >>> cf.get.parents(cf.datasets.processed()).columns.tolist()
    [1]
    """
    hierarchy = Hierarchy.of(data, key)
    columns = {level: data.obs_names[hierarchy.landmark_rows(level)] for level in range(1, hierarchy.top + 1)}
    return pd.DataFrame(columns, index=data.obs_names)
