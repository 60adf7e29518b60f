"""What the plots of a contrast share: choosing markers, naming them, and the frame of groups by markers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .. import get, store
from ..core.markers.contrast import Statistics
from ..store.results.contrasts import MODES, is_marker, read_contrast, titles
from ._figure import panels, plain


def captions(markers: pd.DataFrame) -> list[str]:
    """The features of rows of `get.contrast`, each peak with its gene if that is known."""
    genes = markers.get("gene", [None] * len(markers))
    return [
        plain(name if pd.isna(gene) else f"{name} ({gene})")
        for name, gene in zip(markers["feature"], genes, strict=True)
    ]


def reference_of(entry: dict[str, Any], group: str) -> str:
    """In words, what a group was contrasted with."""
    reference, others = entry["params"]["reference"], [name for name in entry["groups"] if name != group]
    if reference in ("rest", "closest") and len(entry["labels"]) == 2 and others:
        return str(others[0])
    return {"rest": "the rest", "closest": "its closest rivals"}.get(reference, str(reference))


def _rows_of(entry: dict[str, Any]) -> str:
    params = entry["params"]
    if "within" not in entry:
        return params["groupby"]
    against = "" if params["reference"] in MODES else f" against {params['reference']}"
    return f"{params['within']}:\n{params['groupby']}{against}"


def marker_panels(
    data: store.Data,
    group: str | Sequence[str] | None,
    within: str | None,
    mod: str | None,
    n_features: int | None,
    key: str,
    ax: Axes | None,
) -> tuple[list[tuple[bool, Statistics]], list[Axes]]:
    """For each modality: whether it is scaled, its best markers' statistics by groups, and a labelled panel."""
    table_of = partial(get.contrast, data, group, within=within, mod=mod, key=key)
    n_rankings = len(table_of(n_features=1).filter(["within", "group"]).drop_duplicates())
    markers = table_of(n_features=n_features or int(np.clip(50 // n_rankings, 2, 15)))
    markers = markers[is_marker(markers)] if is_marker(markers).any() else markers
    chosen = {str(name): table.drop_duplicates("feature") for name, table in markers.groupby("mod", observed=True)}
    results = {name: read_contrast(data, store.modality(data, name), key, within) for name in chosen}
    longest = np.mean([max(map(len, captions(table))) for table in chosen.values()])
    height = 0.8 + 0.07 * longest + 0.2 * max(4, *(len(entry["groups"]) for entry, _ in results.values()))
    made, found = panels(len(chosen), ax, size=(3 + 0.2 * max(map(len, chosen.values())), height), columns=1), []
    for panel, (name, table) in zip(made, chosen.items(), strict=True):
        (entry, statistics), names = results[name], store.modality(data, name).adata.var_names
        best = pd.Series(statistics.t.max(axis=1)).groupby(np.asarray(names), sort=False).idxmax()
        rows, groups = best[list(table["feature"])].to_numpy(), titles(entry)
        found.append((entry["params"]["values"] == "scaled", Statistics(*(part[rows] for part in statistics))))
        panel.set_xticks(range(len(rows)), captions(table), rotation=90, size=8)
        panel.set_yticks(range(len(groups)), [plain(label) for label in groups], size=8)
        panel.set(xlim=(-0.7, len(rows) - 0.3), ylim=(len(groups) - 0.3, -0.7), ylabel=plain(_rows_of(entry)))
        panel.set_title(plain(name), loc="left", weight="bold")
    return found, made
