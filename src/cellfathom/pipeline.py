"""The main road, from raw counts to an explained map."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from . import pp, store, tl
from .core import checks
from .core.seeds import Seed, draw_seed
from .steps.doublets import TooFewCellsError
from .store.transaction import all_or_nothing

CLUSTERS = "integrated_cluster"


def steps(
    data: store.Data,
    *,
    layer: store.PerModality[str],
    batch_key: store.BatchKey,
    shared_types: bool = False,
    resolution: float | None,
    rng: Seed,
) -> dict[str, Callable[[], object]]:
    """The steps by name, in order, not yet run. Each gets the same seed, as if called by hand."""
    if resolution is not None:
        checks.positive("resolution", resolution)
    checks.graph_fits_in_memory(store.modalities(data)[0].n_cells)
    seed = rng if isinstance(rng, int) else draw_seed(np.random.default_rng(rng))

    def doublets() -> None:
        with suppress(TooFewCellsError):
            tl.score_doublets(data, rng=seed)

    def contrast() -> None:
        if data.obs[CLUSTERS].nunique() > 1:
            tl.contrast(data, CLUSTERS, layer=layer)
        elif resolution is not None:
            warnings.warn("All cells fell into one cluster, so there are no markers. Raise `resolution`.", stacklevel=3)

    return {
        "reduce": lambda: pp.reduce(data, layer=layer, batch_key=batch_key, shared_types=shared_types, rng=seed),
        "doublets": doublets,
        "integrate": lambda: tl.integrate(data, rng=seed),
        "cluster": lambda: tl.cluster(data, resolution=resolution, rng=seed),
        "humap": lambda: tl.humap(data, rng=seed),
        "contrast": contrast,
    }


def run(
    data: store.Data,
    *,
    layer: store.PerModality[str] = None,
    batch_key: store.BatchKey = None,
    shared_types: bool = False,
    resolution: float | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Run `pp.reduce`, `tl.score_doublets`, `tl.integrate`, `tl.cluster`, `tl.humap` and `tl.contrast`.

    If one fails, `data` is as it was. No cell is removed. Doublets are scored only in samples of 100 cells or more.

    Parameters
    ----------
    data
        An AnnData or a MuData, best with raw counts.
    layer
        The layer to read, or a mapping from modality to layer. By default the one that earlier steps read, or else X.
    batch_key
        One or several columns of `obs` that name each cell's batch, to correct for. Later calls honour them.
    shared_types
        Correct the batches even if they seem to hold different types, as in `pp.reduce`.
    resolution
        Take Leiden's clusters at this resolution. By default the data choose; if they are one population, there is one
        cluster and no contrast.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(500)
    >>> cf.run(mdata)
    >>> mdata.obsm["X_humap"].shape
    (500, 2)
    """
    data = data.copy() if copy else data
    with all_or_nothing(data):
        for step in steps(
            data, layer=layer, batch_key=batch_key, shared_types=shared_types, resolution=resolution, rng=rng
        ).values():
            step()
    return data if copy else None
