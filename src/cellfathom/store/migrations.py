"""Reading results of earlier formats. A migration makes a new entry, and changes nothing that is stored.

Format 1 had no provenance. Its parameters name the inputs, and all its results share one `id`, so computing any of
them again makes those that were made from it stale.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..core.grid_maps.grid import Grid
from ..core.grid_maps.surface import project
from . import fingerprints
from .annotations import column, labels
from .containers import Data, Modality, modalities
from .slots import FORMAT_VERSION, Keys, embedding, entries_by, maker, obsm_name
from .sources import Source, as_table

_ID = "format 1"
_DEFAULT_KEYS = {
    "pp.reduce": "reduced",
    "tl.local_low_rank": "low_rank",
    "tl.integrate": "integrated",
    "tl.potential": "potential",
    "tl.humap": "humap",
    "tl.map_query": "map_query",
    "tl.correspondence": "correspondence",
    "tl.contiguity": "contiguity",
    "tl.som": "som",
    "tl.elastic_map": "elastic",
    "tl.elastic_project": "elastic",
    "tl.topic_forest": "forest",
}
_COLUMNS = {
    "tl.local_low_rank": ["{}_rank"],
    "tl.cluster": ["{}"],
    "tl.humap": ["{}_level"],
    "tl.drill_down": ["{}_cluster"],
    "tl.representatives": ["{}", "{}_count", "{}_number"],
    "tl.som": ["{}_node"],
    "tl.elastic_map": ["{}_residual"],
    "tl.elastic_project": ["{}_residual"],
    "tl.quasi_zoom": ["{}_cluster", "{}_residual"],
    "tl.topic_forest": ["{}_depth", "{}_tree"],
}


class _Old(NamedTuple):
    """An entry of format 1, and where it is."""

    data: Data
    mod: Modality | None
    key: str
    entry: Mapping[str, Any]

    @property
    def params(self) -> Mapping[str, Any]:
        return self.entry["params"]

    @property
    def holder(self) -> Data:
        return self.data if self.mod is None else self.mod.adata

    @property
    def has_its_cells(self) -> bool:
        return self.entry["n_obs"] == len(self.holder.obs_names)

    def arrays(self) -> list[str]:
        """The entries of `obsm` that it wrote."""
        made_by = self.entry["made_by"]
        if made_by in ("tl.drill_down", "tl.quasi_zoom"):
            return [self.key, f"{self.key}_integrated"]
        if made_by not in _DEFAULT_KEYS:
            return []
        name = f"X_{self.key}" if self.key == _DEFAULT_KEYS[made_by] else self.key
        return [name, *(f"{name}_{level}" for level in range(1, len(self.entry.get("sizes", ()))))]

    def columns(self) -> list[str]:
        """The columns of `obs` that it wrote."""
        made_by, present = self.entry["made_by"], [str(name) for name in self.holder.obs.columns]
        if made_by == "tl.integrate":
            return list(self.entry["modalities"]["column"])
        if made_by == "pp.qc":
            measures = [f"qc_{mod.name}_{what}" for mod in modalities(self.data) for what in ("counts", "features")]
            return [*measures, "qc_pct_mito", "qc_doublet_score"]
        if made_by == "tl.map_query":
            stems = [name.removesuffix("_predicted") for name in present if name.endswith("_predicted")]
            pairs = [(f"{stem}_predicted", f"{stem}_confidence") for stem in stems if f"{stem}_confidence" in present]
            return ["novelty" if self.key == "map_query" else f"{self.key}_novelty", *chain.from_iterable(pairs)]
        return [pattern.format(self.key) for pattern in _COLUMNS.get(made_by, [])]


def upgraded(data: Data, mod: Modality | None, key: str, entry: Mapping[str, Any]) -> Mapping[str, Any]:
    """An entry of `uns` in today's format."""
    if entry["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{key!r} was stored by a newer cellfathom, in format {entry['format_version']}. Upgrade.")
    if entry["format_version"] == FORMAT_VERSION:
        return entry
    old = _Old(data, mod, key, entry)
    sources = [
        *_inputs(old),
        *(Source("output", "obsm", "", name) for name in old.arrays()),
        *(Source("output", "obs", "", name) for name in old.columns()),
    ]
    return {**entry, "format_version": FORMAT_VERSION, "id": _ID, "provenance": as_table(sources)}


def _inputs(old: _Old) -> Iterator[Source]:
    made_by, params = old.entry["made_by"], old.params
    if made_by in ("pp.reduce", "tl.contrast"):
        yield Source("input", "layer", "", params.get("layer", ""), json.dumps({"scale": params["values"]}))
    for name in ("batch_key", "sample_key", "condition_key", "time_key", "groupby"):
        if name in params:
            yield Source("context", "obs", "", params[name])
    for name in ("neighbors_key", "som_key"):
        if name in params:
            yield Source("input", "result", "", params[name], _ID)

    if made_by == "tl.integrate":
        for mod in modalities(old.data):
            if mod.name in old.entry["modalities"].index:
                yield from _embedding(old, mod, old.entry["modalities"].loc[mod.name, "use_rep"])
    elif made_by == "tl.potential" and not {"use_rep", "neighbors_key"} & set(params):
        yield Source("input", "result", "", "integrated", _ID)
    elif "use_rep" in params or "basis" in params:
        yield from _embedding(old, old.mod, params.get("use_rep") or params["basis"])
    elif made_by == "tl.drill_down":
        role = "input" if "level" in params else "context"
        yield Source(role, "result", "", params.get("humap_key", "humap"), _ID)  # type: ignore[arg-type]

    if "memberships" in old.entry:
        groups = dict(zip(old.entry["labels"], old.entry["memberships"].tolist(), strict=True))
        within = params["groupby"] if "copied_from" in params else None
        yield _groups(old, params.get("copied_from", params["groupby"]), groups, within)
    elif made_by == "tl.shapley":
        yield _groups(old, params["groupby"], _shapley_groups(old), None)


def _groups(old: _Old, name: str, groups: dict[str, int], within: str | None) -> Source:
    barcodes = None if old.has_its_cells else 0  # unknown, or known to be others
    return Source("input", "groups", "", name, json.dumps({"barcodes": barcodes, "within": within, "groups": groups}))


def _shapley_groups(old: _Old) -> dict[str, int]:
    """Format 1 kept the groups' hashes without their names. An explained cell tells which one is its group's."""
    cells = old.entry["cells"].drop_duplicates("group")
    unnamed = old.entry["fingerprint"].tolist()
    named = dict.fromkeys(cells["group"], 0)
    if column(old.data, old.params["groupby"]) is not None:
        grouping = labels(old.data, old.params["groupby"])
        memberships = fingerprints.memberships(old.data.obs_names, grouping)
        rows = old.data.obs_names.get_indexer(cells["barcode"]) if old.data.obs_names.is_unique else np.array([-1])
        present = grouping[rows] if rows.min() >= 0 else cells["group"]
        named = {name: int(memberships.get(now, 0)) for name, now in zip(cells["group"], present, strict=True)}
    return named | {f"\0{number}": number for number in unnamed if number not in named.values()}


def _embedding(old: _Old, mod: Modality | None, key: str) -> Iterator[Source]:
    """The result that wrote an embedding and, if format 1 could tell that the embedding has changed, that fact."""
    holder = old.data if mod is None else mod.adata
    place = "" if mod is None or holder is old.holder else mod.name
    name = obsm_name(holder, key)
    if name is None:
        return
    for other, entry in entries_by(holder).items():
        if other != old.key and name in _Old(old.data, mod, other, entry).arrays():
            yield Source("input", "result", place, other, _ID)
    is_intact = _SIGNS.get(maker(old.holder, old.key) or "")
    if is_intact and not is_intact(old, embedding(holder, name, partial=True)):
        nothing = np.zeros(len(holder.obs_names), dtype=np.uint64)
        yield Source("input", "obsm", place, name, fingerprints.of_cells(holder.obs_names, nothing))


def _has_its_representatives(old: _Old, layout: np.ndarray) -> bool:
    counts, numbers = (column(old.data, f"{old.key}_{part}") for part in ("count", "number"))
    if not old.has_its_cells or counts is None or numbers is None:
        return True
    rows = np.flatnonzero(counts)
    return np.array_equal(layout[rows[np.argsort(numbers.to_numpy()[rows])], :2], old.entry["positions"])


def _has_its_signature(old: _Old, layout: np.ndarray) -> bool:
    if not old.has_its_cells:
        return True
    plane = layout[:, :2].astype(np.float64)
    signature = np.nanquantile(np.column_stack([plane, plane.sum(axis=1)]), np.linspace(0, 1, 9), axis=0)
    return np.array_equal(signature, old.entry["signature"])


def _lies_on_its_sheet(old: _Old, points: np.ndarray) -> bool:
    name = Keys.of(old.data, old.key, "elastic").obsm
    if name not in old.data.obsm:
        return True
    layout, nodes = np.asarray(old.data.obsm[name]), np.asarray(old.entry["nodes"])
    some = np.flatnonzero(np.isfinite(layout[:, 0]))[:50]
    if not len(some):
        return True
    if points.shape[1] != nodes.shape[1] or not np.isfinite(points[some]).all():
        return False
    again = project(points[some], nodes, Grid(*map(int, old.params["shape"]))).positions
    return bool(np.median(np.abs(again - layout[some])) <= 0.01)


_SIGNS: dict[str, Callable[[_Old, np.ndarray], bool]] = {
    "tl.representatives": _has_its_representatives,
    "tl.directions": _has_its_signature,
    **dict.fromkeys(("tl.elastic_map", "tl.elastic_project", "tl.quasi_zoom"), _lies_on_its_sheet),
}
