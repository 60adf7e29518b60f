"""The fitted model of `pp.reduce`, to and from `uns`. It names its features, so it outlives any subsetting."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...core.counts.summary import unlogged_means
from ...core.counts.values import Values
from ...core.linalg import row_norms
from ...core.reduce.axes import Projection
from ...core.reduce.reduction import Model, Reduction
from ..containers import Modality
from ..resolver import Result
from ..slots import Keys, embedding


def pack(reduction: Reduction, mod: Modality, values: Values) -> dict[str, Any]:
    """The entries that describe a reduction. For normalised values, that includes how they were normalised."""
    model, units = reduction.model, {}
    if values.found.scale in ("log", "linear"):
        units = {"unlogged_mean": unlogged_means(values)[model.features], "log_of_base": values.normaliser.log_of_base}
    return {
        "model": {
            "transform": model.transform,
            "features": np.array(mod.adata.var_names[model.features], dtype=object),
            "mean": model.mean,
            "loadings": model.projection.loadings,
            "offsets": model.projection.offsets,
            **units,
        },
        "n_local_axes": reduction.n_local,
        "signal_to_noise": reduction.signal_to_noise,
        "depth_correlation": reduction.depth_correlation,
        "dropped_axes": reduction.dropped,
    }


def unpack(reduction: Result) -> tuple[Model, pd.Index]:
    """The model and the names of its features, which replace its column numbers."""
    entry = reduction["model"]
    names = pd.Index(entry["features"])
    projection = Projection(entry["loadings"], entry["offsets"], entry["transform"] == "root")
    return Model(entry["transform"], np.arange(len(names)), entry["mean"], projection), names


def projected_scores(reduction: Result) -> np.ndarray:
    """The fitted cells as the model projects them, without batch correction.

    Format 1 stored `scores / sqrt(|scores|^2 + softness)`, followed by columns that only held within one region.
    """
    key = Keys.of(reduction.holder, reduction.key, "reduced").obsm
    if f"{key}_uncorrected" in reduction.holder.obsm:
        key = f"{key}_uncorrected"
    scores = embedding(reduction.holder, key)
    softness = reduction["model"].get("softness", np.nan)
    if np.isnan(softness):
        return scores
    lengths = np.sqrt(softness / np.maximum(1 - row_norms(scores.astype(np.float64)), 1e-6))
    return (scores[:, : len(reduction["model"]["offsets"])] * lengths[:, None]).astype(np.float32)
