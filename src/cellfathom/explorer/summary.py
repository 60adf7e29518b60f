"""The run in a few lines: the data, what the defaults chose, and the versions."""

from __future__ import annotations

import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import pandas as pd

from .. import __version__, store

_TITLES = {"rna": "RNA", "atac": "ATAC", "prot": "Protein", "adt": "ADT", "gex": "GEX"}
_FEATURES = {"rna": "genes", "atac": "peaks", "protein": "proteins", None: "features"}
_LIBRARIES = ("anndata", "mudata", "numpy", "scipy")


def qc_table(data: store.Data, name: str) -> pd.DataFrame:
    """One of quality control's tables, or an empty one. Other tools also write to `uns["qc"]`."""
    entry = data.uns.get("qc")
    table = entry.get(name) if isinstance(entry, Mapping) else None
    return table if isinstance(table, pd.DataFrame) and "reason" in table else pd.DataFrame(columns=["group", "reason"])


def title(mod: store.Modality) -> str:
    """A modality's name as a heading."""
    return _TITLES.get(mod.name, mod.name)


def weight_columns(data: store.Data) -> dict[str, str]:
    """For each modality of the default integration, the column of `obs` with its weights."""
    entry = store.entries_by(data, "tl.integrate").get("integrated")
    return {} if entry is None else entry["modalities"]["column"].to_dict()


def sections(data: store.Data, mods: Sequence[store.Modality]) -> list[dict[str, Any]]:
    """The viewer's `Section`s, without empty ones."""
    versions = {"cellfathom": __version__, "Python": platform.python_version()}
    found = {
        "Data": {
            title(mod): f"{mod.adata.n_vars:,} {_FEATURES[mod.known_kind]} in {len(mod.rows):,} cells" for mod in mods
        },
        "Cells removed": _removed(data),
        "What the analysis used": _choices(data, mods),
        "Versions that made this page": versions | {name: version(name) for name in _LIBRARIES},
    }
    return [{"title": name, "rows": [list(row) for row in rows.items()]} for name, rows in found.items() if rows]


def _removed(data: store.Data) -> dict[str, str]:
    reasons = qc_table(data, "removed")["reason"]
    return {str(reason): f"{n:,}" for reason, n in reasons.value_counts().items() if n}


def _choices(data: store.Data, mods: Sequence[store.Modality]) -> dict[str, str]:
    rows = {}
    integration = store.entries_by(data, "tl.integrate").get("integrated")
    times = {} if integration is None else integration["modalities"]["time"]
    for mod in mods:
        parts = []
        if (reduced := store.entries_by(mod.adata, "pp.reduce").get("reduced")) and "X_reduced" in mod.adata.obsm:
            parts.append(f"{mod.adata.obsm['X_reduced'].shape[1]} axes")
            if "batch_key" in reduced["params"]:
                rows["Corrected for"] = str(reduced["params"]["batch_key"])
        if mod.name in times:
            parts.append(f"diffusion time {times[mod.name]:g}")
        if parts:
            rows[title(mod)] = ", ".join(parts)
    if integration is not None:
        rows["Neighbours of a cell"] = str(integration["params"]["n_neighbors"] - 1)
    if clusters := store.entries_by(data, "tl.cluster").get("integrated_cluster"):
        params = clusters["params"]
        rows["Clustering"] = (
            f"Leiden, resolution {params['resolution']:g}" if params["method"] == "leiden" else "spectral"
        )
    if hierarchy := store.entries_by(data, "tl.humap").get("humap"):
        rows["Levels of the map"] = " / ".join(f"{size:,}" for size in hierarchy["sizes"][::-1])
    return rows
