"""The test of abundance, to and from its slot."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from ..containers import Data
from ..resolver import Result, stored


class Abundance(NamedTuple):
    """`table` has the test of each group in each condition. `cells` has each group's cells in each sample."""

    result: Result
    table: pd.DataFrame
    cells: pd.DataFrame

    @classmethod
    def of(cls, data: Data, key: str) -> Abundance:
        """The stored result, unless it is stale, with groups, conditions and samples under their present names."""
        result = stored(data, key, "tl.abundance")
        conditions = result.present_names(result.params["condition_key"])
        names = {
            "group": result.present_names(result.params["groupby"]),
            "sample": result.present_names(result.params["sample_key"]),
            "condition": conditions,
            "reference": conditions,
        }

        def renamed(table: pd.DataFrame) -> pd.DataFrame:
            table = table.reset_index(drop=True)
            for column in table.columns.intersection(list(names)):
                labels = table[column].astype(object).map(names[column])
                table[column] = pd.Categorical(labels, list(names[column].values())).remove_unused_categories()
            return table

        return cls(result, renamed(result["table"]).astype({"design": object}), renamed(result["cells"]))
