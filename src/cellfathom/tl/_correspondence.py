from __future__ import annotations

import warnings
from typing import Literal

import numpy as np
import pandas as pd

from .. import store
from ..core import checks
from ..core.counts.values import Values
from ..core.ordination import analysis
from ..core.ordination.alignment import BOOTSTRAPS, Bootstrap
from ..core.ordination.units import FEWEST_UNITS, Units
from ..core.parallel import repeatable
from ..core.seeds import Seed
from ..store.results.correspondence import write_correspondence

_N_FEATURES = {"ca": 5_000, "pca": 200}
_MOST_ROWS = 1_000
_ADVISED_SAMPLES = 8


@repeatable
def correspondence(
    data: store.Data,
    groupby: str | None = None,
    *,
    sample_key: str | None = None,
    condition_key: str | None = None,
    method: Literal["ca", "pca"] = "ca",
    bootstrap: Bootstrap = "partial",
    resample: Literal["counts", "cells", "samples"] | None = None,
    equal_weights: bool = False,
    n_replicates: int = 500,
    n_components: int = 4,
    n_features: int | None = None,
    mod: str | None = None,
    layer: store.PerModality[str] = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Place groups and features on shared axes, with regions that show where other samples would put them.

    Clusters come from the same features, so separate regions do not prove that the clusters are real. Cells without a
    label or without counts take no part.

    Parameters
    ----------
    data
        An AnnData or a MuData. No earlier step is needed.
    groupby
        The column of `obs` whose groups are the rows of the table. Without it the data is itself the table.
    sample_key
        The column of `obs` that names each cell's donor. Give a donor's paired samples one name.
    condition_key
        A column that divides the donors, such as case and control. They are then drawn within each condition.
    method
        `"ca"` for correspondence analysis of counts. `"pca"` for principal components of the cells' standardised
        log-normalised values, with features at their correlations and groups at their mean scores.
    bootstrap
        `"partial"` keeps the axes. The others refit them, and then allow changes of sign (`"total1"`), of order as
        well (`"total2"`), or any rotation (`"total3"`).
    resample
        What is drawn anew. By default samples if there is a `sample_key`, counts for a plain table, and otherwise
        cells, which says nothing about other donors.
    equal_weights
        Let each sample count equally in a group's profile, and not by its counts. For `method="ca"`.
    n_replicates
        The number of replicates.
    n_components
        The axes to keep, if there are so many.
    n_features
        Use at most this many features, the most variable. By default 5,000, or 200 for PCA.
    mod
        The modality. By default RNA, or else the first.
    layer
        The layer to read, or a mapping from modality to layer. By default the one that earlier steps read, or else X.
    key_added
        Write to `uns[key_added]` and `obsm[key_added]`.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `uns["correspondence"]`, with every axis's `inertia`, the regions of the `rows` and `features`, and a table of the
    `differences` between rows. `obsm["X_correspondence"]` has the cells on the same axes.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(1_000, n_genes=300, n_peaks=300, n_batches=8)
    >>> cf.tl.correspondence(mdata, "lineage", sample_key="batch")
    >>> mdata.uns["correspondence"]["differences"].columns.tolist()
    ['first', 'second', 'distance', 'p_value']
    """
    data = data.copy() if copy else data
    checks.one_of("method", method, _N_FEATURES)
    checks.one_of("bootstrap", bootstrap, BOOTSTRAPS)
    checks.whole("n_replicates", n_replicates, 20)
    checks.whole("n_components", n_components, 2)
    checks.whole("n_features", n_features, 2)
    is_table = method == "ca" and groupby is None
    resample = resample or ("samples" if sample_key is not None else "counts" if is_table else "cells")
    _check_resampling(resample, method, is_table, sample_key, condition_key, equal_weights)
    mods, keys = store.modalities(data), store.Keys.claim(data, key_added, "correspondence", "tl.correspondence")
    source = (
        next((one for one in mods if one.known_kind == "rna"), mods[0]) if mod is None else store.modality(data, mod)
    )
    holding = store.COUNTS if method == "ca" else store.UNSCALED
    layer = store.Defaults.behind_column(data, groupby).layers(layer, mods, holding=holding)[source.name]
    provenance = store.Provenance(data)
    values = provenance.values(source, layer)
    if method == "ca":
        _require_counts(values, source.name, resample)

    groups, names = _rows(data, source, values, groupby, method)
    samples = _samples(data, source, groups >= 0, sample_key, condition_key) if resample == "samples" else None
    n_features = n_features or _N_FEATURES[method]
    plan = analysis.Plan(
        groups=groups,
        n_groups=max(len(names), 1),
        samples=samples,
        recount=resample == "counts",
        equal_weights=equal_weights,
        kind=bootstrap,
        n_features=n_features,
        n_axes=n_components,
        n_replicates=n_replicates,
    )
    found = (analysis.of_counts if method == "ca" else analysis.of_values)(values, plan, provenance.generator(rng))
    if lacking := [name for name, df in zip(names, found.rows.df, strict=False) if np.isnan(df)]:
        warnings.warn(
            f"These have no region, as nearly all their counts come from one or two {resample}: {lacking}.",
            stacklevel=3,
        )

    params = {
        **{"groupby": groupby, "sample_key": sample_key, "condition_key": condition_key, "mod": source.name},
        **{"layer": layer, "method": method, "bootstrap": bootstrap, "resample": resample},
        **{"equal_weights": equal_weights, "n_replicates": n_replicates, "n_features": n_features},
    }
    for name in filter(None, [groupby, *([sample_key, condition_key] if samples else [])]):
        provenance.labels(name)
    write_correspondence(provenance, source, keys, found, names, params)
    return data if copy else None


def _check_resampling(
    resample: str, method: str, is_table: bool, sample_key: str | None, condition_key: str | None, equal_weights: bool
) -> None:
    checks.one_of("resample", resample, ("counts", "cells", "samples"))
    if is_table and resample != "counts":
        raise ValueError(f"A plain table has only counts to resample. To resample {resample}, name a `groupby`.")
    if method == "pca" and (resample == "counts" or equal_weights):
        raise ValueError("PCA resamples cells or samples and weighs every cell alike. For more, use method='ca'.")
    if resample == "samples" and sample_key is None:
        raise ValueError("To resample samples, name their column of obs with `sample_key`.")
    if resample != "samples" and (condition_key is not None or equal_weights):
        raise ValueError("`condition_key` and `equal_weights` are for resampling samples. Give a `sample_key`.")


def _require_counts(values: Values, mod: str, resample: str) -> None:
    if not values.found.is_linear or (resample == "counts" and values.found.scale != "counts"):
        holds = {"log": "logarithms or fractions", "scaled": "negative values"}.get(values.found.scale, "fractions")
        raise ValueError(
            f"Correspondence analysis needs counts, and modality {mod!r} holds {holds}. "
            "Name the `layer` of raw counts, or use method='pca'."
        )


def _rows(
    data: store.Data, mod: store.Modality, values: Values, groupby: str | None, method: str
) -> tuple[np.ndarray, list[str]]:
    """Each of the modality's cells' row of the table, or -1, and the rows' names."""
    measured = values.found.n_detected > 0
    if groupby is None and method == "pca":
        checks.enough_cells(int(measured.sum()), f"Modality {mod.name!r}")
        return measured - 1, []
    if groupby is None:
        codes, names = np.arange(len(measured)), mod.adata.obs_names
    else:
        grouping = store.labels(data, groupby)
        codes, names = grouping.codes[mod.rows], grouping.categories
    used = measured & (codes >= 0)
    present = np.unique(codes[used])
    if not 2 <= len(present) <= _MOST_ROWS:
        raise ValueError(
            f"The table must have from 2 to {_MOST_ROWS:,} rows with counts, and it has {len(present):,}. "
            "Name a column of clusters or cell types as `groupby`."
        )
    return np.where(used, np.searchsorted(present, codes), -1), list(names[present])


def _samples(
    data: store.Data, mod: store.Modality, used: np.ndarray, sample_key: str | None, condition_key: str | None
) -> Units:
    """The samples that have any of the cells used, each in its condition."""

    def codes_of(key: str | None, argument: str) -> np.ndarray:
        found = store.labels(data, str(key), argument)[mod.rows][used].remove_unused_categories()
        if missing := np.count_nonzero(found.codes < 0):
            raise ValueError(f"`{argument}` is {key!r}, which is missing for {missing:,} cells. Label or remove them.")
        return found.codes.astype(np.int64)

    samples = codes_of(sample_key, "sample_key")
    conditions = np.zeros_like(samples) if condition_key is None else codes_of(condition_key, "condition_key")
    by_sample = pd.Series(conditions).groupby(samples)
    if (by_sample.nunique() > 1).any():
        raise ValueError(
            f"Some samples of {sample_key!r} are in several conditions of {condition_key!r}. In a paired design "
            "leave `condition_key` out: each donor is then drawn with all its conditions."
        )
    strata = by_sample.first().to_numpy()
    if (fewest := np.bincount(strata).min()) < FEWEST_UNITS:
        where = "" if condition_key is None else " in each condition"
        raise ValueError(
            f"Resampling samples needs at least {FEWEST_UNITS}{where}, and {sample_key!r} has {fewest}. "
            "resample='cells' works, but says nothing about other samples."
        )
    if len(strata) < _ADVISED_SAMPLES:
        warnings.warn(f"With only {len(strata)} samples the regions are wide and their level is rough.", stacklevel=4)
    codes = np.full(len(used), -1)
    codes[used] = samples
    return Units(codes, strata)
