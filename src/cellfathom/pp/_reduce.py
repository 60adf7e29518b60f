from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from .. import store
from ..core import checks
from ..core.counts.missing import missing_antibodies
from ..core.counts.survey import OnlyZerosError
from ..core.parallel import repeatable
from ..core.reduce.reduction import Reduction
from ..core.seeds import Seed, draw_seed
from ..steps.reducing import BatchCorrection, in_correction_order, reduce_values
from ..store.results.reduction import pack


@repeatable
def reduce(
    data: store.Data,
    *,
    layer: store.PerModality[str] = None,
    batch_key: store.BatchKey = None,
    shared_types: bool = False,
    n_components: store.PerModality[int] = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Reduce each modality to a few dozen axes, with the model that suits its values.

    Counts get a robust correspondence analysis; values that are already logged, scaled or reduced get PCA. Features
    and rank are chosen from the data, and axes that only follow sequencing depth are dropped. The matrix is read in
    blocks, and is never changed or made dense. Modalities of hashtags or guides label cells and do not describe them,
    so they are left out, here and in `tl.integrate`. So is a modality in which all cells are alike, with a warning.

    Parameters
    ----------
    data
        An AnnData or a MuData, best with raw counts.
    layer
        The layer to read, or a mapping from modality to layer. By default the one that earlier steps read, or else X.
    batch_key
        One or several columns of `obs`. Cells that agree in all of them are a batch, and each modality's axes are
        corrected for the batches with Harmony. Batches that share no cell population, as sorted samples, are left as
        they are, with a warning. Antibodies that a batch lacks are left out.
    shared_types
        Correct all batches towards one another, even where that cannot be told from erasing a difference between types.
        Use it if every batch holds the same one type. A part of a corrected analysis needs no such word.
    n_components
        The number of global axes, or a mapping from modality to that. By default the data chooses.
    key_added
        Write to `obsm[key_added]` and `uns[key_added]` instead.
    rng
        A seed or a generator. None draws a fresh seed.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    In each modality, `obsm["X_reduced"]`, where a cell without counts is all zero, and `uns["reduced"]`: the `model`
    that projects further cells, each fitted axis's `signal_to_noise` and `depth_correlation`, and the `dropped_axes`.
    With `batch_key`, also `obsm["X_reduced_uncorrected"]`, which new cells are compared with. If some batches
    were left apart, `obs["reduced_batch_set"]` numbers the sets of batches that were corrected together.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(500)
    >>> cf.pp.reduce(mdata)
    >>> mdata["atac"].uns["reduced"]["model"]["transform"]
    'root'
    """
    data = data.copy() if copy else data
    keys = store.Keys.of(data, key_added, "reduced")
    layers = store.Defaults(data).layers(layer)
    ranks = store.per_modality(n_components, store.modalities(data), "n_components")
    batch_key = store.batches.as_parameter(batch_key)
    batch_labels = store.batches.labels(data, batch_key)
    mods = in_correction_order(store.without_tags(data))
    batches = None
    if batch_labels is not None:
        sets = np.zeros(len(batch_labels), dtype=np.int64) if shared_types else _known_sets(data, mods[0], batch_key)
        batches = BatchCorrection.of(data, batch_key, sets)
    shared = store.Provenance(data)
    seed = draw_seed(shared.generator(rng))

    results: list[tuple[store.Modality, store.Provenance, dict[str, Any], Reduction | None, dict[str, Any]]] = []
    left_out = {}
    for mod in mods:
        store.Keys.claim(mod.adata, key_added, "reduced", "pp.reduce")
        checks.whole("n_components", ranks[mod.name])
        provenance = shared.of_modality(mod)
        params = {"layer": layers[mod.name], "batch_key": batch_key, "n_components": ranks[mod.name], "kind": mod.kind}
        try:
            values = provenance.values(mod, layers[mod.name])
        except OnlyZerosError:
            left_out[mod.name] = f"Modality {mod.name!r} holds only zeros"
            results.append((mod, provenance, params, None, {"left_out": "only zeros"}))
            continue
        checks.enough_cells(np.count_nonzero(values.found.n_detected), f"Modality {mod.name!r}")
        provenance.batches(batch_key)
        reduction = reduce_values(values, batches, ranks[mod.name], seed, mod.rows)
        if reduction is None:
            left_out[mod.name] = f"All cells are alike in modality {mod.name!r}"
        if batches is not None and (lacking := missing_antibodies(values, batches.codes[mod.rows]).any(axis=0)).any():
            names = list(mod.adata.var_names[lacking])
            warnings.warn(
                f"Some batches lack {len(names)} antibodies, which do not shape the map: {names}.", stacklevel=3
            )
        contents = {"left_out": "constant"} if reduction is None else pack(reduction, mod, values)
        results.append((mod, provenance, params | {"values": values.found.scale}, reduction, contents))
    for cause in left_out.values():
        if len(left_out) == len(results):
            raise ValueError(f"{cause}, so there are no axes. Name the `layer` that holds the counts.")
        warnings.warn(f"{cause}, so it has no axes and is left out.", stacklevel=3)
    sets = None if batches is None else batches.sets
    if batch_labels is not None and sets is not None:
        _warn_of_separate_batches(batch_labels, sets)

    for mod, provenance, params, reduction, contents in results:
        arrays: dict[str, np.ndarray | None] = {keys.obsm: None, f"{keys.obsm}_uncorrected": None}
        if reduction is not None:
            arrays = dict(zip(arrays, (reduction.scores, reduction.uncorrected), strict=True))
        for name, points in arrays.items():
            mod.adata.obsm.pop(name, None)
            if points is not None:
                mod.adata.obsm[name] = points
        if sets is not None and np.ptp(sets):
            mod.adata.obs[keys.part("batch_set")] = sets[mod.rows].astype(np.int32)
        elif keys.part("batch_set") in mod.adata.obs:
            del mod.adata.obs[keys.part("batch_set")]
        mod.adata.uns[keys.uns] = provenance.record("pp.reduce", params, obsm=[keys.obsm], **contents)
    return data if copy else None


def _known_sets(data: store.Data, mod: store.Modality, batch_key: store.BatchKey) -> np.ndarray | None:
    """In a part of an earlier analysis, the whole has shown which batches belong together."""
    analysis = store.Defaults(data)
    earlier = analysis.reduction(mod)
    is_part = earlier is not None and earlier["n_obs"] > len(mod.rows) and analysis.batch_key(mod) == batch_key
    return analysis.batch_sets(mod) if is_part else None


def _warn_of_separate_batches(batches: pd.Categorical, sets: np.ndarray) -> None:
    together = pd.Series(batches).groupby(sets).unique().map(list).tolist()
    if len(together) > 1:
        warnings.warn(
            f"These {len(together)} sets of batches share no cell population, so they are not corrected towards one "
            f"another: {together[:12]}. There, a batch effect cannot be told from a difference between types. If they "
            "do hold the same types, set `shared_types`.",
            stacklevel=4,
        )
