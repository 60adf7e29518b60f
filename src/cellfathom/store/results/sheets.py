"""Self-organising and elastic maps, to and from their slots. Both stay right when cells are removed or reordered."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core.checks import FEWEST_CELLS
from ...core.grid_maps.density import densest_region
from ...core.grid_maps.grid import Grid
from ...core.grid_maps.surface import Projected
from ..annotations import labels, write_obs
from ..containers import Data
from ..resolver import Result, find, required
from ..slots import Keys, embedding
from .drill import selection
from .hierarchy import scattered

SHEET_MAKERS = ("tl.elastic_map", "tl.elastic_project", "tl.quasi_zoom")


class StoredSom(NamedTuple):
    """A self-organising map's slots, grid and prototypes, and each cell's node."""

    keys: Keys
    entry: Result
    grid: Grid
    prototypes: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, data: Data, key: str | None) -> StoredSom:
        """Read the result of `tl.som`."""
        keys = Keys.of(data, key, "som")
        entry = required(data, keys.uns, "tl.som")
        grid, column = Grid(*map(int, entry["params"]["shape"])), keys.part("node")
        nodes = labels(data, column, "key")
        numbers = pd.Index(np.arange(grid.size).astype(str)).get_indexer(nodes.categories)
        is_as_written = all(entry.holds(source) for source in entry.named("obs", "output"))
        if (nodes.codes < 0).any() or (numbers < 0).any() or not is_as_written:
            raise ValueError(f"obs[{column!r}] no longer holds each cell's node number. Run cf.tl.som again.")
        return cls(keys, entry, grid, np.asarray(entry["prototypes"]), numbers[nodes.codes])


class StoredSheet(NamedTuple):
    """An elastic map or a quasi-zoom: its slots, entry, grid and nodes, and the cells' places, NaN outside a zoom."""

    keys: Keys
    entry: Result
    grid: Grid
    nodes: np.ndarray
    layout: np.ndarray

    @classmethod
    def of(cls, data: Data, key: str | None) -> StoredSheet:
        """Read the result of `tl.elastic_map`, `tl.elastic_project` or `tl.quasi_zoom`."""
        keys = Keys.of(data, key, "elastic")
        entry = required(data, keys.uns, *SHEET_MAKERS)
        grid, layout = Grid(*map(int, entry["params"]["shape"])), embedding(data, keys.obsm, "key", partial=True)
        if np.isnan(layout).all():
            raise ValueError(f"None of the cells of {keys.uns!r} are left. Run cf.{entry['made_by']} again.")
        return cls(keys, entry, grid, np.asarray(entry["nodes"]), layout)

    @property
    def shown(self) -> np.ndarray:
        """Which cells are on the sheet."""
        return np.isfinite(self.layout[:, 0])

    def points(self, data: Data) -> np.ndarray:
        """The cells in the space that the sheet lies in, unless that space has been replaced since."""
        return embedding(data, self.entry.fresh(any_cells=True).params["use_rep"], partial=True)


def write_sheet(data: Data, keys: Keys, placed: Projected, rows: np.ndarray) -> None:
    """Write some cells' places on a sheet and their distances from it. The other cells get NaN."""
    full = scattered(np.column_stack(placed), rows, len(data.obs_names))
    data.obsm[keys.obsm] = full[:, :2].copy()
    write_obs(data, keys.part("residual"), full[:, 2].copy())


def zoomed_cells(
    data: Data, basis: str, keys: Keys, mask_obs: Any, groupby: str, region: Any
) -> tuple[np.ndarray, str | None]:
    """The rows that a zoom into `basis` is about and, if `basis` is a sheet, the points that it was fitted to."""
    if mask_obs is not None and region is not None:
        raise ValueError("Give either `mask_obs` or `region`, not both.")
    name = basis if basis in data.uns else basis.removeprefix("X_")
    if name == keys.uns.removeprefix("X_"):
        raise ValueError(f"The zoom would replace {basis!r}, which it comes from. Give it another `key_added`.")
    if name == "elastic" and "X_elastic" not in data.obsm:
        raise KeyError("There is no elastic map to zoom from. Run cf.tl.elastic_map first, or set another `basis`.")
    layout = embedding(data, basis, "basis", partial=True)[:, :2]
    shown = np.flatnonzero(np.isfinite(layout[:, 0]))
    if layout.shape[1] < 2 or not len(shown):
        raise ValueError(f"`basis` must show some cells in two dimensions, and {basis!r} does not.")

    if mask_obs is None:
        rows = shown[densest_region(layout[shown]) if region is None else _inside(layout[shown], region)]
    else:
        rows = np.flatnonzero(selection(data, mask_obs, groupby, None, None)[0])
        if absent := len(np.setdiff1d(rows, shown)):
            raise ValueError(f"{absent:,} of the selected cells are not on {basis!r}. Zoom from a map that has them.")
    if len(rows) < FEWEST_CELLS:
        raise ValueError(
            f"The region of {basis!r} holds {len(rows)} cells, and a zoom needs at least {FEWEST_CELLS}. "
            "Choose a larger one with `mask_obs` or `region`."
        )
    sheet = find(data, name, *SHEET_MAKERS)
    return rows, None if sheet is None else sheet.params["use_rep"]


def _inside(layout: np.ndarray, region: Any) -> np.ndarray:
    from matplotlib.path import Path

    corners = np.asarray(region, dtype=float)
    if corners.shape[1:] != (2,) or len(corners) < 2 or not np.isfinite(corners).all():
        raise ValueError(f"`region` must be corners, as in [(x0, y0), (x1, y1)], not {region!r}.")
    if len(corners) == 2:
        return ((layout >= corners.min(axis=0)) & (layout <= corners.max(axis=0))).all(axis=1)
    return Path(corners).contains_points(layout)
