"""Which antibodies each batch has."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..counts.missing import missing_antibodies
from ..counts.values import Values


class Panels(NamedTuple):
    """Each cell's batch, and batches by antibodies: whether the batch has it."""

    batches: np.ndarray
    has: np.ndarray

    @classmethod
    def of(cls, values: Values, batches: np.ndarray) -> Panels | None:
        """None unless a batch lacks an antibody."""
        is_missing = missing_antibodies(values, batches)
        return cls(batches, ~is_missing) if is_missing.any() else None
