from __future__ import annotations

import numpy as np
import pandas as pd

from .. import store
from ..core import checks
from ..core.cluster.tree import leaves
from ..core.markers.contrast import FEWEST_IN_GROUP, contrast
from ..core.markers.design import Covariate
from ..core.markers.ranking import ranking, specificity
from ..core.markers.strata import Batches
from ..core.parallel import repeatable
from ..core.seeds import sample_rows
from ..steps.covariates import Adjustment
from ..store.results.clusters import read_tree

_CELLS_A_SIDE = 1_000


@repeatable
def cluster_tree(
    data: store.Data,
    key: str = "integrated_cluster",
    *,
    n_markers: int = 3,
    mod: str | None = None,
    layer: store.PerModality[str] = None,
) -> pd.DataFrame:
    """How the clusters nest: one row for each split, from the root. One cluster gives an empty table.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.cluster` without a `resolution`.
    key
        The column of clusters.
    n_markers
        The markers to list for each side, from each modality. They come from contrasting up to 1,000 cells of each
        side with those of the other. With 0, no counts are read.
    mod
        The one modality to take markers from. By default all but ATAC, or ATAC if there is no other.
    layer
        The layer to read. By default the one that `pp.reduce` read.

    Returns
    -------
    The columns `parent`, the split above, or -1; `left` and `right`, the clusters on either side; `n_left` and
    `n_right`, their cells; `kind`, `"gap"` or `"gradient"`; `closest`, the two least separated clusters across the
    split; their `separation` in standard deviations; the `null` that cutting one population would give; `support`, the
    standard errors by which the separation exceeds that; `density`, the lowest between the two, as a share of the
    least that one population could have; and `left_markers` and `right_markers`. Lists are tuples.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> splits = cf.get.cluster_tree(mdata)
    >>> len(splits) == mdata.obs["integrated_cluster"].nunique() - 1
    True
    >>> splits.loc[0, "kind"]
    'gap'
    """
    checks.whole("n_markers", n_markers, 0)
    result, tree, names = read_tree(data, key)
    clusters = store.labels(data, key).set_categories(names).codes
    sizes = np.bincount(clusters, minlength=len(names))
    under = leaves(tree.children)

    children = tree.children[::-1]
    parents = np.full(len(under), -1)
    parents[children] = np.arange(len(children))[:, None]
    sides = {"left": [under[node] for node in children[:, 0]], "right": [under[node] for node in children[:, 1]]}
    table = pd.DataFrame({"parent": parents[: len(names) - 1 : -1]}).rename_axis("split")
    for side, members in sides.items():
        table[side] = _tuples([[names[cluster] for cluster in group] for group in members])
    for side, members in sides.items():
        table[f"n_{side}"] = np.array([sizes[group].sum() for group in members], dtype=np.int64)
    table["kind"] = pd.Categorical.from_codes(tree.is_gap[::-1].astype(int), ["gradient", "gap"])
    table["closest"] = _tuples([[names[cluster] for cluster in pair] for pair in tree.closest[::-1]])
    for name in ("separation", "null", "support", "density"):
        table[name] = getattr(tree, name)[::-1]

    mods = _marker_modalities(data, mod) if n_markers else []
    analysis = store.Defaults(data, result)
    layers = analysis.layers(layer)
    batch_columns = Adjustment.read(analysis, None, None).batches if mods else []
    markers = [
        _markers(mods, layers, batch_columns, [np.isin(clusters, group) for group in pair], n_markers)
        for pair in zip(*sides.values(), strict=True)
    ]
    for number, side in enumerate(sides):
        table[f"{side}_markers"] = _tuples([both[number] for both in markers])
    return table


def _tuples(lists: list[list[str]]) -> pd.Series:
    return pd.Series([tuple(items) for items in lists], dtype=object)


def _marker_modalities(data: store.Data, name: str | None) -> list[store.Modality]:
    if name is not None:
        return [store.modality(data, name)]
    mods = store.without_tags(data)
    return [mod for mod in mods if mod.kind != "atac"] or mods


def _markers(
    mods: list[store.Modality],
    layers: dict[str, str | None],
    batch_columns: list[Covariate],
    sides: list[np.ndarray],
    n_markers: int,
) -> list[list[str]]:
    """The best markers of each of two sides, which are masks over the cells, against the other within batches."""
    markers: list[list[str]] = [[], []]
    for mod in mods:
        rng = np.random.default_rng(0)
        samples = [sample_rows(np.flatnonzero(side[mod.rows]), _CELLS_A_SIDE, rng) for side in sides]
        rows = np.union1d(*samples)
        values = mod.values_of(rows, layers[mod.name]) if len(rows) else None
        if values is None:
            continue
        codes = np.where(values.found.n_detected > 0, np.isin(rows, samples[1]), -1)
        if np.bincount(codes[codes >= 0], minlength=2).min() < FEWEST_IN_GROUP:
            continue
        batches = Batches(codes, [column.at(mod.rows[rows]) for column in batch_columns]) if batch_columns else None
        both = contrast(values, codes, [0, 1], "rest", batches)
        for number, listed in enumerate(markers):
            statistics = both.of(number)
            best = ranking(statistics, "specificity", n_markers)
            listed += mod.adata.var_names[best[specificity(statistics)[best] > 0]].tolist()
    return markers
