"""Colours of groups: the user's own from `uns`, or ours."""

from __future__ import annotations

import pandas as pd

from .containers import Data

PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#b8b82e"),
    *("#882255", "#44aa99", "#8c613c", "#aa4499", "#117733", "#ee8866", "#7f8fe0", "#5c5c5c"),
    *("#e8d44d", "#b2182b", "#99ddff", "#6a3d9a", "#a6d96a", "#003f5c", "#ffaabb", "#666600"),
    *("#00c2c7", "#f0457a", "#c9a77c", "#3d5afe", "#4d2600", "#c5b0f0", "#8fb9a8", "#ff7f0e"),
)
"""It starts with Okabe and Ito's colours and goes on with Tol's, which colour-blind readers tell apart, and then
alternates light and dark. No palette of 32 is safe for everyone, so plots also name groups in place."""


def group_colours(data: Data, key: str, groups: pd.Categorical) -> list[str]:
    """A colour for each category. scanpy's `uns["<key>_colors"]` is used if it fits."""
    n = len(groups.categories)
    own = list(data.uns.get(f"{key}_colors", ()))
    return [str(colour) for colour in own] if len(own) == n else [PALETTE[i % len(PALETTE)] for i in range(n)]
