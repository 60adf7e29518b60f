"""Making containers: from modalities, and from one table that holds several feature types."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .kinds import feature_types, modality_name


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
            layers = {key: layer.copy() for key, layer in part.layers.items() if key is not None}
            mods[name] = AnnData(part.X.copy(), adata.obs[[]], part.var.copy(), varm=dict(part.varm), layers=layers)
    mdata = assemble(mods)
    mdata.obs = adata.obs.copy()
    for slot in ("obsm", "obsp", "uns"):
        getattr(mdata, slot).update({key: value for key, value in getattr(adata, slot).items() if key not in mods})
    return mdata
