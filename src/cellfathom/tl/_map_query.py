from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from .. import store
from ..core.graph.walk import mean_over
from ..core.parallel import repeatable
from ..core.query import placing
from ..core.seeds import Seed
from ..steps.selection import analyse_selection
from ..store.matching import match_modalities
from ._matched import Matched

UNKNOWN = "unknown"
_FEWEST_TO_POOL, _SORTED = 50, 0.8


@repeatable
def map_query(
    query: store.Data,
    reference: store.Data,
    *,
    labels: str | Sequence[str] | None = None,
    layer: store.PerModality[str] = None,
    batch_key: store.BatchKey = None,
    max_novelty: float = 1.0,
    humap_key: str | None = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Place new cells on a reference's map and transfer its labels. The reference is not refitted or changed.

    The query may have only some of the modalities, such as RNA alone. Genes are matched by name and peaks by overlap.

    Parameters
    ----------
    query
        An AnnData or a MuData, with values of the same sort as the reference had: counts for counts.
        Normalised values are rescaled to the reference's total and log base.
    reference
        An AnnData or a MuData after `cf.run`. Without its counts, a new type close to a known one can go unnoticed.
    labels
        One or more columns of the reference's `obs` to transfer. By default its clusters.
    layer
        The query's layer to read instead of X, or a mapping from modality to layer.
    batch_key
        One or more columns of the query's `obs` that name its samples. By default those of its own `cf.run`, if any.
    max_novelty
        Cells that lie further off the reference than this are labelled `"unknown"`.
    humap_key
        The `key_added` of the reference's `tl.humap`. The axes, weights, graph and clusters are those of that map.
    key_added
        Write to `obsm[key_added]`, and put `"<key_added>_"` before the names of the other slots.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `query`.

    Returns
    -------
    In the query: `obsm["X_humap"]` and `obsm["X_integrated"]`; `obs["<labels>_predicted"]`;
    `obs["<labels>_confidence"]`, the share of the neighbours that agree, or 0 for an unknown cell; `obs["novelty"]`;
    and `uns["map_query"]`, with each modality's `coverage`: the share of the reference's signal in matched features.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(1_200)
    >>> reference, query = cf.run(mdata[:1_000], copy=True), mdata["rna"][1_000:].copy()
    >>> cf.tl.map_query(query, reference, labels="lineage")
    >>> bool((query.obs["lineage_predicted"].astype(str) == mdata.obs["lineage"][1_000:]).mean() > 0.9)
    True
    """
    if query is reference:
        raise ValueError("The query is the reference itself, whose map would be replaced. Pass a copy as the query.")
    query = query.copy() if copy else query
    keys = store.Keys.of(query, key_added, "humap")
    analysis = store.Defaults.behind_map(reference, humap_key)
    integration = analysis.required_integration().fresh(any_cells=True)
    verdict, humap, clusters = integration["modalities"], analysis.humap(), analysis.clusters()
    if humap_key is None and humap is not None:
        humap_key = humap.key
    map_slot = store.Keys.of(reference, humap_key, "humap").obsm
    layout = store.Provenance(reference).embedding(map_slot, "humap_key")
    default = [clusters.key if clusters else "integrated_cluster"]
    default = [name for name in default if name in reference.obs]
    names = default if labels is None else np.ravel(labels).tolist()
    known = {name: store.labels(reference, name, "labels") for name in names}

    mods = store.modalities(query)
    provenance, own_analysis = store.Provenance(query), store.Defaults(query)
    layers = own_analysis.layers(layer, mods, holding=store.ANY_VALUES)
    batch_key = _usable_batch_key(own_analysis) if batch_key is None else store.batches.as_parameter(batch_key)
    provenance.batches(batch_key)
    integrated = [mod for mod in store.modalities(reference) if mod.name in verdict.index]
    pairs = match_modalities(store.without_tags(query), integrated)
    values = provenance.nonzero_values([ours for ours, _ in pairs], layers)
    pairs = [(ours, theirs) for ours, theirs in pairs if ours.name in values]
    matched = [
        Matched.of(ours, values[ours.name], theirs, analysis.required_reduction(theirs)) for ours, theirs in pairs
    ]
    old, new = zip(*(one.views() for one in matched), strict=True)
    if empty := np.count_nonzero(~np.any([view.measured for view in new], axis=0)):
        raise ValueError(f"{empty:,} cells of the query have no counts in the reference's features. Remove them.")
    weights = verdict["mean_weight"][[theirs.name for _, theirs in pairs]].to_numpy()
    generator = provenance.generator(rng)
    graph = sparse.csr_array(reference.obsp[integration["connectivities_key"]])
    found, novelty = placing.place(old, new, weights, graph, generator)
    if len(novelty) >= _FEWEST_TO_POOL:
        groups = _groups(query, batch_key, layers, generator)
        telling = (one for one, weight in zip(matched, weights, strict=True) if weight > 0.1 * weights.max())
        apart, shifted = np.max([one.unexplained(groups, found, generator) for one in telling], axis=0)
        novelty = np.max([novelty, apart, shifted], axis=0).astype(np.float32)
        if np.mean(shifted > max_novelty) > 0.5:
            warnings.warn(
                "The query as a whole differs from the reference, by more than its own types differ. A batch effect "
                "cannot then be told from a type that the reference lacks, so its cells are labelled 'unknown'. If you "
                "know that the reference has their types, set max_novelty=np.inf.",
                stacklevel=3,
            )

    columns = {"novelty": novelty}
    for name, grouping in known.items():
        shares, is_new = placing.vote(found, grouping.codes, len(grouping.categories)), novelty > max_novelty
        is_new |= ~shares.any(axis=1)
        predicted = np.where(is_new, UNKNOWN, np.asarray(grouping.categories)[shares.argmax(axis=1)])
        columns[f"{name}_predicted"] = pd.Categorical(predicted, pd.unique(np.append(grouping.categories, UNKNOWN)))
        columns[f"{name}_confidence"] = np.where(is_new, 0, shares.max(axis=1)).astype(np.float32)
    joint = store.embedding(reference, integration.params["use_rep"])

    joint_slot = "X_integrated" if keys.is_default else keys.part("integrated")
    columns = {name if keys.is_default else keys.part(name): column for name, column in columns.items()}
    query.obsm[keys.obsm] = placing.position(found, layout)
    query.obsm[joint_slot] = mean_over(found, joint)
    for name, column in columns.items():
        store.write_obs(query, name, column)
    if keys.is_default:  # they described the positions that were just replaced
        query.uns.pop("humap", None)
        query.uns.pop("integrated", None)
    query.uns["map_query" if keys.is_default else keys.uns] = provenance.record(
        "tl.map_query",
        {
            "labels": names,
            "batch_key": batch_key,
            "max_novelty": max_novelty,
            "reference": (humap or integration)["id"],
        },
        obs=columns,
        obsm=[keys.obsm, joint_slot],
        coverage={one.ours.name: one.coverage for one in matched},
        missing_features={one.ours.name: np.array(one.missing, dtype=object) for one in matched},
    )
    return query if copy else None


def _usable_batch_key(analysis: store.Defaults) -> store.BatchKey:
    """The key that the query's own analysis was given, unless its columns are gone or incomplete."""
    batch_key = analysis.batch_key()
    columns = [store.column(analysis.data, name) for name in store.batches.columns(batch_key)]
    return batch_key if all(column is not None and column.notna().all() for column in columns) else None


def _groups(
    query: store.Data, batch_key: store.BatchKey, layers: dict[str, str | None], rng: np.random.Generator
) -> np.ndarray:
    """The query's own clusters. A sorted population stays whole: pieces cut from its noise would look new."""
    batch_keys = dict.fromkeys(layers, batch_key)
    own = analyse_selection(query, np.ones(len(query.obs_names), dtype=bool), layers, batch_keys, None, rng)
    clusters = own.clusters(rng.spawn(1)[0])
    return clusters if np.mean(clusters == 0) > _SORTED else own.clusters(rng, merge=False)
