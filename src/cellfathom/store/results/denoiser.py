"""The fitted denoiser, to and from its slots: what concerns a cell is in `obsm`, and the rest in `uns`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from ...core.counts.values import Values
from ...core.denoise.denoiser import Denoiser, Fitted, Geometry
from ...core.denoise.trend import Prior
from ...core.graph.walk import Walk
from ...core.linalg import indicator
from ..containers import Data, Modality
from ..slots import graph, stored

KEY = "denoise"


def joint_walk(data: Data, neighbors_key: str) -> Walk:
    """The walk to average over. Its weights are flattened, since more neighbours mean less noise."""
    return Walk.on(graph(data, neighbors_key)[0].sqrt())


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


def pack(fitted: Fitted) -> tuple[np.ndarray, dict[str, Any]]:
    """One modality's array for `obsm` and its entries for `uns`."""
    prior = {} if fitted.prior is None else {"prior": fitted.prior._asdict()}
    return np.column_stack([fitted.exposures, fitted.loudness, fitted.axes]), {
        "unit": fitted.unit,
        "overdispersion": fitted.overdispersion,
        "keep": fitted.keep,
        **prior,
    }


def read_denoiser(data: Data, mod: Modality) -> tuple[Denoiser, Values]:
    """One modality's denoiser, and the matrix that it was fitted to."""
    entry = stored(data, KEY, "tl.denoise")
    if mod.name not in entry["modalities"]:
        raise KeyError(f"Modality {mod.name!r} has no denoiser. Run cf.tl.denoise with mod={mod.name!r}.")
    own = entry["modalities"][mod.name]
    values = mod.values(own.get("layer"))
    if values.found.scale != own["values"]:
        raise ValueError(
            f"The denoiser of {mod.name!r} is stale: it was fitted to {own['values']} values, and they are now "
            f"{values.found.scale}. Run cf.tl.denoise again, with the `layer` that holds the counts."
        )
    patches, cells = np.ravel(data.obsm[f"{KEY}_patches"]).astype(int), np.asarray(data.obsm[f"{KEY}_{mod.name}_cells"])
    walk = joint_walk(data, entry["params"]["neighbors_key"])
    geometry = Geometry(walk, np.asarray(data.obsm[f"{KEY}_basis"]), indicator(patches, patches.max() + 1))
    prior = Prior(**own["prior"]) if "prior" in own else None
    return Denoiser(
        geometry,
        Fitted(cells[:, 0].copy(), own["unit"], own["overdispersion"], prior, cells[:, 2:], own["keep"], cells[:, 1]),
    ), values
