"""Reducing and integrating some cells on their own, without writing anything."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from .. import store
from ..core import checks
from ..core.graph.walk import connectivities
from ..core.humap.drill import Refit
from ..core.integrate.fusion import Recipe, fuse
from ..core.integrate.views import N_NEIGHBOURS, View
from ..core.integrate.weights import CONFIRMED, weigh
from ..core.reduce.batches import harmonise
from ..core.reduce.reduction import reduce
from ..core.seeds import draw_seed


def refit(data: store.Data, selected: np.ndarray, layer: store.PerModality[str], rng: np.random.Generator) -> Refit:
    """Use the layer and batches of `pp.reduce`, and the pairing that `tl.integrate` confirmed or the weights it got."""
    mods, seed = store.modalities(data), draw_seed(rng)
    layers, position = store.per_modality(layer, mods, "layer"), np.cumsum(selected) - 1
    names, views, depths = [], [], []
    for mod in sorted(store.without_tags(data), key=lambda mod: (mod.kind, mod.name)):
        earlier, rows = mod.adata.uns.get("reduced", {}).get("params", {}), np.flatnonzero(selected[mod.rows])
        source = layers[mod.name] or earlier.get("layer")
        values = mod.values(source) if selected.all() else mod.values_of(rows, source)
        if values is None or np.count_nonzero(values.found.n_detected) < checks.FEWEST_CELLS:
            continue
        correct = None
        if "batch_key" in earlier:
            batches = store.complete_labels(data, earlier["batch_key"], "batch_key").codes[mod.rows[rows]]
            correct = partial(harmonise, batches=batches, seed=seed)
        own = replace(mod, rows=position[mod.rows[rows]], n_cells=int(selected.sum()))
        if (points := own.to_whole(reduce(values, np.random.default_rng(seed), correct=correct).linear)).any():
            names.append(mod.name)
            views.append(View(points, points.any(axis=1), mod.known_kind == "rna"))
            depths.append(own.to_whole(values.found.n_detected))
    if not views or not np.any([view.measured for view in views], axis=0).all():
        raise ValueError(
            "Some of these cells are empty, or all are identical. Take more cells, and only ones with counts."
        )

    verdict = data.uns.get("integrated", {}).get("modalities", pd.DataFrame())
    paired = np.asarray(verdict.get("confirmed", pd.Series(dtype=float)).reindex(names) > CONFIRMED)
    normalised = [view.normalised() for view in views]
    if data.uns.get("integrated", {}).get("params", {}).get("weights") == "given" and set(names) <= set(verdict.index):
        given = data.obs.loc[selected, verdict.loc[names, "column"]].to_numpy()
        weights, joint = given.mean(axis=0), fuse(normalised, given, N_NEIGHBOURS, rng, Recipe(by_cell=False))
    else:
        weights = weigh(normalised, rng, paired).weights
        joint = fuse(normalised, weights, N_NEIGHBOURS, rng, Recipe())
    return Refit(names, views, np.column_stack(depths), weights, joint, connectivities(joint.neighbours.to_csr()))
