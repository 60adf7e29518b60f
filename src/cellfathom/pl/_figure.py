"""Making, styling and handing back figures, in one way for every plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Plot: TypeAlias = Axes | list[Axes] | Figure | None
INK, FAINT = "#222222", "#d9d9d9"


def panels(n: int, ax: Axes | None = None, *, size: tuple[float, float] = (5.6, 5.0), columns: int = 3) -> list[Axes]:
    """The user's Axes, or n new ones of `size` inches each."""
    if ax is not None:
        if n != 1:
            raise ValueError(f"`ax` holds one panel, and this plot has {n}. Leave it out, or ask for less.")
        return [ax]
    columns = min(n, columns)
    rows = -(-n // columns)
    figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    made = [figure.add_subplot(rows, columns, i + 1) for i in range(n)]
    for axes in made:
        axes.spines[["top", "right"]].set_visible(False)
    return made


def finish(axes: Sequence[Axes], show: bool | None, return_fig: bool) -> Plot:
    """As in scanpy: the Figure if asked for, the Axes if `show` is False, and otherwise show it and return nothing."""
    if return_fig:
        return axes[0].get_figure(root=True)
    if show is False:
        return axes[0] if len(axes) == 1 else list(axes)
    plt.show()
    return None


def plain(text: object) -> str:
    """A user's text, safe from being read as mathtext."""
    return str(text).replace("$", r"\$")
