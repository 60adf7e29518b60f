from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import store
from ..core import checks
from ..core.linalg import members_of
from ..core.markers.contrast import FEWEST_IN_GROUP
from ..core.parallel import repeatable
from ..core.seeds import Seed, draw_seed, sample_rows
from ..core.shapley.centroids import Space, explain
from ..store.results.hierarchy import Hierarchy
from ..store.results.shapley import fitted_weights, keep_explanation, pack_shapley


@repeatable
def shapley(
    data: store.Data,
    groupby: str = "integrated_cluster",
    *,
    groups: str | Sequence[str] | None = None,
    n_cells: int | None = 200,
    n_features: int = 100,
    level: int | None = 0,
    humap_key: str | None = None,
    weights: Mapping[str, float] | None = None,
    n_permutations: int = 64,
    layer: store.PerModality[str] = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Share out, among the features of all modalities, why each cell is in its group (ClusterShapley).

    What is shared out is the cell's closeness to its group: one less its distance to the group's centroid over its mean
    distance to all centroids. A positive value means "towards this group", and a cell's values add up exactly.

    Cells without a label take no part, so a drill-down's sub-clusters are explained against one another. Groups of
    fewer than three cells are skipped. A modality that a cell lacks gets values of zero.

    Parameters
    ----------
    data
        An AnnData or a MuData. No earlier step is needed.
    groupby
        The column of `obs` that holds the groups.
    groups
        The groups to explain. By default all. The others remain as rivals.
    n_cells
        Explain a random sample of at most this many cells of each group, or with None all. Centroids use every cell.
    n_features
        Each group's most telling features get a value each. The others act together, as one remainder per modality.
    level
        Explain the landmarks of this level of `tl.humap`. 0 is every cell, and None the top level.
    humap_key
        The `key_added` of `tl.humap`.
    weights
        Each modality's part of the total variance. By default its weight in the drill-down or integration behind
        `groupby`, or in `uns["integrated"]`, and without any of them equal.
    n_permutations
        Random orders of the features. Four times as many halve the error. Up to 14 features need none, and are exact.
    layer
        The layer to read, or a mapping from modality to layer. By default the one that earlier steps read, or else X.
        Counts are log-normalised on the fly.
    key_added
        Write to `uns[key_added]`.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `uns["shapley"]`. Its tables `features`, `modalities` and `groups` sum up each group. Read the cells' values with
    `get.shapley`. Without `key_added`, an explanation of another column moves to the key `"shapley_of_<column>"`.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(500)
    >>> cf.tl.shapley(mdata, "lineage")
    >>> mdata.uns["shapley"]["modalities"].columns.tolist()
    ['group', 'mod', 'mean_value', 'share']
    """
    data = data.copy() if copy else data
    for name, value in {"n_cells": n_cells, "n_features": n_features, "n_permutations": n_permutations}.items():
        checks.whole(name, 0 if value is None and name != "n_cells" else value)
    mods, key = store.modalities(data), store.Keys.claim(data, key_added, "shapley", "tl.shapley").uns
    provenance, defaults = store.Provenance(data), store.Defaults.behind_column(data, groupby)
    layers, grouping = defaults.layers(layer, mods), provenance.labels(groupby)
    shares, generator = _shares(defaults, weights, mods), provenance.generator(rng)
    eligible = np.ones(len(grouping), dtype=bool)
    if level != 0:
        hierarchy = Hierarchy.of(data, humap_key)
        level = hierarchy.resolve(level)
        provenance.context(hierarchy.entry)
        eligible = hierarchy.landmark_rows(level) == np.arange(len(grouping))

    measured = provenance.nonzero_values(mods, layers)
    mods, values = [mod for mod in mods if mod.name in measured], list(measured.values())
    own_rows = [mod.measured_rows(read) for mod, read in zip(mods, values, strict=True)]
    players = _large_groups(grouping, np.max(own_rows, axis=0) >= 0, groupby)
    codes, names = players.codes.astype(np.int64), players.categories
    members = members_of(np.where(eligible, codes, -1), len(names))
    wanted = _wanted(groups, grouping.categories, names[[len(rows) > 0 for rows in members]])
    samples = [sample_rows(rows, n_cells or len(rows), generator) for rows in members]
    numbers = np.flatnonzero(names.isin(wanted)).tolist()
    rows = np.concatenate([samples[number] for number in numbers])

    spaces = [
        Space.of(read, np.where(own >= 0, codes, -1)[mod.rows], len(names), shares[mod.name], own[rows])
        for mod, read, own in zip(mods, values, own_rows, strict=True)
    ]
    if not any(space.scale for space in spaces):
        raise ValueError(
            "The labelled cells are identical in every modality with any weight: check `layer` and `weights`."
        )
    found = explain(spaces, codes[rows], n_features, n_permutations, draw_seed(generator))

    results = {names[number]: (number, samples[number], one) for number, one in zip(numbers, found, strict=True)}
    params: dict[str, Any] = {"groupby": groupby, "n_cells": n_cells, "level": level, "n_permutations": n_permutations}
    params |= {"weights": shares, "layer": {name: used for name, used in layers.items() if used} or None}
    if key_added is None:
        keep_explanation(data, key, groupby)
    data.uns[key] = pack_shapley(provenance, mods, spaces, results, params)
    return data if copy else None


def _shares(
    defaults: store.Defaults, weights: Mapping[str, float] | None, mods: Sequence[store.Modality]
) -> dict[str, float]:
    """Each modality's weight, as a share of all."""
    names = [mod.name for mod in mods]
    if weights is None:
        weights = fitted_weights(defaults) if len(mods) > 1 else None
        if weights is not None and (unknown := set(names) - set(weights)):
            warnings.warn(
                f"{sorted(unknown)} took no part in the integration: set `weights` to count it.", stacklevel=4
            )
    elif not isinstance(weights, Mapping) or set(weights) != set(names):
        raise ValueError(f"`weights` must be a mapping with an entry for each of {names}.")
    given = np.array([1 if weights is None else weights.get(name, 0) for name in names], dtype=float)
    if not (np.isfinite(given).all() and given.min() >= 0 and given.any()):
        raise ValueError(f"Set `weights` to finite numbers for {names} that are not negative, and not all zero.")
    return dict(zip(names, (given / given.sum()).tolist(), strict=True))


def _large_groups(grouping: pd.Categorical, measured: np.ndarray, groupby: str) -> pd.Categorical:
    """The labels of the measured cells, in the groups that are large enough to have a centroid."""
    grouping = pd.Categorical.from_codes(np.where(measured, grouping.codes, -1), grouping.categories)
    sizes = grouping.value_counts()
    if (sizes >= FEWEST_IN_GROUP).sum() < 2:
        raise ValueError(
            f"There is nothing to explain: obs[{groupby!r}] needs two groups of at least {FEWEST_IN_GROUP} cells, and "
            f"the sizes are {sizes.iloc[:20].to_dict()}."
        )
    return grouping.set_categories(grouping.categories[(sizes >= FEWEST_IN_GROUP).to_numpy()])


def _wanted(groups: str | Sequence[str] | None, known: pd.Index, possible: pd.Index) -> list[str]:
    """The groups asked for that have cells to explain. The others are named in a warning."""
    asked = list(known) if groups is None else [str(name) for name in np.ravel(groups)]
    if unknown := [name for name in asked if name not in known]:
        raise KeyError(f"`groups` names {unknown[0]!r}, but the groups are {list(known)}.")
    skipped = [name for name in asked if name not in possible]
    why = f"for having fewer than {FEWEST_IN_GROUP} cells, or none on this `level`: {skipped}."
    if len(skipped) == len(asked):
        raise ValueError(f"There is nothing to explain. All `groups` were skipped, {why}")
    if skipped:
        warnings.warn(f"Skipped, {why}", stacklevel=4)
    return [name for name in asked if name in possible]
