"""The HUMAP hierarchy, to and from its slots. It is kept in the cells' own rows, so it survives reordering."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...core import checks
from ...core.humap.landmarks import Level
from ..annotations import write_obs
from ..containers import Data
from ..defaults import Defaults
from ..provenance import Provenance
from ..resolver import Result, required
from ..slots import Keys


def write_hierarchy(
    provenance: Provenance, keys: Keys, levels: Sequence[Level], layouts: Sequence[np.ndarray], params: dict[str, Any]
) -> None:
    """Replace the hierarchy under `keys`.

    `obsm["<key>_landmarks"]` holds each cell's landmark on every level, by the row that the landmark had when this was
    written. Column 0 is the cell's own such number, which translates them to today's rows.
    """
    data, n = provenance.data, len(levels[0].cells)
    for old in range(len(levels), len(data.uns.get(keys.uns, {}).get("sizes", ()))):
        data.obsm.pop(f"{keys.obsm}_{old}", None)
        data.obsp.pop(keys.part(f"connectivities_{old}"), None)
    data.obsm[keys.obsm] = layouts[0]
    highest, positions, ancestors = np.zeros(n, dtype=np.int8), levels[0].cells, [levels[0].cells]
    for number, (level, layout) in enumerate(zip(levels[1:], layouts[1:], strict=True), start=1):
        highest[level.cells], positions = number, level.parents[positions]
        ancestors.append(level.cells[positions])
        data.obsm[f"{keys.obsm}_{number}"] = scattered(layout, level.cells, n)
        edges = level.graph.tocoo()
        ends = level.cells[edges.row], level.cells[edges.col]
        data.obsp[keys.part(f"connectivities_{number}")] = sparse.csr_matrix((edges.data, ends), shape=(n, n))
    data.obsm[keys.part("landmarks")] = np.column_stack(ancestors).astype(float)  # mudata 0.3 cannot update integers
    write_obs(data, keys.part("level"), highest)
    data.uns[keys.uns] = provenance.record(
        "tl.humap",
        params,
        obs=[keys.part("level")],
        obsm=[keys.obsm, *(f"{keys.obsm}_{number}" for number in range(1, len(levels)))],
        sizes=np.array([len(level.cells) for level in levels]),
    )


def scattered(layout: np.ndarray, cells: np.ndarray, n_cells: int) -> np.ndarray:
    """A layout of some cells as a row for every cell, with NaN for the others."""
    full = np.full((n_cells, layout.shape[1]), np.nan, dtype=np.float32)
    full[cells] = layout
    return full


@dataclass(frozen=True)
class Hierarchy:
    """A stored hierarchy."""

    data: Data
    keys: Keys
    entry: Result

    @classmethod
    def of(cls, data: Data, key: str | None) -> Hierarchy:
        """Find it. Level 0's positions hold for any subset of the cells; the levels above are checked when used."""
        usual = Defaults(data).humap() if key is None else None
        result = usual or required(data, Keys.of(data, key, "humap").uns, "tl.humap")
        return cls(data, Keys.of(data, result.key, "humap"), result)

    @property
    def top(self) -> int:
        """The highest level."""
        return len(self.entry["sizes"]) - 1

    def resolve(self, level: int | None) -> int:
        """A checked level. None is the top."""
        checks.whole("level", level, 0, self.top)
        return self.top if level is None else int(level)

    def landmark_rows(self, level: int) -> np.ndarray:
        """For each cell, the row of the landmark that stands for it on a level."""
        if level == 0:
            return np.arange(len(self.data.obs_names))
        self.entry.fresh()
        numbers = np.asarray(self.data.obsm[self.keys.part("landmarks")], dtype=np.int64)
        return np.argsort(numbers[:, 0])[numbers[:, level]]

    def layout(self, level: int) -> np.ndarray:
        """A level's positions, with NaN for the cells outside it."""
        return np.asarray(self.data.obsm[f"{self.keys.obsm}_{level}" if level else self.keys.obsm])

    def graph(self, level: int) -> sparse.csr_array:
        """The graph of a level above 0, with a row for every cell."""
        return sparse.csr_array(self.data.obsp[self.keys.part(f"connectivities_{level}")])
