from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from .. import store
from ..core import checks
from ..core.graph.neighbors import check_metric, nearest_by_metric
from ..core.graph.walk import connectivities
from ..core.integrate import published
from ..core.integrate.fusion import Joint
from ..core.integrate.views import N_NEIGHBOURS
from ..core.integrate.weights import weigh
from ..core.parallel import repeatable
from ..core.seeds import Seed
from ..steps.integrating import in_fusion_order, integrate_views


@repeatable
def integrate(
    data: store.Data,
    *,
    use_rep: store.PerModality[str] = None,
    weights: Mapping[str, float | str | np.ndarray | pd.Series] | None = None,
    method: Literal["weighted", "product", "alternating"] = "weighted",
    n_neighbors: int = N_NEIGHBOURS,
    metric: str = "euclidean",
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Fuse the modalities into one neighbour graph, by integrated diffusion.

    Cells are paired by barcode. One that lacks a modality, or is empty in it, is placed by the others.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `pp.reduce`.
    use_rep
        Your own embedding in each modality's `obsm`, or a mapping from modality to one. By default `"X_reduced"`.
    weights
        Overrides the weights. For every modality: a number, or one for each cell as an array, a Series or the name of
        a column of `obs`. Only their ratios within a cell matter.
    method
        `"weighted"` is cellfathom's own. `"product"` is the published operator, whose result depends on the order of
        the modalities and keeps only what they share. `"alternating"` is the paper's baseline.
    n_neighbors
        Neighbours of each cell, not counting itself.
    metric
        The distance by which they are found in the joint space: `"cosine"`, `"correlation"` or any other of
        pynndescent's, which then searches. Its first call compiles for about a minute.
    key_added
        Write to `obsm[key_added]`, `uns[key_added]` and `obs["<key_added>_<mod>_weight"]`, and name the graphs so.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `obsm["X_integrated"]`, `obsp["integrated_distances"]`, `obsp["integrated_connectivities"]`,
    `obs["<mod>_weight"]`, `obs["integrated_uncertainty"]` (the posterior deviation of each cell's position) and
    `uns["integrated"]`, whose table `modalities` holds what the data chose. scanpy takes the graph as
    `neighbors_key="integrated"`. The published methods give no uncertainty, and add each factor as
    `obsp["integrated_<mod>_walk"]`.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(500)
    >>> cf.pp.reduce(mdata)
    >>> cf.tl.integrate(mdata)
    >>> mdata.obs[["rna_weight", "atac_weight"]].median().round(1).tolist()
    [0.5, 0.5]
    """
    data = data.copy() if copy else data
    checks.one_of("method", method, ("weighted", "product", "alternating"))
    checks.whole("n_neighbors", n_neighbors, 2)
    check_metric(metric)
    keys, provenance = store.Keys.claim(data, key_added, "integrated", "tl.integrate"), store.Provenance(data)
    found = store.views(provenance, use_rep)
    checks.graph_fits_in_memory(len(data.obs_names))
    names = (
        list(found)
        if method != "weighted"
        else [mod.name for mod in in_fusion_order([mod for mod, _, _ in found.values()])]
    )
    views, generator = [found[name][1] for name in names], provenance.generator(rng)
    measured = np.column_stack([view.measured for view in views])
    if empty := np.count_nonzero(~measured.any(axis=1)):
        raise ValueError(
            f"{empty:,} cells have no counts in any modality, so nothing can place them (the first is "
            f"{data.obs_names[measured.any(axis=1).argmin()]!r}). Remove them, as with sc.pp.filter_cells."
        )
    _require_overlap(measured, names)

    table = pd.DataFrame({"use_rep": [found[name][2] for name in names], "n_cells": measured.sum(axis=0)}, index=names)
    factors = {}
    curves = {}
    given = None if weights is None else _given(provenance, weights, names)
    if method == "weighted":
        verdict, joint = integrate_views(views, given, n_neighbors, generator, metric=metric)
        table["time"], table["structure"], table["confirmed"] = verdict[:3]
        curves = {"entropy": dict(zip(names, verdict.entropies, strict=True))}
        if given is None and verdict.unpaired().any():
            warnings.warn(
                f"{list(table.index[verdict.unpaired()])} holds structure that no other modality shares, so it gets "
                "almost no weight. Usually the barcodes are mispaired. If they are right, set `weights`.",
                stacklevel=3,
            )
    elif weights is not None:
        raise ValueError(f"method={method!r} takes no `weights`: its exponents play that part.")
    else:
        table["time"], table["structure"], table["confirmed"] = weigh([view.normalised() for view in views], generator)[
            :3
        ]
        operator = published.product(views, generator, alternating=method == "alternating")
        table["time"], table["exponent"] = operator.times, operator.exponents
        points, shares = operator.coordinates(views, generator), measured * operator.exponents
        joint = Joint(
            points,
            nearest_by_metric(points, n_neighbors, metric, generator),
            shares / shares.sum(axis=1, keepdims=True),
        )
        factors = {f"{name}_walk": walk.steps for name, walk in zip(names, operator.walks, strict=True)}
    table["n_axes"] = [view.points.shape[1] for view in views]
    table["column"] = [f"{name}_weight" if keys.is_default else keys.part(f"{name}_weight") for name in names]
    table["mean_weight"] = joint.weights.mean(axis=0)

    distances = joint.neighbours.to_csr()
    graphs = {"distances": distances, "connectivities": connectivities(distances), **factors}
    k = joint.neighbours.indices.shape[1]
    params = {"n_neighbors": k + 1, "method": "umap", "metric": metric, "use_rep": keys.obsm, "fusion": method}
    params |= {} if given is None else {"weights": "given"}
    pointers = {f"{slot}_key": keys.part(slot) for slot in ("distances", "connectivities")}
    data.obsm[keys.obsm] = joint.points
    for slot, graph in graphs.items():
        data.obsp[keys.part(slot)] = sparse.csr_matrix(graph)
    if store.maker(data, keys.uns):  # the weight of a modality that is no longer there
        gone = np.setdiff1d(data.uns[keys.uns]["modalities"]["column"], table["column"])
        data.obs = data.obs.drop(columns=[*gone, keys.part("uncertainty")], errors="ignore")
    columns = dict(zip(table["column"], joint.weights.T, strict=True))
    if joint.uncertainty is not None:
        columns[keys.part("uncertainty")] = joint.uncertainty
    for column, values in columns.items():
        store.write_obs(data, column, values.astype(np.float32))
    data.uns[keys.uns] = provenance.record(
        "tl.integrate", params, obs=columns, obsm=[keys.obsm], modalities=table.loc[list(found)], **pointers, **curves
    )
    return data if copy else None


def _require_overlap(measured: np.ndarray, names: list[str]) -> None:
    """Modalities without cells in common, even through a third, cannot be put in one space."""
    linked = np.linalg.matrix_power(measured.T @ measured, len(names))[0]
    if not linked.all():
        raise ValueError(
            f"{names[0]!r} and {names[linked.argmin()]!r} have no barcode in common. cellfathom needs modalities "
            "measured in the same cells, and pairs them by name: check for prefixes and suffixes such as '-1'."
        )


def _given(provenance: store.Provenance, weights: Mapping[str, Any], names: list[str]) -> np.ndarray:
    data = provenance.data
    if not isinstance(weights, Mapping) or not set(names) <= set(weights) <= {
        mod.name for mod in store.modalities(data)
    }:
        raise ValueError(f"`weights` must be a mapping with an entry for each of {names}.")
    table = np.empty((len(data.obs_names), len(names)))
    for m, name in enumerate(names):
        value = (
            store.required_column(data, weights[name], "weights") if isinstance(weights[name], str) else weights[name]
        )
        provenance.column(weights[name], "context")
        if isinstance(weights[name], pd.Series):
            value = store.aligned(data, value, "weights")
        if np.shape(value) not in ((), (len(table),)):
            raise ValueError(f"The weight of {name!r} must be one number, or one for each of the {len(table):,} cells.")
        table[:, m] = pd.Series(value).to_numpy(dtype=float, na_value=np.nan)
    if not (np.isfinite(table).all() and (table >= 0).all() and table.any(axis=1).all()):
        raise ValueError("`weights` must be finite and not negative, and above 0 in some modality for every cell.")
    return table
