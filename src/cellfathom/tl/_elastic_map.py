from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .. import store
from ..core import checks
from ..core.diffusion.views import N_NEIGHBOURS
from ..core.graph.communities import MIN_SIZE, absorb_strays, by_size, leiden
from ..core.graph.gaps import merge_without_gap
from ..core.graph.neighbors import nearest
from ..core.graph.walk import connectivities
from ..core.manifolds import elastic
from ..core.manifolds.surface import Projected, project
from ..core.parallel import repeatable
from ..core.seeds import Seed
from ..store.hierarchy import scattered
from ..store.sheets import StoredSheet, zoomed_cells
from ._sheets import grid_for

Schedule: TypeAlias = Sequence[tuple[float, float]] | None


@repeatable
def elastic_map(
    data: store.Data,
    *,
    use_rep: str = "X_integrated",
    shape: int | tuple[int, int] | None = None,
    schedule: Schedule = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Fit a smooth elastic sheet through the cells, and unroll it into a map.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.integrate`.
    use_rep
        The entry of `obsm` (or `"X"`) to fit.
    shape
        The grid's rows and columns, or one number for both. By default about 900 nodes, in the data's proportions.
    schedule
        A pair of stretching and bending moduli for each epoch, from stiff to soft. They depend on neither the data's
        scale nor the grid's size. By default they fall from (1e-3, 1e-4) to (1e-5, 1e-6), and stop early if an epoch
        lowers the error on held-out cells by less than 5%.
    key_added
        Write to `obsm[key_added]`, `obs["<key_added>_residual"]` and `uns[key_added]`.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `obsm["X_elastic"]`, in units of the grid; `obs["elastic_residual"]`, each cell's distance from the sheet; and
    `uns["elastic"]`: the `nodes`, the tables `epochs` and `energy`, and the share of the variance that is left
    `unexplained`, beside that `unexplained_by_plane`.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.elastic_map(mdata)
    >>> bool(mdata.uns["elastic"]["unexplained"] < mdata.uns["elastic"]["unexplained_by_plane"] / 2)
    True
    """
    data = data.copy() if copy else data
    keys, points = store.Keys.of(data, key_added, "elastic"), store.embedding(data, use_rep)
    placed, params, contents = _fit(points, use_rep, shape, schedule, np.random.default_rng(rng))
    _write(data, keys, placed, np.arange(len(points)))
    data.uns[keys.uns] = store.record(data, "tl.elastic_map", params, **contents)
    return data if copy else None


@repeatable
def elastic_project(
    query: store.Data,
    reference: store.Data,
    *,
    use_rep: str | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> store.Data | None:
    """Place new cells on a reference's elastic map, which stays as it is.

    Parameters
    ----------
    query
        New cells that are already in the reference's space, as after `tl.map_query`.
    reference
        An AnnData or a MuData, after `tl.elastic_map`.
    use_rep
        The query's entry of `obsm`. By default the one with the name that the reference's sheet was fitted to.
    key
        The `key_added` of `tl.elastic_map` or `tl.quasi_zoom`. A zoom takes only the cells whose nearest reference
        cell is in it, and the others get NaN.
    key_added
        The name of the result in the query. By default `key`.
    copy
        Return a copy of the query instead of writing to it.

    Returns
    -------
    The query's `obsm["X_elastic"]` and `obs["elastic_residual"]`. `uns["elastic"]` holds the sheet, so that
    `pl.elastic_map` can draw the query. `tl.map_query` puts every cell among the reference's, so after it a new type
    shows in `obs["novelty"]` and not in the residual.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(700)
    >>> reference, query = cf.run(mdata[:500], copy=True), mdata["rna"][500:].copy()
    >>> cf.tl.elastic_map(reference)
    >>> cf.tl.map_query(query, reference)
    >>> cf.tl.elastic_project(query, reference)
    >>> query.obsm["X_elastic"].shape
    (200, 2)
    """
    query = query.copy() if copy else query
    if query is reference and (key_added or key) == key:
        raise ValueError("The query is the reference itself, whose map would be replaced. Set `key_added`.")
    sheet = StoredSheet.of(reference, key)
    keys, known = store.Keys.of(query, key_added or key, "elastic"), sheet.points(reference)
    use_rep = use_rep or sheet.entry["params"]["use_rep"]
    remedy = "Put the query in the reference's space first, with cf.tl.map_query."
    try:
        points = store.embedding(query, use_rep)
    except KeyError:
        raise KeyError(f"The query has no obsm[{use_rep!r}]. {remedy}") from None
    if points.shape[1] != known.shape[1]:
        raise ValueError(f"The query's {use_rep!r} has {points.shape[1]} columns, not {known.shape[1]}. {remedy}")

    rows, usable = np.arange(len(points)), np.isfinite(known[:, 0])
    if not sheet.shown.all():
        rows = np.flatnonzero(sheet.shown[usable][nearest(known[usable], 1, points).indices[:, 0]])
    placed = project(points[rows], sheet.nodes, sheet.grid)
    if 2 * (far := np.count_nonzero(placed.residuals > 1.5 * sheet.entry["usual_residual"])) > len(rows):
        warnings.warn(
            f"{far:,} of {len(rows):,} cells lie much further from the sheet than the reference's do, so their places "
            f"mean little. Either the reference lacks their types, or {use_rep!r} is another space. {remedy}",
            stacklevel=3,
        )

    _write(query, keys, placed, rows)
    params = {"use_rep": use_rep, "shape": np.array(sheet.grid)}
    kept = {name: sheet.entry[name] for name in ("nodes", "usual_residual")}
    query.uns[keys.uns] = store.record(query, "tl.elastic_project", params, **kept)
    return query if copy else None


@repeatable
def quasi_zoom(
    data: store.Data,
    mask_obs: Any = None,
    *,
    basis: str = "elastic",
    region: Sequence[tuple[float, float]] | None = None,
    groupby: str = "integrated_cluster",
    use_rep: str | None = None,
    shape: int | tuple[int, int] | None = None,
    schedule: Schedule = None,
    resolution: float = 1.0,
    merge: bool = True,
    key_added: str = "zoom",
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Fit a new sheet to a part of a map where cells are crowded: by default, its densest region.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    mask_obs
        The cells to zoom into, as in `tl.drill_down`: a boolean mask or the name of one, or groups of `groupby`.
    basis
        The map to zoom from: an elastic map, an earlier zoom or drill-down, or any embedding, such as `"tsne"`.
    region
        Choose the cells by their place on `basis` instead: two opposite corners of a box, or the corners of a polygon.
    groupby
        The column of `obs` whose groups `mask_obs` names.
    use_rep
        The entry of `obsm` to fit. By default the one that `basis` was fitted to if it is a sheet, or `"X_integrated"`.
    shape, schedule, rng, copy
        As in `tl.elastic_map`.
    resolution, merge
        How sub-clusters are found, as in `tl.drill_down`.
    key_added
        The name of the result, which a deeper zoom takes as its `basis`.

    Returns
    -------
    `obsm[key_added]`, `obs["<key_added>_cluster"]` and `obs["<key_added>_residual"]`, all missing outside the
    selection, and `uns[key_added]`, as for an elastic map, with the `parent` among its parameters.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.elastic_map(mdata)
    >>> cf.tl.quasi_zoom(mdata, "L0", groupby="lineage")
    >>> cf.tl.quasi_zoom(mdata, basis="zoom", key_added="closer")
    >>> mdata.uns["closer"]["params"]["parent"]
    'zoom'
    """
    data = data.copy() if copy else data
    checks.positive("resolution", resolution)
    keys, generator = store.Keys.of(data, key_added, ""), np.random.default_rng(rng)
    rows, inherited = zoomed_cells(data, basis, keys, mask_obs, groupby, region)
    use_rep = use_rep or inherited or "X_integrated"
    points = store.embedding(data, use_rep, partial=True)[rows]
    if lacking := np.count_nonzero(np.isnan(points[:, 0])):
        raise ValueError(f"{lacking:,} of the selected cells are missing in {use_rep!r}. Set another `use_rep`.")

    placed, params, contents = _fit(points, use_rep, shape, schedule, generator)
    graph = connectivities(nearest(points, N_NEIGHBOURS).to_csr())
    found = absorb_strays(graph, leiden(graph, resolution, generator), MIN_SIZE)
    codes = np.full(len(data.obs_names), -1)
    codes[rows] = by_size(merge_without_gap(points, graph, found, np.ones(len(rows), bool)) if merge else found)
    groups = pd.Categorical.from_codes(codes, [str(code) for code in range(codes.max() + 1)])

    _write(data, keys, placed, rows)
    store.write_obs(data, keys.part("cluster"), groups)
    params |= {"parent": basis, "resolution": resolution, "merge": merge}
    data.uns[keys.uns] = store.record(data, "tl.quasi_zoom", params, n_clusters=len(groups.categories), **contents)
    return data if copy else None


def _fit(
    points: np.ndarray, use_rep: str, shape: Any, schedule: Schedule, rng: np.random.Generator
) -> tuple[Projected, dict[str, Any], dict[str, Any]]:
    """The cells on a new sheet, and the parameters and contents of its entry in `uns`."""
    moduli = None if schedule is None else _checked(schedule)
    grid, plane = grid_for(points, use_rep, shape, elastic.DEFAULT_NODES)
    nodes, epochs = elastic.fit(points, grid, plane, moduli, rng)
    placed, variance = project(points, nodes, grid), points.var(axis=0, dtype=np.float64).sum()
    energies = [(number, energy) for number, epoch in enumerate(epochs) for energy in epoch.energies]
    contents = {
        "nodes": nodes,
        "epochs": pd.DataFrame(epochs).drop(columns="energies"),
        "energy": pd.DataFrame(energies, columns=["epoch", "energy"]),
        "unexplained": float(np.mean(placed.residuals**2) / variance),
        "unexplained_by_plane": max(float(1 - np.sum(plane.spreads**2) / variance), 0.0),
        # A sheet passes closer to its own cells than to new ones, which the held-out cells stand for.
        "usual_residual": float(np.sqrt(epochs[-2].held_out_error + 1e-4 * variance)),
    }
    return placed, {"use_rep": use_rep, "shape": np.array(grid), "schedule": moduli}, contents


def _checked(schedule: Any) -> np.ndarray:
    pairs = [schedule] if np.isscalar(schedule) or all(map(np.isscalar, schedule)) else list(schedule)
    if any(np.shape(pair) != (2,) for pair in pairs):
        raise ValueError(f"`schedule` must be pairs of moduli, as in [(1e-3, 1e-4), (1e-5, 1e-6)], not {schedule!r}.")
    for stretch, bend in pairs:
        if not (0 < stretch < np.inf and 0 <= bend < np.inf):
            raise ValueError(f"In `schedule`, stretching must be above 0 and bending at least 0, not {stretch, bend}.")
    return np.array(pairs, dtype=float)


def _write(data: store.Data, keys: store.Keys, placed: Projected, rows: np.ndarray) -> None:
    full = scattered(np.column_stack(placed), rows, len(data.obs_names))
    data.obsm[keys.obsm] = full[:, :2].copy()
    store.write_obs(data, keys.part("residual"), full[:, 2].copy())
