from __future__ import annotations

import numpy as np

from .. import store
from ..core import checks
from ..core.parallel import repeatable
from ..core.trajectory import directions as trends
from ..store.results.forest import plane_and_centre, write_directions


@repeatable
def directions(
    data: store.Data,
    basis: str = "forest",
    *,
    mod: str | None = None,
    layer: store.PerModality[str] = None,
    key_added: str | None = None,
    copy: bool = False,
) -> store.Data | None:
    """Find the direction in which each feature rises across an embedding.

    Each feature's log-normalised values are regressed on the first two axes. That misses features which rise outwards
    or on opposite sides, so their correlation with the radius and their means in twelve sectors are kept too.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    basis
        Any entry of `obsm`, with or without `X_`. Rows of NaN are left out, so a drill-down will do.
    mod
        One modality. By default all.
    layer
        The layer to read, or a mapping from modality to layer. By default the one that earlier steps read, or else X.
    key_added
        Write to `uns[key_added]`, `varm["<key_added>_arrow"]` and so on.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `uns["directions"]["arrows"]`, a table of the strongest features, in which `x` and `y` are the arrow, `r` is its
    length, a multiple correlation, and `radial` is the correlation with the radius. For every feature, in its
    modality's `varm`: `directions_arrow`, `directions_radial` and `directions_sectors`.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.directions(mdata, "humap")
    >>> mdata.uns["directions"]["arrows"].columns.tolist()
    ['mod', 'feature', 'x', 'y', 'r', 'radial']
    """
    data = data.copy() if copy else data
    mods, key = store.modalities(data), store.Keys.claim(data, key_added, "directions", "tl.directions").uns
    layers = store.Defaults.behind_embedding(data, basis).layers(layer, mods)
    layout, centre = plane_and_centre(data, basis)
    provenance = store.Provenance(data)
    provenance.embedding(basis, "basis", partial=True)
    measured = provenance.nonzero_values(mods if mod is None else [store.modality(data, mod)], layers)

    found, most = [], 0
    for one in (one for one in mods if one.name in measured):
        values, offsets = measured[one.name], layout[one.rows] - centre
        used = (values.found.n_detected > 0) & np.isfinite(offsets[:, 0])
        most = max(most, int(used.sum()))
        if used.sum() >= checks.FEWEST_CELLS:
            found.append((one, trends.directions(values, offsets, used)))
    checks.enough_cells(most, f"The embedding {basis!r}")

    read = {name: layer for name, layer in layers.items() if layer is not None}
    write_directions(provenance, key, found, {"basis": basis, "layer": read or None})
    return data if copy else None
