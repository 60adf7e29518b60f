from __future__ import annotations

from dataclasses import replace

import numpy as np
from matplotlib.colors import to_rgba

from .. import store
from ..core import checks
from ..store.results.drill import cells_of, parent_of
from ..store.results.hierarchy import Hierarchy
from ._colours import colourings
from ._embedding import LEGENDS, Legend
from ._figure import FAINT, Plot, finish, panels
from ._humap import draw_level
from ._scatter import draw_points, plane, scatter


def drill_down(
    data: store.Data,
    key: str = "drill",
    *,
    color: str | None = None,
    layer: store.PerModality[str] = None,
    denoised: bool = False,
    legend_loc: Legend = "on data",
    show: bool | None = None,
    return_fig: bool = False,
) -> Plot:
    """Draw a drill-down beside the map that it came from, where only the selection is in colour.

    `key` is the `key_added` of `tl.drill_down`, and the default colour its sub-clusters. The other arguments are
    `pl.embedding`'s.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.drill_down(mdata, ["0", "1", "2"])
    >>> len(cf.pl.drill_down(mdata, show=False))
    2
    """
    checks.one_of("legend_loc", legend_loc, LEGENDS)
    result = store.required(data, key, "tl.drill_down")
    params = (result.fresh() if "level" in result.params else result.drawable()).params
    colouring = colourings(data, color, layer, denoised, default=f"{key}_cluster")[0]
    selected, own = cells_of(data, key), store.embedding(data, key, "key", partial=True)
    outer = (parent := parent_of(data, key)) or store.Keys.of(data, params.get("humap_key"), "humap").obsm
    whole = store.embedding(data, outer, "key", partial=True)
    owners = Hierarchy.of(data, params.get("humap_key")).landmark_rows(params["level"]) if "level" in params else None

    left, right = panels(2)
    if len(around := plane(whole)[~selected & np.isfinite(whole[:, 0])]):
        draw_points(left, around, np.tile(to_rgba(FAINT), (len(around), 1)), n_sharing=np.isfinite(whole[:, 0]).sum())
    inside = np.where(selected[:, None], whole, np.nan)
    title = f"{selected.sum():,} cells of {parent or 'the map'}"
    scatter(left, inside, colouring, legend=None, title=title, n_sharing=np.isfinite(whole[:, 0]).sum())
    if owners is None:
        scatter(right, own, colouring, legend=legend_loc, title=key)
    else:
        faded = np.where(selected, colouring.values, np.nan if colouring.names is None else -1)
        draw_level(right, own, owners, replace(colouring, values=faded), legend_loc, f"{key}: level {params['level']}")
    return finish([left, right], show, return_fig)
