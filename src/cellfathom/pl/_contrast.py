from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .. import store
from ._figure import FAINT, Plot, finish
from ._markers import marker_panels

_LARGEST_DOT, _LARGEST_FOLD = 110, 4


def contrast(
    data: store.Data,
    group: str | Sequence[str] | None = None,
    *,
    within: str | None = None,
    mod: str | None = None,
    n_features: int | None = None,
    key: str = "contrast",
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Plot:
    """Draw the best markers against all groups, with a panel for each modality.

    A dot's area is the share of the group's cells that have the feature, and its colour the fold change.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.contrast`.
    group
        The groups whose markers are shown. By default all.
    within
        One label of the `within` column of `tl.contrast`, such as a cell type. By default each gets a row.
    mod
        One modality. By default all.
    n_features
        Markers of each group. By default as many as make about 50 in all, and 2 to 15 each.
    key
        The `key_added` of `tl.contrast`.
    ax, show, return_fig
        As in `pl.embedding`.

    Examples
    --------
    >>> ax = cf.pl.contrast(cf.datasets.processed(), mod="rna", show=False)
    """
    found, made = marker_panels(data, group, within, mod, n_features, key, ax)
    for panel, (is_scaled, statistics) in zip(made, found, strict=True):
        shares = np.nan_to_num(statistics.pct_in, nan=100)
        largest = 100 if shares.max() > 50 else max(float(shares.max()), 1e-3)
        shade, limits = (
            (statistics.auc, (0, 1)) if is_scaled else (statistics.log2_fold_change, (-_LARGEST_FOLD, _LARGEST_FOLD))
        )
        x, y = np.indices(shares.shape).reshape(2, -1)
        dots = panel.scatter(
            x,
            y,
            _LARGEST_DOT * shares.ravel() / largest,
            shade.ravel(),
            cmap="RdBu_r",
            edgecolors="#666666",
            linewidths=0.3,
        )
        dots.set_clim(*limits)
        panel.grid(color=FAINT, linewidth=0.4)
        panel.set_axisbelow(True)
        panel.figure.colorbar(
            dots, ax=panel, shrink=0.7, aspect=14, pad=0.01, label="AUC" if is_scaled else "log2 fold change"
        )
        if is_scaled:
            continue
        sizes = [
            Line2D([], [], marker="o", linestyle="", color="grey", markersize=(_LARGEST_DOT * part) ** 0.5)
            for part in (0.2, 1)
        ]
        texts = [f"{largest * part:.3g}% of cells" for part in (0.2, 1)]
        panel.legend(
            sizes, texts, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize=8, borderaxespad=0
        )
    return finish(made, show, return_fig)
