from __future__ import annotations

import warnings

import numpy as np

from .. import store
from ..core.graph.neighbors import nearest
from ..core.grid_maps.surface import project
from ..core.parallel import repeatable
from ..core.seeds import Seed
from ..store.results.sheets import SHEET_MAKERS, StoredSheet, write_sheet
from ._sheets import Schedule, fit_sheet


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
    keys = store.Keys.claim(data, key_added, "elastic", "tl.elastic_map", "tl.elastic_project")
    provenance = store.Provenance(data)
    points = provenance.embedding(use_rep)
    placed, params, contents = fit_sheet(points, use_rep, shape, schedule, provenance.generator(rng))
    write_sheet(data, keys, placed, np.arange(len(points)))
    data.uns[keys.uns] = provenance.record(
        "tl.elastic_map", params, obs=[keys.part("residual")], obsm=[keys.obsm], **contents
    )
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
    keys = store.Keys.claim(query, key_added or key, "elastic", *SHEET_MAKERS)
    known = sheet.points(reference)
    use_rep = use_rep or sheet.entry["params"]["use_rep"]
    remedy = "Put the query in the reference's space first, with cf.tl.map_query."
    provenance = store.Provenance(query)
    try:
        points = provenance.embedding(use_rep)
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

    write_sheet(query, keys, placed, rows)
    params = {"use_rep": use_rep, "shape": np.array(sheet.grid), "reference": sheet.entry["id"]}
    kept = {name: sheet.entry[name] for name in ("nodes", "usual_residual")}
    query.uns[keys.uns] = provenance.record(
        "tl.elastic_project", params, obs=[keys.part("residual")], obsm=[keys.obsm], **kept
    )
    return query if copy else None
