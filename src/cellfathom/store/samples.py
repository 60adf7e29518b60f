"""Several samples as one data set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from .building import assemble, quietly
from .containers import Data, Modality, modalities

_LEAST_SHARED_GENES = 0.5


def names_of(paths: Sequence[Path]) -> list[str]:
    """A name for each input: the last part of the paths in which they all differ, such as the folder above `outs`."""
    parts = [path.resolve().parts for path in paths]
    if len(set(parts)) < len(parts):
        raise ValueError("An input is given twice. Give each sample once.")
    for back in range(1, min(map(len, parts)) + 1):
        names = [Path(part[-back].removesuffix(".gz")).stem if back == 1 else part[-back] for part in parts]
        if len(set(names)) == len(names):
            return names
    return [f"sample{i + 1}" for i in range(len(paths))]


def concatenate(samples: Mapping[str, Data]) -> tuple[Data, str]:
    """Join samples, with each one's name after its barcodes. Also returns the new column of `obs` that names them."""
    found = {sample: {mod.name: mod for mod in modalities(data)} for sample, data in samples.items()}
    mods = {}
    for name in dict.fromkeys(name for own in found.values() for name in own):
        parts = {sample: own[name] for sample, own in found.items() if name in own}
        _require_same_features(name, parts)
        with quietly():
            joined = anndata.concat(
                {sample: mod.adata for sample, mod in parts.items()}, index_unique="_", merge="same"
            )
        mods[name] = joined
    tables = [data.obs.set_axis(data.obs_names + f"_{sample}") for sample, data in samples.items()]
    data = assemble(mods) if len(mods) > 1 else next(iter(mods.values()))
    obs = pd.concat(tables)
    column = _free_column(obs)
    obs[column] = pd.Categorical(np.repeat(list(samples), [len(table) for table in tables]), list(samples))
    if isinstance(data, AnnData):
        obs = obs.join(data.obs.drop(columns=obs.columns, errors="ignore"))
    data.obs = obs.loc[data.obs_names].apply(
        lambda values: values.convert_dtypes() if values.dtype == object else values
    )
    return data, column


def label_by_suffix(data: Data) -> str:
    """Name each cell's sample after the number that `cellranger aggr` gave its barcode, and return the new column."""
    suffixes = data.obs_names.to_series().str.extract(r"-(\d+)$")[0]
    if suffixes.isna().any() or suffixes.nunique() < 2:
        raise ValueError(
            f"The barcodes do not end in -1, -2 and so on (the last is {data.obs_names[-1]!r}), so they name no "
            "samples. Use --batch-key, or give each sample as an input."
        )
    column = _free_column(data.obs)
    data.obs[column] = pd.Categorical(suffixes.to_numpy(), sorted(suffixes.unique(), key=int))
    return column


def _free_column(obs: pd.DataFrame) -> str:
    return next(name for name in ("sample", *(f"sample_{i}" for i in range(2, obs.shape[1] + 3))) if name not in obs)


def _require_same_features(name: str, parts: Mapping[str, Modality]) -> None:
    """Peaks must be the very same. Genes and proteins are cut to those in common, if that is most of them."""
    (first, mod), *others = parts.items()
    for sample, other in others:
        shared = len(mod.adata.var_names.intersection(other.adata.var_names))
        share = shared / max(mod.adata.var_names.nunique(), other.adata.var_names.nunique())
        if mod.kind == "atac" and share < 1:
            raise ValueError(
                f"The peak sets of {first!r} and {sample!r} differ ({shared:,} peaks in common), and joining them "
                "would make a false batch effect. Count all samples on one set of peaks, as cellranger-arc aggr does."
            )
        if share < _LEAST_SHARED_GENES:
            raise ValueError(
                f"{first!r} and {sample!r} have only {shared:,} features of {name!r} in common. "
                "Count all samples against one reference."
            )
