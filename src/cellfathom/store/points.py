"""Each modality's points, paired by barcode."""

from __future__ import annotations

import numpy as np

from ..core.checks import enough_cells
from ..core.integrate.views import View
from .containers import Data, Modality, PerModality, modalities, per_modality
from .slots import embedding
from .tags import without_tags

REDUCED = "X_reduced"


def views(data: Data, use_rep: PerModality[str]) -> dict[str, tuple[Modality, View, str]]:
    """For each modality: itself, its points in the whole object's order, and their key.

    A row of zeros or of NaN is a cell that the modality did not measure.
    """
    keys, found = per_modality(use_rep, modalities(data), "use_rep"), {}
    for mod in without_tags(data):
        key = keys[mod.name] or REDUCED
        try:
            points = np.nan_to_num(embedding(mod.adata, key, partial=True))
        except (KeyError, ValueError) as error:
            raise type(error)(f"Modality {mod.name!r}: {error.args[0]}") from None
        view = View(
            mod.to_whole(points), mod.to_whole(points.any(axis=1)), mod.kind == "rna" and mod.known_kind is not None
        )
        enough_cells(int(view.measured.sum()), f"Modality {mod.name!r}")
        found[mod.name] = mod, view, key
    return found
