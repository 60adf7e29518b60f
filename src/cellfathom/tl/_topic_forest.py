from __future__ import annotations

import warnings
from typing import Literal

import numpy as np
import pandas as pd

from .. import store
from ..core import checks
from ..core.parallel import repeatable
from ..core.trajectory import polar
from ..core.trajectory.forest import link
from ..core.trajectory.measures import measures
from ..store.results.forest import times, write_forest

_SWEPT_THRESHOLDS = np.arange(20) / 20


@repeatable
def topic_forest(
    data: store.Data,
    time_key: str,
    *,
    use_rep: str = "X_integrated",
    threshold: float | None = None,
    decay: float = 0.0,
    groupby: str | None = None,
    radius: Literal["time", "depth"] = "time",
    key_added: str | None = None,
    copy: bool = False,
) -> store.Data | None:
    """Link each cell to the most similar earlier cell, and lay the trees out from the centre outwards.

    A link means resemblance, not descent. Cells of one time are never linked, and cells without a time are left out.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.integrate` unless `use_rep` says otherwise.
    time_key
        The column of `obs` with each cell's time or pseudotime: numbers, dates or an ordered categorical.
    use_rep
        The entry of `obsm` (or `"X"`) in which cosine similarity is measured.
    threshold
        A cell starts a new tree unless an earlier one is more similar than this. By default half the similarity of
        the median link.
    decay
        Similarity is multiplied by `exp(-decay * gap)`, with the gap in the column's units, in days for dates, or in
        steps for categories.
    groupby
        A column of labels, for the trees' purity and a table of which label follows which.
    radius
        Whether the rings are the distinct times, in order, or the depths in the trees.
    key_added
        Write to `obsm[key_added]`, `obsp["<key_added>_parents"]` and so on.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `obsm["X_forest"]`; `obsp["forest_parents"]`, with a 1 in each cell's row at its parent; `obs["forest_depth"]`;
    `obs["forest_tree"]`, from 0 for the largest; and in `uns["forest"]` the `measures` at this threshold, their `sweep`
    over others, and with `groupby` the `transitions`.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.topic_forest(mdata, "time", groupby="lineage")
    >>> mdata.uns["forest"]["transitions"].columns.tolist()
    ['parent', 'child', 'n_links', 'share']
    """
    data = data.copy() if copy else data
    checks.one_of("radius", radius, ("time", "depth"))
    checks.positive("decay", decay or None)
    if threshold is not None and not -1 <= threshold <= 1:
        raise ValueError(f"`threshold` is a cosine, so it must lie from -1 to 1, not {threshold}.")
    keys, when = store.Keys.claim(data, key_added, "forest", "tl.topic_forest"), times(data, time_key)
    provenance = store.Provenance(data)
    provenance.column(time_key)
    provenance.column(groupby, "context")
    points = provenance.embedding(use_rep, partial=True)
    grouping = None if groupby is None else store.labels(data, groupby)
    cells = np.flatnonzero(np.isfinite(when) & np.isfinite(points[:, 0]))
    cells = cells[np.argsort(when[cells], kind="stable")]
    points, when = points[cells], when[cells]
    distinct, steps = np.unique(when, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(f"A forest needs at least two different times, and obs[{time_key!r}] has {len(distinct)}.")
    if left_out := len(data.obs_names) - len(cells):
        warnings.warn(f"{left_out:,} cells have no finite time or no position, and are left out.", stacklevel=3)

    links = link(points, when, decay)
    threshold = max(float(np.nanmedian(links.score)) / 2, 0.0) if threshold is None else float(threshold)
    forest = links.forest(threshold)
    layout = polar.lay_out(forest, points, steps if radius == "time" else forest.depth)
    codes = None if grouping is None else grouping.codes[cells].astype(np.int64)
    params = {"time_key": time_key, "use_rep": use_rep, "threshold": threshold, "decay": decay, "groupby": groupby}
    contents = {
        "measures": measures(links, threshold, when, codes),
        "sweep": pd.DataFrame([measures(links, other, when, codes) for other in _SWEPT_THRESHOLDS]),
    }
    if grouping is not None:
        contents["transitions"] = _transitions(grouping[cells], forest.parents)

    write_forest(provenance, keys, cells, forest, layout, {**params, "radius": radius}, **contents)
    return data if copy else None


def _transitions(labels: pd.Categorical, parents: np.ndarray) -> pd.DataFrame:
    """How many links lead from each label to each, and their share of all that lead to the child's label."""
    linked = pd.DataFrame({"parent": labels[parents[parents >= 0]], "child": labels[parents >= 0]})
    table = linked.groupby(["parent", "child"], observed=True).size().reset_index(name="n_links")
    table["share"] = table["n_links"] / table.groupby("child", observed=True)["n_links"].transform("sum")
    return table
