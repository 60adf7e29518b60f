"""What quality control stores, and the groups that it casts doubt on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.qc import screening
from ..containers import Data
from ..slots import stored

KEY, MITO, DOUBLET = "qc", "qc_pct_mito", "qc_doublet_score"
RESERVED = ("format_version", "made_by", "n_obs", "params", "removed", "depth_of")
_REASONS = {
    "counts": "Low depth: a median of {own:,.0f} {title}, against {others:,.0f} in other cells",
    "mito": "High mitochondrial share: a median of {own:.1f}%, against {others:.1f}% in other cells",
    "doublet": "High doublet score: a median of {own:.2f}, against {others:.2f} in other cells",
}


class Finding(NamedTuple):
    """One measure: its value in each cell, the median of each group, and a reason for each group that stands out."""

    measure: screening.Measure
    title: str
    values: np.ndarray
    medians: np.ndarray
    reasons: dict[str, str]


def counts_column(modality: str) -> str:
    """The column of `obs` with a modality's totals."""
    return f"qc_{modality}_counts"


def text_table(**columns: object) -> pd.DataFrame:
    """A table of text, of the same type with either pandas."""
    return pd.DataFrame({name: np.asarray(text, dtype=object) for name, text in columns.items()}, dtype=object)


def findings(data: Data, groups: pd.Categorical) -> list[Finding]:
    """Every measure of `pp.qc` that is still in `obs`, by group."""
    depths = stored(data, KEY, "pp.qc", any_cells=True)["depth_of"]
    measures: list[tuple[screening.Measure, str, str]] = [("counts", f"{m} counts", counts_column(m)) for m in depths]
    measures += [("mito", "mitochondrial counts (%)", MITO), ("doublet", "doublet score", DOUBLET)]
    found = []
    for measure, title, column in measures:
        if column in data.obs:
            values = data.obs[column].to_numpy(dtype=float, na_value=np.nan)
            own, others = screening.medians(values, groups.codes, len(groups.categories)).T
            reasons = {
                groups.categories[i]: _REASONS[measure].format(title=title, own=own[i], others=others[i])
                for i in np.flatnonzero(screening.stands_out(measure, own, others))
            }
            found.append(Finding(measure, title, values, own, reasons))
    return found
