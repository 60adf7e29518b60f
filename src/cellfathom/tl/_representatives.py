from __future__ import annotations

import numpy as np

from .. import store
from ..core import checks
from ..core.representatives import FINEST, SQUARES_ACROSS, Selection, by_count, extent, thinned
from ..store.results.representatives import DEFAULT_KEY, write_representatives


def representatives(
    data: store.Data,
    basis: str = "humap",
    *,
    cell_size: float | None = None,
    n_representatives: int | None = None,
    window: int = 3,
    key_added: str | None = None,
    copy: bool = False,
) -> store.Data | None:
    """Thin a crowded map to evenly spaced cells that keep its outline, boundaries and outliers (SADIRE).

    Nothing is random, and every cell ends up within a few grid squares of its representative.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    basis
        An entry of `obsm`, with or without `X_`. Rows of NaN are left out, and dimensions after the second.
    cell_size
        The side of a grid square, in the units of the embedding. By default a 128th of its longer side.
    n_representatives
        Choose this many instead, or every distinct point if there are fewer.
    window
        An odd number. A representative stands in for a block of this many squares each way.
    key_added
        Write to `obs[key_added]`, `obs["<key_added>_count"]` and so on.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `obs["representative"]`; `obs["representative_count"]`, how many cells each stands for, itself included;
    `obs["representative_number"]`, which a cell shares with its representative (-1 off the map); and
    `uns["representative"]`, with `redundancy`, `coverage`, `coverage_std` and `coverage_max`.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.representatives(mdata, "humap", n_representatives=100)
    >>> mdata.obs[["representative", "representative_count"]].sum().tolist()
    [100, 1000]
    """
    data = data.copy() if copy else data
    checks.positive("cell_size", cell_size)
    checks.whole("n_representatives", n_representatives)
    checks.one_of("window", window, range(1, 16, 2))
    if cell_size is not None and n_representatives is not None:
        raise ValueError("Set `cell_size` or `n_representatives`, not both: each decides the other.")
    keys, provenance = store.Keys.claim(data, key_added, DEFAULT_KEY, "tl.representatives"), store.Provenance(data)
    layout = provenance.embedding(basis, "basis", partial=True)
    shown = np.flatnonzero(np.isfinite(layout[:, 0]))
    if layout.shape[1] < 2 or not len(shown):
        raise ValueError(f"{basis!r} places {len(shown):,} cells in {layout.shape[1]} dimensions. Name a 2-D `basis`.")
    points = np.asfortranarray(layout[shown, :2], dtype=np.float64)

    if n_representatives is None:
        side = max(cell_size or extent(points) / SQUARES_ACROSS, extent(points) * FINEST)
        found = Selection.of(points, thinned(points, side, int(window)), side)
    else:
        found = by_count(points, n_representatives, int(window))

    params = {"basis": basis, "cell_size": found.side, "n_representatives": n_representatives, "window": window}
    write_representatives(provenance, keys, shown, points, found, params)
    return data if copy else None
