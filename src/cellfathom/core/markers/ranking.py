"""Which features are a group's markers, and in what order they are listed."""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

import numpy as np

from ..linalg import largest
from .contrast import Statistics

RankBy: TypeAlias = Literal["specificity", "t"]
RANKINGS = get_args(RankBy)

_FALSE_DISCOVERY_RATE = 0.05
_LEAST_SEPARATION = 1 / 3
"""What a feature that every cell of the reference has too must reach: an AUC of 2/3. Below that, as with an antibody's
background, a higher mean comes from a few odd cells. The demand falls away quickly for sparser features."""


def specificity(statistics: Statistics) -> np.ndarray:
    """The squared log2 fold change times the separation, 2 AUC - 1, for markers, and 0 for all other features.

    A marker is significantly higher in its group, and higher by rank too. For a sparse feature, the separation is the
    share of the group's cells that have it less that of the reference's. Scaled values have only the separation.
    """
    separation = 2 * statistics.auc - 1
    shared = np.nan_to_num(statistics.pct_out) / 100
    is_significant = (statistics.t > 0) & (statistics.log10_q < np.log10(_FALSE_DISCOVERY_RATE))
    is_marker = is_significant & (separation > _LEAST_SEPARATION * shared**2)
    fold_change = np.maximum(np.nan_to_num(statistics.log2_fold_change, nan=1), 0)
    return np.where(is_marker, fold_change**2 * separation, 0)


def ranking(statistics: Statistics, rank_by: RankBy, n_features: int | None = None) -> np.ndarray:
    """The positions of one group's first features: its markers by specificity and then the others by t, or all by t."""
    if rank_by == "t":
        return largest(statistics.t, n_features)
    scores = specificity(statistics)
    markers = largest(scores, n_features)
    others = largest(np.where(scores > 0, -np.inf, statistics.t), n_features)
    return np.concatenate([markers[scores[markers] > 0], others[scores[others] == 0]])[:n_features]
