"""The fitted model of `pp.reduce`, to and from `uns`. It names its features, so it outlives any subsetting."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...core.counts.summary import unlogged_means
from ...core.counts.values import Values
from ...core.reduce.axes import Projection
from ...core.reduce.local_axes import LocalAxes
from ...core.reduce.reduction import Model, Reduction
from ..containers import Modality
from ..resolver import Result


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
            "softness": model.softness,
            "region_centres": model.local.centres,
            "local_regions": model.local.regions,
            "local_loadings": model.local.projection.loadings,
            "local_offsets": model.local.projection.offsets,
            **units,
        },
        "signal_to_noise": reduction.signal_to_noise,
        "depth_correlation": reduction.depth_correlation,
        "dropped_axes": reduction.dropped,
    }


def unpack(reduction: Result) -> tuple[Model, pd.Index]:
    """The model and the names of its features, which replace its column numbers."""
    entry = reduction["model"]
    relative, names = entry["transform"] == "root", pd.Index(entry["features"])
    local = Projection(entry["local_loadings"], entry["local_offsets"], relative)
    model = Model(
        entry["transform"],
        np.arange(len(names)),
        entry["mean"],
        Projection(entry["loadings"], entry["offsets"], relative),
        LocalAxes(entry["region_centres"], entry["local_regions"], local),
        float(entry["softness"]),
    )
    return model, names
