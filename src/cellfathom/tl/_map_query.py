from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from .. import store
from ..core.counts.values import Values
from ..core.graph.neighbors import Neighbours
from ..core.graph.walk import mean_over
from ..core.parallel import repeatable
from ..core.query import placing
from ..core.query.correction import Corrected, correct
from ..core.query.labels import Labelling, pooled
from ..core.query.novelty import beyond_the_batch
from ..core.seeds import Seed
from ..steps.new_cells import OwnStructure, own_structure
from ..store.matching import match_modalities
from ._matched import Matched, TooFewFeaturesError

UNKNOWN = "unknown"
_LEAST_WEIGHT = 1e-4
"""So that a cell is placed even if it has only a modality that the reference gave no weight."""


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

    The query is projected on the reference's axes, and each of its samples is corrected towards the reference, after
    Symphony (Kang et al., 2021). It may have only some of the modalities, such as RNA alone. Genes are matched by id or
    by symbol in any letter case, antibodies whatever their prefix or suffix, and peaks by overlap.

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
        One or more columns of the query's `obs` that name its samples. Each is corrected by itself. By default
        those that the query's own `cf.run` or `pp.qc` was given. Without any, the query is one sample.
    max_novelty
        Cells that lie further off the reference than this, once they are corrected, are labelled `"unknown"`.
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
    `obs["<labels>_confidence"]`, the probability of that label, or 0 for an unknown cell; `obs["novelty"]`; and
    `uns["map_query"]`. For each modality, that holds the `coverage`, which is the share of the reference's signal in
    matched features; the reference's `missing_features`, the most telling first; and the query's `unmatched_features`.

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
    batch_key = store.batches.as_parameter(_usable_batch_key(own_analysis) if batch_key is None else batch_key)
    samples = provenance.batches(batch_key)
    if samples is None:
        samples = np.zeros(len(query.obs_names), dtype=np.intp)
    integrated = [mod for mod in store.modalities(reference) if mod.name in verdict.index]
    pairs = match_modalities(store.without_tags(query), integrated)
    values = provenance.nonzero_values([ours for ours, _ in pairs], layers)
    matched = _match(pairs, values, analysis, samples)
    weights = verdict["mean_weight"][[one.theirs.name for one in matched]].to_numpy() + _LEAST_WEIGHT
    assays = [one.assay(weight, samples) for one, weight in zip(matched, weights, strict=True)]
    if empty := np.count_nonzero(~np.any([assay.query.measured for assay in assays], axis=0)):
        raise ValueError(f"{empty:,} cells of the query have no counts in the reference's features. Remove them.")

    generator = provenance.generator(rng)
    named_weights = {one.ours.name: weight for one, weight in zip(matched, weights, strict=True)}
    own = own_structure([one.ours for one in matched], values, named_weights, samples, generator)
    corrected = correct(assays, samples, None if own is None else own.neighbours, generator)
    graph = sparse.csr_array(reference.obsp[integration["connectivities_key"]])
    labellings = [Labelling(grouping.codes, len(grouping.categories)) for grouping in known.values()]
    found, novelty, probabilities = placing.place(corrected, weights, graph, labellings, generator.spawn(1)[0])
    if own is not None:
        in_features = _novelty_in_features(matched, corrected, weights, own, found, max_novelty, generator)
        novelty = np.maximum(beyond_the_batch(novelty, samples), in_features).astype(np.float32)
        severity = np.average([modality.severity for modality in corrected], weights=weights)
        probabilities = [pooled(shares, own.neighbours, graph.shape[0], severity) for shares in probabilities]

    columns = {"novelty": novelty}
    for (name, grouping), shares in zip(known.items(), probabilities, strict=True):
        is_new = (novelty > max_novelty) | ~shares.any(axis=1)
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
        unmatched_features={one.ours.name: np.array(one.unused, dtype=object) for one in matched},
    )
    return query if copy else None


def _usable_batch_key(analysis: store.Defaults) -> store.BatchKey:
    """The key that the query's own analysis was given, unless its columns are gone or incomplete."""
    batch_key = analysis.sample_key()
    columns = [store.column(analysis.data, name) for name in store.batches.columns(batch_key)]
    return batch_key if all(column is not None and column.notna().all() for column in columns) else None


def _match(
    pairs: Sequence[tuple[store.Modality, store.Modality]],
    values: Mapping[str, Values],
    analysis: store.Defaults,
    samples: np.ndarray,
) -> list[Matched]:
    """Match each pair's features. A modality that shares too few is left out, unless all do."""
    matched, errors = [], []
    for ours, theirs in pairs:
        if ours.name in values:
            try:
                matched.append(
                    Matched.of(ours, values[ours.name], theirs, analysis.required_reduction(theirs), samples)
                )
            except TooFewFeaturesError as error:
                errors.append(error)
    if not matched:
        raise errors[0]
    for cause in errors:
        warnings.warn(f"{cause} The cells are placed without this modality.", stacklevel=4)
    return matched


def _novelty_in_features(
    matched: Sequence[Matched],
    corrected: Sequence[Corrected],
    weights: np.ndarray,
    own: OwnStructure,
    found: Neighbours,
    max_novelty: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """The greatest novelty in any modality that has some weight. A shift of the whole query gets a warning."""
    telling = np.flatnonzero(weights > 0.1 * weights.max()).tolist()
    novelties = list(filter(None, (matched[m].unexplained(own, found, corrected[m].surprise, rng) for m in telling)))
    if not novelties:
        return np.zeros(len(own.clusters))
    apart = np.max([one.in_the_features for one in novelties], axis=0)
    shifted = np.max([one.as_a_whole for one in novelties], axis=0)
    if any(one.is_unshifted for one in novelties):  # another batch would show in every modality
        not_of_a_batch = shifted
    else:
        not_of_a_batch = np.max([np.minimum(one.as_a_whole, one.not_of_a_batch) for one in novelties], axis=0)
    finding = "The query as a whole differs from the reference, by more than its own types differ"
    if np.mean(not_of_a_batch > max_novelty) > 0.5:
        warnings.warn(
            f"{finding}, and not as a batch does. So its cells are labelled 'unknown'. If you know that the reference "
            "has their types, set max_novelty=np.inf.",
            stacklevel=4,
        )
    elif np.mean(shifted > max_novelty) > 0.5:
        warnings.warn(
            f"{finding}. That was corrected as a batch effect. But a sorted query of a type that the reference lacks "
            "can look the same, so check the markers of the labels that it got.",
            stacklevel=4,
        )
    return np.maximum(apart, not_of_a_batch)
