"""The fitted denoiser, to and from its slots: what concerns a cell is in `obsm`, and the rest in `uns`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from mudata import MuData
from scipy import sparse

from ...core.counts.values import Values
from ...core.denoise.denoiser import Denoiser, Fitted, Geometry
from ...core.denoise.trend import Prior
from ...core.graph.walk import Walk
from ...core.linalg import indicator
from .. import batches
from ..containers import Data, Modality
from ..defaults import Defaults
from ..features import unmeasured
from ..resolver import Result, find, required
from ..slots import graph
from ..sources import Source, as_table

KEY = "denoise"


def joint_walk(graph: sparse.csr_array) -> Walk:
    """The walk to average over. Its weights are flattened, since more neighbours mean less noise."""
    return Walk.on(graph.sqrt())


def counts_of(mod: Modality, values: Values, features: np.ndarray) -> sparse.csc_array:
    """Some distinct features on a linear scale, with a row for every cell of the whole object."""
    block = values.matrix.take(None, features)
    if not values.found.is_linear:
        block = block._replace(data=values.normaliser.linear(block, values.factors))
    columns = block.to_csr(len(features)).tocsc()
    return sparse.csc_array(
        (columns.data, mod.rows.astype(columns.indices.dtype)[columns.indices], columns.indptr),
        (mod.n_cells, len(features)),
    )


def denoised_rates(data: Data, denoiser: Denoiser, mod: Modality, values: Values, features: np.ndarray) -> np.ndarray:
    """Some distinct features' estimates in every cell of the whole object. NaN where a batch lacks an antibody."""
    rates = denoiser.rates(counts_of(mod, values, features))
    cells, places = np.nonzero(unmeasured(Defaults(data), mod, values, features))
    rates[mod.rows[cells], places] = np.nan
    return rates


def pack(fitted: Fitted) -> tuple[np.ndarray, dict[str, Any]]:
    """One modality's array for `obsm` and its entries for `uns`."""
    prior = {} if fitted.prior is None else {"prior": fitted.prior._asdict()}
    return np.column_stack([fitted.exposures, fitted.loudness, fitted.axes]), {
        "unit": fitted.unit,
        "overdispersion": fitted.overdispersion,
        "keep": fitted.keep,
        **prior,
    }


def denoisers(data: Data) -> dict[str, Result]:
    """Each modality's denoiser, stale or not. Each has a record of its own, as they can be fitted apart."""
    whole = find(data, KEY, "tl.denoise")
    if whole is None:
        return {}
    return {name: Result(data, KEY, _own_record(whole, name)) for name in whole["modalities"]}


def _own_record(whole: Result, name: str) -> Mapping[str, Any]:
    """In format 1, all modalities shared one record and one geometry."""
    entry = whole["modalities"][name]
    if "format_version" in entry:
        return entry
    place = name if isinstance(whole.data, MuData) else ""
    layer = Source("input", "layer", place, entry.get("layer", ""), json.dumps({"scale": entry["values"]}))
    shared = {part: value for part, value in whole.items() if part != "modalities"}
    return {**shared, **entry, "geometry": KEY, "provenance": as_table([*whole.sources, layer])}


def read_denoiser(data: Data, mod: Modality) -> tuple[Denoiser, Values]:
    """One modality's denoiser, and the matrix that it was fitted to."""
    required(data, KEY, "tl.denoise")
    own = denoisers(data).get(mod.name)
    if own is None:
        raise KeyError(f"Modality {mod.name!r} has no denoiser. Run cf.tl.denoise with mod={mod.name!r}.")
    values = own.fresh().read_again(mod)
    patches = np.ravel(data.obsm[f"{own['geometry']}_patches"]).astype(int)
    cells = np.asarray(data.obsm[f"{KEY}_{mod.name}_cells"])
    walk = joint_walk(graph(data, own.params["neighbors_key"])[0])
    basis = np.asarray(data.obsm[f"{own['geometry']}_basis"])
    cell_batches = batches.inherited(data, own.params.get("batch_key"))
    geometry = Geometry(walk, basis, indicator(patches, patches.max() + 1), cell_batches)
    prior = Prior(**own["prior"]) if "prior" in own else None
    return Denoiser(
        geometry,
        Fitted(cells[:, 0].copy(), own["unit"], own["overdispersion"], prior, cells[:, 2:], own["keep"], cells[:, 1]),
    ), values
