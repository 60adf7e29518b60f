"""Names set beside single points, clear of the points and of each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes

from ._figure import plain

_STEPS, _TURNS = np.array([3, 8, 14, 21, 29, 38, 50, 64, 80]), np.linspace(-np.pi, np.pi, 16, endpoint=False)
_TURNS = _TURNS[np.argsort(np.abs(_TURNS), kind="stable")]


class Callout(NamedTuple):
    """A name, the point that it belongs to, and arguments for `Axes.annotate` that include its `size`."""

    text: str
    point: np.ndarray
    style: dict[str, Any]


def call_out(ax: Axes, callouts: Sequence[Callout], centre: np.ndarray) -> None:
    """Give each name in turn the nearest free spot, facing away from the centre if it can. Set the limits first."""
    ax.get_figure(root=True).draw_without_rendering()  # type: ignore[union-attr]
    per_pixel = 72 / ax.figure.dpi
    hub, *anchors = ax.transData.transform([centre, *(callout.point for callout in callouts)]) * per_pixel
    low, high = ax.bbox.get_points() * per_pixel
    boxes = np.column_stack([np.reshape(anchors, (-1, 2)), np.full((len(anchors), 2), 2.0)])
    for callout, anchor in zip(callouts, anchors, strict=True):
        half = callout.style["size"] * np.array([0.31 * len(callout.text) + 0.15, 0.58])
        angles = np.arctan2(*(anchor - hub)[::-1]) + _TURNS
        rays = np.column_stack([np.cos(angles), np.sin(angles)])
        edges = np.clip(1.5 * rays, -1, 1) * half
        spots = (anchor + edges + _STEPS[:, None, None] * rays).reshape(-1, 2)
        overlap = np.maximum(boxes[:, 2:] + half - np.abs(spots[:, None] - boxes[:, :2]), 0).prod(axis=2).sum(axis=1)
        best = (overlap + 100 * ((spots - half < low) | (spots + half > high)).any(axis=1)).argmin()
        boxes = np.vstack([boxes, [*spots[best], *half]])
        leader = {"arrowstyle": "-", "linewidth": 0.4, "color": "#888888", "shrinkA": 0, "shrinkB": 2}
        ax.annotate(
            plain(callout.text),
            tuple(callout.point),
            tuple(spots[best] - anchor),
            textcoords="offset points",
            ha="center",
            va="center",
            bbox={"pad": 0, "visible": False},
            arrowprops=leader if best >= len(rays) else None,
            path_effects=[patheffects.withStroke(linewidth=2, foreground="white")],
            in_layout=False,
            zorder=6,
            **callout.style,
        )


def round_the_compass(vectors: np.ndarray, strengths: np.ndarray, n: int, n_sectors: int = 8) -> np.ndarray:
    """The n strongest vectors, where each stronger one in its sector counts against a vector."""
    order = np.argsort(-strengths, kind="stable")
    sectors = np.rint(np.arctan2(*vectors[order].T[::-1]) / (2 * np.pi) * n_sectors).astype(int) % n_sectors
    rivals = np.cumsum(np.eye(n_sectors)[sectors], axis=0)[np.arange(len(order)), sectors]
    return order[np.argsort(-strengths[order] / np.sqrt(rivals), kind="stable")[:n]]
