"""What a comparison is adjusted for: reading those columns of `obs`, and saying which had to be left out."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .. import store
from ..core.markers.design import Covariate, Design
from ..core.markers.strata import Stratification
from ..core.markers.units import Units

_MOST_NAMES = 8


class Adjustment(NamedTuple):
    """The named covariates and the columns of the batch, each with a value for every cell."""

    covariates: list[Covariate]
    batches: list[Covariate]
    is_batch_inherited: bool

    @classmethod
    def read(
        cls, analysis: store.Defaults, covariates: str | Sequence[str] | None, batch_key: store.BatchKey
    ) -> Adjustment:
        """Without a `batch_key`, the batch is the one that the analysis was corrected for."""
        data = analysis.data
        names = [] if covariates is None else list(dict.fromkeys(np.ravel(covariates).tolist()))
        if not all(isinstance(name, str) for name in names):
            raise ValueError("`covariates` must name one or several columns of obs.")
        batches = []
        for name in store.batches.columns(analysis.batch_key() if batch_key is None else batch_key):
            if batch_key is None and store.column(data, name) is None:
                warnings.warn(
                    f"The analysis was corrected for obs[{name!r}], which is gone, so this test cannot allow for it. "
                    "Put that column back, or pass `batch_key=[]`.",
                    stacklevel=4,
                )
            elif name not in names:
                batches.append(Covariate(name, "batch", store.complete_labels(data, name, "batch_key").codes))
        return cls([_covariate(data, name) for name in names], batches, batch_key is None)

    @property
    def columns(self) -> list[Covariate]:
        """All of them, the named covariates first."""
        return [*self.covariates, *self.batches]

    @property
    def params(self) -> dict[str, object]:
        """For a result's record."""
        return {
            "covariates": [one.name for one in self.covariates] or None,
            "batch_key": store.batches.as_parameter([one.name for one in self.batches]),
        }

    def record(self, provenance: store.Provenance) -> None:
        """Make a result depend on these columns."""
        for column in self.columns:
            if column.kind == "number":
                provenance.numbers(column.name)
            else:
                provenance.labels(column.name)

    def check_describes_samples(self, groups: np.ndarray, samples: pd.Categorical) -> None:
        """Refuse a covariate that is missing, or that varies among the cells of one group in one sample."""
        units = Units(groups, samples.codes)
        for name, kind, values in self.covariates:
            is_missing = ~np.isfinite(values) if kind == "number" else values < 0
            if len(missing := units.cells[is_missing[units.cells]]):
                raise ValueError(
                    f"The covariate {name!r} is missing for {len(missing):,} cells, as in sample "
                    f"{samples[missing[0]]!r}. Fill it in, or leave those cells out."
                )
            n_values = pd.Series(values[units.cells]).groupby(units.codes[units.cells]).nunique().to_numpy()
            if (n_values > 1).any():
                raise ValueError(
                    f"The covariate {name!r} varies among the cells of sample "
                    f"{samples.categories[units.sample[n_values.argmax()]]!r}, but a covariate describes a whole "
                    "sample. If samples are spread over its values, as over lanes, name it as `batch_key`."
                )

    def refused(self, plan: Design | Stratification) -> list[str]:
        """The columns that the user named, and that cannot be told from a comparison."""
        inherited = [one.name for one in self.batches] if self.is_batch_inherited else []
        return [name for name in plan.confounded if name not in inherited]

    def say_what_is_left_out(self, plans: Mapping[str, Sequence[Design | Stratification]], stacklevel: int) -> None:
        """Warn of each column of the batch that some comparisons, given by name, do not adjust for."""
        for batch in (one.name for one in self.batches):
            if names := [name for name, some in plans.items() if any(batch in plan.confounded for plan in some)]:
                which = "the groups that are compared" if len(names) == len(plans) else listed(names)
                warnings.warn(
                    f"The batch {batch!r} coincides with {which}, or with their samples, so it is left out of that "
                    "test. What differs between those batches cannot be told from what differs between the groups.",
                    stacklevel=stacklevel + 1,
                )
            elif self.is_batch_inherited and all(
                isinstance(plan, Design) and batch in plan.absorbed for some in plans.values() for plan in some
            ):
                warnings.warn(
                    f"The batch {batch!r} coincides with the samples, so it is left out of the test. Pairing them "
                    "already allows for it.",
                    stacklevel=stacklevel + 1,
                )


def confounded_error(name: str) -> ValueError:
    """The refusal of a named covariate or batch."""
    return ValueError(
        f"{name!r} cannot be told from the groups that are compared: it coincides with them, or too few samples are "
        "left to adjust for it. Leave it out of `covariates` or `batch_key`, and read the result as the effect of both."
    )


def listed(names: Sequence[str]) -> str:
    """Some names for a message."""
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"{list(names[:_MOST_NAMES])}{more}"


def _covariate(data: store.Data, name: str) -> Covariate:
    values = store.required_column(data, name, "covariates")
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        return Covariate(name, "number", values.to_numpy(dtype=float, na_value=np.nan))
    return Covariate(name, "label", store.labels(data, name, "covariates").codes)
