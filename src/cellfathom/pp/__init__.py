"""Preprocessing."""

from ._qc import qc
from ._reduce import reduce

__all__ = ["qc", "reduce"]
