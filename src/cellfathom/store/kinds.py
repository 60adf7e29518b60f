"""Which assay a modality is, from its feature types, its features' names or its own name."""

from __future__ import annotations

import re

import pandas as pd

from ..core.chromatin.genome import PEAK_NAME
from ..core.counts.survey import Kind

FEATURE_TYPES = {"gene expression": "rna", "gex": "rna", "peaks": "atac", "antibody capture": "prot", "adt": "prot"}
"""The modality name for each feature type in lower case. Other types are named after themselves."""

_WORDS: dict[Kind, set[str]] = {
    "rna": {"rna", "gex", "gene", "genes", "expression", "mrna", "scrna", "snrna"},
    "atac": {"atac", "peak", "peaks", "scatac", "snatac", "chromatin", "accessibility", "tiles", "bins"},
    "protein": {"prot", "protein", "proteins", "adt", "antibody", "antibodies", "ab", "cite", "antigen", "antigens"},
}


def feature_types(var: pd.DataFrame) -> pd.Series | None:
    """The column that says which assay each feature is from, if there is one."""
    return var["feature_types"].astype(str) if "feature_types" in var else None


def modality_name(feature_type: str) -> str:
    """The scverse name for a feature type."""
    return FEATURE_TYPES.get(feature_type.lower()) or re.sub(r"\W+", "_", feature_type.lower()).strip("_")


def kind_of(name: str, var: pd.DataFrame) -> Kind | None:
    """The assay, or None if nothing tells."""
    some = var.index[:: max(len(var) // 200, 1)]
    if sum(bool(PEAK_NAME.match(str(feature))) for feature in some) > 0.9 * len(some):
        return "atac"
    types = feature_types(var)
    for text in ([] if types is None else [types.iloc[0]]) + [name]:
        words = set(re.split(r"[^a-z]+", text.lower()))
        for kind, known in _WORDS.items():
            if words & known:
                return kind
    return None
