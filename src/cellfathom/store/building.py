"""Making containers: from modalities, and from one table that holds several feature types."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .containers import Data
from .kinds import feature_types, modality_name

ANNOTATIONS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")
MAPS = ("obsmap", "varmap")


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the containers' notices about their own future defaults and about names that repeat across modalities."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=FutureWarning, module="mudata")
        warnings.filterwarnings("ignore", message=".*names are not unique|Cannot join columns|.*zarr|.*Zarr")
        yield


def assemble(mods: Mapping[str, AnnData]) -> MuData:
    """A MuData of some modalities."""
    with quietly():
        return MuData(dict(mods))


def reassemble(mdata: MuData, mods: Mapping[str, AnnData]) -> MuData:
    """Other modalities of the same cells, with what `mdata` says of those cells. No counts are copied."""
    new = assemble(mods)
    rows = mdata.obs_names.get_indexer(new.obs_names)
    new.obs, new.uns = mdata.obs.iloc[rows].copy(), dict(mdata.uns)
    for key in (key for key in mdata.obsm if key not in mdata.mod and key not in mods):
        new.obsm[key] = getattr(mdata.obsm[key], "iloc", mdata.obsm[key])[rows]
    for key, pairs in mdata.obsp.items():
        new.obsp[key] = pairs[rows][:, rows]
    return new


def refill(data: Data, contents: Data) -> Data:
    """Make `data` hold what `contents`, a copy, holds. The containers have no public way to remove cells in place."""
    vars(data).clear()
    with quietly():
        if isinstance(data, AnnData):
            raw = None if contents.raw is None else {"X": contents.raw.X, **slots_of(contents.raw, ("var", "varm"))}
            AnnData.__init__(data, contents.X, layers=layers_of(contents), raw=raw, **slots_of(contents))
        else:
            MuData.__init__(data, dict(contents.mod), **slots_of(contents, ANNOTATIONS + MAPS))
    return data


def without_counts(data: Data) -> Data:
    """The annotations and results alone: no X, layers or `raw`."""
    with quietly():
        if isinstance(data, AnnData):
            return AnnData(**slots_of(data))
        return MuData(
            {name: without_counts(adata) for name, adata in data.mod.items()}, **slots_of(data, ANNOTATIONS + MAPS)
        )


def slots_of(data: Any, slots: tuple[str, ...] = ANNOTATIONS) -> dict[str, Any]:
    """Some slots as arguments for a new container. Tables are copied, and arrays shared."""
    return {slot: getattr(data, slot).copy() if slot in ("obs", "var") else dict(getattr(data, slot)) for slot in slots}


def layers_of(adata: AnnData) -> dict[str, Any]:
    """The layers, without X, which newer versions of anndata list among them."""
    return {name: adata.layers[name] for name in adata.layers if name is not None}


def split_modalities(adata: AnnData) -> AnnData | MuData:
    """Make a modality of each feature type of an AnnData, as `var["feature_types"]` tells them.

    Gene expression becomes `rna`, peaks `atac` and antibodies `prot`. With one type, `adata` is returned as it is.

    Examples
    --------
    >>> import anndata, numpy
    >>> adata = anndata.AnnData(numpy.ones((3, 2)), var={"feature_types": ["Gene Expression", "Peaks"]})
    >>> list(cf.split_modalities(adata).mod)
    ['rna', 'atac']
    """
    types = feature_types(adata.var)
    names = pd.Series([] if types is None else types.map({kind: modality_name(kind) for kind in types.unique()}))
    if names.nunique() < 2:
        return adata
    mods = {}
    for name in names.unique():
        with quietly():
            part = adata[:, (names == name).to_numpy()]
            layers = {key: layer.copy() for key, layer in layers_of(part).items()}
            counts = None if adata.X is None else part.X.copy()
            mods[name] = AnnData(counts, adata.obs[[]], part.var.copy(), varm=dict(part.varm), layers=layers)
            if adata.raw is not None and (raw_types := feature_types(adata.raw.var)) is not None:
                own = raw_types.isin(part.var["feature_types"].astype(str)).to_numpy()
                mods[name].raw = AnnData(adata.raw.X[:, own], var=adata.raw.var[own])
    mdata = assemble(mods)
    mdata.obs = adata.obs.copy()
    for slot in ("obsm", "obsp", "uns"):
        getattr(mdata, slot).update({key: value for key, value in getattr(adata, slot).items() if key not in mods})
    return mdata
