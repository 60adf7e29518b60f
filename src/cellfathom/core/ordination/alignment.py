"""Bringing the axes of a refit into line with the original ones, in Lebart's three ways."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ..linalg import TINY

Bootstrap: TypeAlias = Literal["partial", "total1", "total2", "total3"]
BOOTSTRAPS = ("partial", "total1", "total2", "total3")
_SPARE_AXES = 2


class Points(NamedTuple):
    """Coordinates of the rows and of the columns, as points by axes, perhaps after a dimension of replicates."""

    rows: np.ndarray
    columns: np.ndarray


def axes_to_refit(kind: Bootstrap, n_axes: int, rank: int) -> int:
    """Type 2 looks a little further, since the last axis may have changed places with the next."""
    return min(n_axes + _SPARE_AXES * (kind == "total2"), rank)


def turns(kind: Bootstrap, columns: np.ndarray, original: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """For each replicate's `columns`, the matrix that takes its axes to the original ones. It never rescales."""
    columns = np.nan_to_num(columns)
    products = columns.mT @ (original * masses[:, None]).astype(columns.dtype)
    if kind == "total3":
        left, _, right = np.linalg.svd(products)
        return left @ right
    lengths = np.sqrt(masses.astype(columns.dtype) @ columns**2)
    fit = np.abs(products) / (lengths[:, :, None] + TINY)
    out, replicates = np.zeros_like(products), np.arange(len(products))
    for axis in range(original.shape[1]):
        match = fit[:, :, axis].argmax(axis=1) if kind == "total2" else axis
        out[replicates, match, axis] = np.where(products[replicates, match, axis] < 0, -1, 1)
        fit[replicates, match] = -1
    return out


def aligned(kind: Bootstrap, refits: Points, original: Points, masses: np.ndarray) -> Points:
    """Refits aligned on the columns, which every replicate has. The rows turn with them."""
    turn = turns(kind, refits.columns, original.columns, masses)
    return Points(refits.rows @ turn, refits.columns @ turn)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """A quotient that is NaN where there is nothing to divide by: a point absent from a replicate is missing."""
    return top / np.where(bottom > 0, bottom, np.nan)
