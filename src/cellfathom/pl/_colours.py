"""What a plot is coloured by: a label, a number or a feature, for each cell or summarised for each landmark."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from .. import get, store
from ..store.palette import group_colours


@dataclass(frozen=True)
class Colouring:
    """Numbers, with NaN where unknown, or, if there are `names`, codes into them, with -1 where unknown."""

    title: str
    values: np.ndarray
    names: list[str] | None = None
    colours: list[str] | None = None

    def rows(self, rows: np.ndarray) -> Colouring:
        """Some of the cells."""
        return replace(self, values=self.values[rows])

    def summarised(self, owners: np.ndarray) -> Colouring:
        """For each distinct owner, rising: its cells' most common label, or their mean."""
        if self.names is None:
            return replace(self, values=pd.Series(self.values).groupby(owners).mean().to_numpy())
        votes = sparse.csr_array((np.ones(len(owners)), (np.unique(owners, return_inverse=True)[1], self.values + 1)))
        return replace(self, values=np.ravel(votes.argmax(axis=1)) - 1)


def colourings(
    data: store.Data,
    color: str | Sequence[str] | None,
    layer: store.PerModality[str] = None,
    denoised: bool = False,
    default: str = "integrated_cluster",
) -> list[Colouring]:
    """Look each name up in `obs`, and then among the features. Without any, use `default` if it exists."""
    default = store.Defaults(data).groupby(default)
    if color is None and store.column(data, default) is None:
        return [Colouring("", np.zeros(len(data.obs_names), dtype=int), [""], ["#0072b2"])]
    keys = [default] if color is None else [color] if isinstance(color, str) else list(color)
    columns = {key: store.column(data, key) for key in keys}
    names = [key for key in keys if columns[key] is None]
    try:
        features = store.locate(data, names)
    except KeyError as error:
        raise KeyError(f"{error.args[0]} Nor is it a column of obs.") from None
    shown = (
        np.log1p(get.denoised(data, names).to_numpy())
        if denoised and names
        else store.feature_values(data, features, layer)
    )

    def one(key: str) -> Colouring:
        column = columns[key]
        if column is None:
            return Colouring(f"{key}, denoised" if denoised else key, shown[:, names.index(key)])
        if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
            return Colouring(key, column.to_numpy(dtype=np.float32, na_value=np.nan))
        groups = store.labels(data, key, "color")
        return Colouring(key, groups.codes.astype(int), list(groups.categories), group_colours(data, key, groups))

    return [one(key) for key in keys]
