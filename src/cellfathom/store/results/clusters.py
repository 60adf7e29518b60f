"""The slots of clusters that the data chose: their columns, and the tree of their splits."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...core.cluster.choosing import homes_in
from ...core.cluster.tree import Tree
from ..annotations import labels
from ..containers import Data
from ..defaults import Defaults
from ..resolver import Result, find, stored


def population_key(key: str) -> str:
    """The column of populations that goes with a column of clusters."""
    return f"{key.removesuffix('_cluster')}_population"


def numbered(codes: np.ndarray) -> pd.Categorical:
    """Groups that are named by their numbers. A negative code is in none."""
    return pd.Categorical.from_codes(codes, [str(code) for code in range(codes.max() + 1)])


def tree_entry(tree: Tree) -> dict[str, Any]:
    """A tree as it is kept in `uns`."""
    return tree._asdict()


def read_tree(data: Data, key: str) -> tuple[Result, Tree, list[str]]:
    """The result of `tl.cluster` under a key, its tree, and what each of its clusters is called now."""
    result = stored(data, key, "tl.cluster")
    if "tree" not in result:
        raise ValueError(
            f"The clusters under {key!r} were cut at a given resolution or number, so their splits were not tested. "
            "Run cf.tl.cluster without `resolution`."
        )
    tree = Tree(**{name: np.asarray(values) for name, values in result["tree"].items()})
    names = result.present_names(key)
    return result, tree, [names[str(cluster)] for cluster in range(len(tree.populations))]


def overview_homes(analysis: Defaults, groupby: str, selected: np.ndarray) -> np.ndarray | None:
    """The clusters that a closer look at some cells must keep apart: `groupby`'s, or else the analysis's own.

    Only clusters that the data chose count. Those of a given resolution may be pieces of one population.
    """
    data = analysis.data
    for result in (find(data, groupby, "tl.cluster"), analysis.clusters()):
        if result and "tree" in result and result.key in data.obs and not result.staleness(any_cells=True):
            return homes_in(labels(data, result.key).codes.astype(np.int64) + 1, selected)
    return None
