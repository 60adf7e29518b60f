"""Preprocessing."""

from ._reduce import reduce

__all__ = ["reduce"]
