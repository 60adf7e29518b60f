"""Tags: hashtags, guides and other features that label a cell rather than describe it."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from .building import layers_of, reassemble
from .containers import Data, Modality, modalities
from .kinds import feature_types, kind_of, modality_name

_TAG = re.compile(r"(?<![a-z])(hto|cmo|gdo|hash(tag|ing)?|multiplexing|crispr|guide|s?grna)s?(?![a-z])")
_CELL_RANGER_TAGS = {"antigen_capture", "custom"}  # whole names only: surface antigens and custom panels are biology
_MEASURED = re.compile(r"(?<![a-z])(gex|expression|mrna|atac|peaks?)(?![a-z])")
_HASHTAG = r"(?i)(?:.*[^a-z])?(?:hto|hash(?:tag)?|cmo)(?![a-z])"


class TagWarning(UserWarning):
    """Tags would be integrated as if they were biology."""


def holds_tags(name: str, var: pd.DataFrame) -> bool:
    """Whether a modality's name or its feature type says so. Genes and peaks never are, even in a CRISPR screen."""
    types = feature_types(var)
    texts = [text.lower() for text in (name, *([] if types is None else types.iloc[:1]))]
    if any(_MEASURED.search(text) for text in texts) or kind_of("", var) == "atac":
        return False
    return any(_TAG.search(text) or modality_name(text) in _CELL_RANGER_TAGS for text in texts)


def is_tag(mod: Modality) -> bool:
    """Whether a modality holds tags."""
    return holds_tags(mod.name, mod.adata.var)


def without_tags(data: Data) -> list[Modality]:
    """The modalities that are reduced and integrated. Tags count only if they are all there is."""
    mods = modalities(data)
    return [mod for mod in mods if not is_tag(mod)] or mods


def hashtags_among(var_names: pd.Index) -> np.ndarray:
    """Which antibodies are named as hashtags, such as `HTO_1` or `Hashtag3`."""
    return np.asarray(var_names.str.match(_HASHTAG), dtype=bool)


def split_hashtags(data: Data) -> Data:
    """Make a modality `hashtags` of those that were counted with the antibodies, as Cell Ranger often has them."""
    if not isinstance(data, MuData) or "hashtags" in data.mod:
        return data
    for mod in modalities(data):
        if mod.kind == "protein" and not is_tag(mod) and (found := hashtags_among(mod.adata.var_names)).any():
            parts = {mod.name: _columns(mod, ~found)} if not found.all() else {}
            others = {name: adata for name, adata in data.mod.items() if name != mod.name}
            return reassemble(data, others | parts | {"hashtags": _columns(mod, found)})
    return data


def set_aside(data: MuData, names: Collection[str]) -> MuData:
    """Only some modalities. Tags among the others are kept in `obsm["<name>_counts"]` and `uns["<name>_features"]`."""
    kept = reassemble(data, {name: adata for name, adata in data.mod.items() if name in names})
    rows = data.obs_names.get_indexer(kept.obs_names)
    for mod in modalities(data):
        if mod.name not in names and is_tag(mod):
            counts = mod.matrix(None).take().to_csr(mod.adata.n_vars)
            own = mod.to_whole(np.arange(len(mod.rows)), fill=-1)[rows]
            kept.obsm[f"{mod.name}_counts"] = counts[own].multiply((own >= 0)[:, None]).tocsr()
            kept.uns[f"{mod.name}_features"] = np.array(mod.adata.var_names, dtype=object)
    return kept


def _columns(mod: Modality, wanted: np.ndarray) -> AnnData:
    """Some features of a small modality, in memory."""
    adata, columns = mod.adata, np.flatnonzero(wanted)
    held = [*layers_of(adata), *([] if adata.X is None else [None])]
    layers = {name: mod.matrix(name).take(columns=columns).to_csr(len(columns)) for name in held}
    counts = layers.pop(None, None)
    return AnnData(counts, adata.obs.copy(), adata.var[wanted].copy(), uns=dict(adata.uns), layers=layers)
