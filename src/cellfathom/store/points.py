"""The cells' points: each modality's, paired by barcode, and those of a map that is to be drawn."""

from __future__ import annotations

import numpy as np

from ..core.checks import enough_cells
from ..core.integrate.views import View
from .containers import Data, Modality, PerModality, modalities, per_modality
from .defaults import Defaults
from .provenance import Provenance
from .resolver import find, owner
from .results.reduction import unpack
from .slots import Keys, embedding, obsm_name
from .tags import without_tags

REDUCED = "X_reduced"


def view_of(mod: Modality, points: np.ndarray, *, directional: bool) -> View:
    """A modality's points in the whole object's order. A row of zeros is a cell that it did not measure."""
    return View(mod.to_whole(points), mod.to_whole(points.any(axis=1)), mod.known_kind == "rna", directional)


def representations(data: Data, use_rep: PerModality[str]) -> list[tuple[Modality, str]]:
    """The modalities that take part in a graph, each with the key of its points: by default, its reduction's.

    Tags take no part, nor does a modality that `pp.reduce` left out.
    """
    keys, defaults, chosen = per_modality(use_rep, modalities(data), "use_rep"), Defaults(data), []
    for mod in without_tags(data):
        key = keys[mod.name] or REDUCED
        reduction = find(data, key.removeprefix("X_"), "pp.reduce", mod=mod)
        if keys[mod.name] is None and key not in mod.adata.obsm and (reduction := defaults.reduction(mod)):
            key = Keys.of(data, reduction.key, "reduced").obsm
        if not (reduction and "left_out" in reduction):
            chosen.append((mod, key))
    return chosen


def view(provenance: Provenance, mod: Modality, key: str) -> View:
    """One modality's view of the cells, from an entry of its `obsm`. A row of NaN is unmeasured too."""
    try:
        points = np.nan_to_num(provenance.embedding(key, mod=mod, partial=True))
    except (KeyError, ValueError) as error:
        raise type(error)(f"Modality {mod.name!r}: {error.args[0]}") from None
    enough_cells(int(points.any(axis=1).sum()), f"Modality {mod.name!r}")
    reduction = owner(provenance.data, "obsm", obsm_name(mod.adata, key) or key, mod)
    is_ours = reduction is not None and reduction.made_by == "pp.reduce"
    return view_of(mod, points, directional=unpack(reduction)[0].directional if reduction and is_ours else True)


def views(provenance: Provenance, use_rep: PerModality[str]) -> dict[str, tuple[Modality, View, str]]:
    """For each of the `representations`: its modality, its view and its key."""
    return {mod.name: (mod, view(provenance, mod, key), key) for mod, key in representations(provenance.data, use_rep)}


def basis(data: Data, key: str, argument: str = "basis") -> np.ndarray:
    """An embedding to draw, in which rows may be NaN. If it is part of a stale result, a warning says so."""
    name = obsm_name(data, key)
    if name is not None and (result := owner(data, "obsm", name)):
        result.drawable()
    return embedding(data, key, argument, partial=True)
