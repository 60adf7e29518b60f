from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from matplotlib.axes import Axes

from .. import store
from ..core import checks
from ._colours import colourings
from ._figure import Plot, finish, panels
from ._scatter import scatter

Legend: TypeAlias = Literal["on data", "right margin"] | None
LEGENDS = ("on data", "right margin", None)


def embedding(
    data: store.Data,
    basis: str,
    *,
    color: str | Sequence[str] | None = None,
    layer: store.PerModality[str] = None,
    denoised: bool = False,
    legend_loc: Legend = "on data",
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Plot:
    """Draw any embedding, coloured by labels, numbers, or features of any modality.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    basis
        An entry of `obsm`, with or without `X_`. Rows of NaN are left out, and dimensions after the second.
    color
        Columns of `obs` or features, with a panel for each. Write `"prot:CD4"` if a name is in several modalities.
        Counts are shown log-normalised. By default the clusters.
    layer
        The layer to read, or a mapping from modality to layer. By default the one that earlier steps read, or else X.
    denoised
        Show features as `tl.denoise` estimates them.
    legend_loc
        `"on data"`, `"right margin"` or None.
    ax
        Axes to draw a single panel on.
    show
        False returns the Axes instead of showing the figure.
    return_fig
        Return the Figure instead.

    Examples
    --------
    >>> axes = cf.pl.embedding(cf.datasets.processed(), "humap", color=["cell_type", "gene7"], show=False)
    """
    checks.one_of("legend_loc", legend_loc, LEGENDS)
    layout, shown = store.basis(data, basis), colourings(data, color, layer, denoised)
    axes = panels(len(shown), ax)
    for panel, colouring in zip(axes, shown, strict=True):
        scatter(panel, layout, colouring, legend=legend_loc)
    return finish(axes, show, return_fig)


def potential(
    data: store.Data,
    *,
    color: str | Sequence[str] | None = None,
    layer: store.PerModality[str] = None,
    denoised: bool = False,
    legend_loc: Legend = "on data",
    key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Plot:
    """Draw the embedding of `tl.potential`, whose `key_added` is `key`. The other arguments are `pl.embedding`'s.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.potential(mdata)
    >>> ax = cf.pl.potential(mdata, color="time", show=False)
    """
    keys = store.Keys.of(data, key, "potential")
    store.required(data, keys.uns, "tl.potential")
    return embedding(
        data,
        keys.obsm,
        color=color,
        layer=layer,
        denoised=denoised,
        legend_loc=legend_loc,
        ax=ax,
        show=show,
        return_fig=return_fig,
    )
