"""Drawing points on a map, with groups named in place or a colour bar."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib import colormaps, colors, patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from scipy import spatial

from ._colours import Colouring
from ._figure import FAINT, INK, plain

_RASTER_FROM, _PIXELS = 120_000, 700
_MOST_NAMES = 60
_INK_AREA = 26_000  # square points that all the marks share


def scatter(
    ax: Axes,
    layout: np.ndarray,
    colouring: Colouring,
    *,
    influence: np.ndarray | None = None,
    legend: str | None = "on data",
    title: str | None = None,
    n_sharing: int | None = None,
) -> None:
    """Draw the rows of a layout that are not NaN. A mark's area follows its influence."""
    shown = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(layout).all(axis=1)))  # no group on top
    points, colouring = plane(layout)[shown], colouring.rows(shown)
    draw_points(ax, points, shades(ax, colouring), None if influence is None else influence[shown], n_sharing)
    ax.set(xticks=[], yticks=[])
    ax.set_aspect("equal", adjustable="datalim")
    ax.spines[:].set_visible(False)
    caption(ax, points, colouring if title is None else replace(colouring, title=title), legend)


def shades(ax: Axes, colouring: Colouring) -> np.ndarray:
    """A colour for each value. Numbers also get their bar."""
    if colouring.names is None:
        return _graded(ax, colouring.values)
    return colors.to_rgba_array([*(colouring.colours or ()), FAINT])[colouring.values]


def caption(ax: Axes, points: np.ndarray, colouring: Colouring, legend: str | None) -> None:
    """The title, and the groups' names, in place or in a legend."""
    ax.set_title(plain(colouring.title))
    if colouring.names is not None and any(colouring.names) and len(np.unique(colouring.values)) <= _MOST_NAMES:
        if legend == "on data":
            _name_in_place(ax, points, colouring.values, colouring.names)
        elif legend == "right margin":
            _legend(ax, colouring)


def plane(layout: np.ndarray) -> np.ndarray:
    """The first two dimensions. A line is spread into a band, so that its points can be seen."""
    if layout.shape[1] > 1:
        return layout[:, :2]
    return np.column_stack([layout, np.random.default_rng(0).uniform(0, np.nanstd(layout) / 2, len(layout))])


def draw_points(
    ax: Axes, points: np.ndarray, rgba: np.ndarray, influence: np.ndarray | None = None, n_sharing: int | None = None
) -> None:
    """Marks or, for very many points, an image in which each pixel has its points' mean colour.

    Marks are sized for `n_sharing` points on the panel, by default these.
    """
    if len(points) < _RASTER_FROM:
        areas = min(_INK_AREA / max(n_sharing or len(points), 1), 45.0)
        if influence is not None:
            areas = np.clip(areas * influence / influence.mean(), 2, 12 * areas)
        edges = {"linewidths": 0} if influence is None else {"linewidths": 0.25, "edgecolors": "white"}
        ax.scatter(points[:, 0], points[:, 1], s=areas, c=rgba, rasterized=len(points) > 5_000, **edges)
        return
    low, side = points.min(axis=0), float(np.ptp(points, axis=0).max()) * 1.0001 + 1e-9
    x, y = ((points - low) / side * _PIXELS).astype(int).T
    shape, pixel = (y.max() + 1, x.max() + 1), y * (x.max() + 1) + x
    counts = np.bincount(pixel, minlength=shape[0] * shape[1])
    image = np.stack([np.bincount(pixel, channel, len(counts)) / np.maximum(counts, 1) for channel in rgba.T], axis=1)
    right, top = low + np.array(shape[::-1]) * side / _PIXELS
    ax.imshow(image.reshape(*shape, 4).clip(0, 1), origin="lower", extent=(low[0], right, low[1], top))


def _graded(ax: Axes, values: np.ndarray) -> np.ndarray:
    """Colours for numbers, with their bar. The top thousandth does not stretch the scale."""
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low, high = float(known.min()), float(np.quantile(known, 0.999))
    scale = colors.Normalize(low, high if high > low else max(float(known.max()), low + 1e-6))
    mappable = ScalarMappable(scale, colormaps["viridis"].with_extremes(bad=FAINT))
    ax.figure.colorbar(mappable, ax=ax, shrink=0.45, aspect=16, pad=0.01).outline.set_visible(False)
    return mappable.to_rgba(values)


def _name_in_place(ax: Axes, points: np.ndarray, codes: np.ndarray, names: list[str]) -> None:
    """Put each name where its group is densest, largest group first, or at the nearest spot that is still free."""
    unit = (float(np.ptp(points, axis=0).max()) + 1e-9) / 330  # about one typographic point
    angles, radii = np.arange(400) * 2.4, 4.5 * np.sqrt(np.arange(400))
    spiral = np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None] * unit
    centres, halves = np.empty((0, 2)), np.empty((0, 2))
    for code in pd.Series(codes[codes >= 0]).value_counts().index:
        own = points[codes == code][:300]
        anchor = own[np.sqrt(spatial.distance.cdist(own, own)).sum(axis=1).argmin()]
        half = np.array([2.9 * len(names[code]) + 2, 6]) * unit
        covers = (np.quantile(np.abs(own - anchor), 0.8, axis=0) < half).all()  # the name would hide its whole group
        free = anchor + spiral + [0, 9 * unit * covers]
        taken = (np.abs(free[:, None] - centres) < halves + half).all(axis=2).any(axis=1)
        spot = free[taken.argmin()]
        centres, halves = np.vstack([centres, spot]), np.vstack([halves, half])
        if taken[0]:
            ax.plot(*np.transpose([anchor, spot]), color=INK, linewidth=0.5)
        halo = [patheffects.withStroke(linewidth=2.4, foreground="white")]
        ax.text(
            spot[0],
            spot[1],
            plain(names[code]),
            ha="center",
            va="center",
            size=8.5,
            weight="bold",
            color=INK,
            path_effects=halo,
        )


def _legend(ax: Axes, colouring: Colouring) -> None:
    present = np.unique(colouring.values[colouring.values >= 0])
    marks = [Line2D([], [], marker="o", linestyle="", color=(colouring.colours or [])[code]) for code in present]
    texts = [plain((colouring.names or [])[code]) for code in present]
    ax.legend(
        marks, texts, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, ncols=-(-len(texts) // 22), fontsize=8
    )
