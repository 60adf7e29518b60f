from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .. import store
from ..core.abundance import abundance_test
from ..core.markers.design import FEWEST_IN_SAMPLE, FEWEST_SAMPLES, Design, Samples
from ..core.markers.significance import log10_p_of_t, log10_q
from ..core.parallel import repeatable
from ..steps.covariates import Adjustment, confounded_error, listed


@repeatable
def abundance(
    data: store.Data,
    groupby: str = "integrated_cluster",
    *,
    condition_key: str,
    sample_key: str,
    reference: str | None = None,
    covariates: str | Sequence[str] | None = None,
    batch_key: store.BatchKey = None,
    key_added: str | None = None,
    copy: bool = False,
) -> store.Data | None:
    """Test which groups of cells grow or shrink in a condition, with samples as replicates.

    Each group's numbers of cells get a negative binomial test, which is paired if the samples hold both conditions.
    Shares sum to one, so a change is measured against the groups that keep their proportions to each other, and not
    against all cells. That takes most groups to be unchanged. Cells that lack any of the three labels take no part.

    Parameters
    ----------
    data
        An AnnData or a MuData. Only `obs` is read.
    groupby
        The column of `obs` that holds the cell types or clusters.
    condition_key
        The column of `obs` that holds the conditions.
    sample_key
        The column of `obs` that names each cell's donor or other biological replicate. Each condition needs two.
    reference
        The condition that each other one is compared with. By default the first category.
    covariates
        Columns of `obs` that describe the samples, to adjust for, as in `tl.contrast`.
    batch_key
        One or several columns of `obs` to adjust for. By default the batch that `pp.reduce` was given, unless it
        coincides with the conditions or the samples. `[]` asks for none.
    key_added
        Write to `uns[key_added]`.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    The tests and the numbers of cells in `uns["abundance"]`. Read them with `get.abundance`.

    Examples
    --------
    >>> adata = cf.datasets.simulate_study(rng=1)
    >>> cf.tl.abundance(adata, "cell_type", condition_key="condition", sample_key="donor")
    >>> cf.get.abundance(adata).query("log10_q < -2")["group"].tolist()
    ['type 1']
    """
    data = data.copy() if copy else data
    keys = store.Keys.claim(data, key_added, "abundance", "tl.abundance")
    provenance = store.Provenance(data)
    groups = provenance.labels(groupby)
    conditions = provenance.labels(condition_key, "condition_key")
    donors = provenance.labels(sample_key, "sample_key")
    if groupby in (condition_key, sample_key) or len(groups.categories) < 2:
        raise ValueError(f"`groupby` must name a column of two or more cell types or clusters, not {groupby!r}.")
    reference = _reference(conditions, condition_key, reference)
    if not data.n_vars:  # a table of labels alone has no analysis to inherit from
        batch_key = batch_key or []
    adjustment = Adjustment.read(store.Defaults.behind_column(data, groupby), covariates, batch_key)
    codes = np.where(groups.codes >= 0, conditions.codes, -1)
    adjustment.check_describes_samples(codes, donors)
    adjustment.record(provenance)

    samples = Samples(codes, donors.codes, adjustment.columns)
    designs = _designs(samples, conditions.categories, reference, adjustment)
    if len(groups.categories) == 2:
        warnings.warn("With two groups, a rise in one cannot be told from a fall in the other.", stacklevel=3)
    n_cells = samples.crosstab(groups.codes)
    tables = []
    for condition, design in designs.items():
        counts = samples.rows(n_cells, design, conditions.categories == condition, conditions.categories == reference).T
        table = _tested(counts, design, groups.categories)
        tables.append(table.assign(condition=condition, reference=reference, design=design.describe()))
    n_groups = len(groups.categories)
    cells = {
        "group": np.tile(groups.categories, len(samples)),
        "condition": conditions.categories[samples.group].repeat(n_groups),
        "sample": donors.categories[samples.sample].repeat(n_groups),
        "n_cells": n_cells.ravel(),
    }
    params = {"groupby": groupby, "condition_key": condition_key, "sample_key": sample_key, "reference": reference}
    data.uns[keys.uns] = provenance.record(
        "tl.abundance",
        params | adjustment.params,
        table=_storable(pd.concat(tables, ignore_index=True)),
        cells=_storable(pd.DataFrame(cells)),
    )
    return data if copy else None


def _reference(conditions: pd.Categorical, condition_key: str, reference: str | None) -> str:
    names = list(conditions.categories)
    if len(names) < 2:
        raise ValueError(
            f"`condition_key` is {condition_key!r}, which holds only {names}. Name a column of two or more."
        )
    if reference is not None and str(reference) not in names:
        raise KeyError(f"`reference` names {reference!r}, but the conditions are {names}.")
    return names[0] if reference is None else str(reference)


def _designs(samples: Samples, conditions: pd.Index, reference: str, adjustment: Adjustment) -> dict[str, Design]:
    """The design of each condition that can be tested against the reference."""
    others = [name for name in conditions if name != reference]
    designs = {name: samples.design(conditions == name, conditions == reference) for name in others}
    designs = {name: design for name, design in designs.items() if design.is_replicated}
    need = f"{FEWEST_SAMPLES} samples of {FEWEST_IN_SAMPLE} or more cells"
    if not designs:
        sizes = np.bincount(samples.group[samples.sizes >= FEWEST_IN_SAMPLE], minlength=len(conditions))
        raise ValueError(
            f"There are no replicates: a condition and its reference, {reference!r}, each need at least {need}, and "
            f"the conditions have {dict(zip(conditions[:20], sizes.tolist(), strict=False))}. Check `sample_key`."
        )
    for design in designs.values():
        if refused := adjustment.refused(design):
            raise confounded_error(refused[0])
    if skipped := [name for name in others if name not in designs]:
        warnings.warn(f"Skipped, for having fewer than {need}: {listed(skipped)}.", stacklevel=4)
    adjustment.say_what_is_left_out({name: [design] for name, design in designs.items()}, stacklevel=4)
    return designs


def _tested(counts: np.ndarray, design: Design, groups: pd.Index) -> pd.DataFrame:
    test, is_steady = abundance_test(counts, design)
    log10_p = log10_p_of_t(test.z, np.inf)
    percentages = 100 * counts / counts.sum(axis=0)
    return pd.DataFrame(
        {
            "group": groups,
            "log2_fold_change": test.log2_fold_change,
            "log10_p": np.nan_to_num(log10_p),
            "log10_q": np.nan_to_num(log10_q(log10_p)),
            "standard_error": test.standard_error,
            "pct_in": percentages[:, design.is_ours].mean(axis=1),
            "pct_out": percentages[:, ~design.is_ours].mean(axis=1),
            "is_baseline": is_steady,
        }
    )


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """With text as plain objects, which every version of anndata writes."""
    return table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]).columns, object))
