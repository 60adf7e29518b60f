"""Checks of arguments that several functions share."""

from __future__ import annotations

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from . import memory

FEWEST_CELLS = 10
_BYTES_FOR_A_CELL = 3_500


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not among the choices."""
    if value not in choices:
        raise ValueError(f"`{name}` must be one of {list(choices)}, not {value!r}.")


def whole(name: str, value: Any, least: int = 1, most: float = np.inf) -> None:
    """Refuse anything but None or a whole number in a range."""
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        span = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
        raise ValueError(f"`{name}` must be a whole number {span}, not {value!r}.")


def positive(name: str, value: Any) -> None:
    """Refuse anything but None or a finite number above 0."""
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise ValueError(f"`{name}` must be a number above 0, not {value!r}.")


def fits_in_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse, before it starts, work that needs more memory than is free."""
    if n_bytes > (free := memory.available()):
        raise MemoryError(f"{what} would need {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. {remedy}")


def graph_fits_in_memory(n_cells: int) -> None:
    """Refuse more cells than their axes and graphs, which are never left on disk, have room for."""
    remedy = "Use a larger machine, or analyse a sample of the cells and place the others with cf.tl.map_query."
    fits_in_memory(_BYTES_FOR_A_CELL * n_cells, f"The graph of {n_cells:,} cells", remedy)


def enough_cells(n_cells: int | np.integer, what: str) -> None:
    """Refuse data too small to have neighbourhoods."""
    if n_cells < FEWEST_CELLS:
        raise ValueError(f"{what} has {n_cells} cells with any values, and at least {FEWEST_CELLS} are needed.")
