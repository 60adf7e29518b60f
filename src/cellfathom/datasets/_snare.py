from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from ..store.building import assemble

CACHE_VARIABLE = "CELLFATHOM_DATA"
SOURCE = (
    "https://raw.githubusercontent.com/PeterZZQ/scMoMaT/"
    "dbd954de4b1be415cdea543baf2856df0fda6992/data/real/MOp_5batches/"
)
CHECKSUMS = {
    "GxC1.npz": "44e48e6243954feafe0541f33b6b116093ca1ed4a25fc2f3ca146d89d1ab1bab",
    "RxC1.npz": "59d6f46dc4e908194bfc859b7773bc666d96ab74d9386b0a8f92d6b29dfcacf7",
    "genes.txt": "9d722d1d281f5ff152dc8a1fb257fec883b8aa28ea3f4f79783d0595dd8b4833",
    "regions.txt": "d77319b1ad8a51af2c97ffa5d23d5458e95356b1926e9ae4e0ab821cc7e492a3",
    "meta_c1.csv": "05ea13be8042f66ee51516ccf9fd28ca43972498a69748a9e89b5b1ca280b037",
}
_COLUMNS = {"Ident": "cell_type", "cluster (remapped)": "cell_type_coarse", "Batch": "batch"}


def snare_cortex() -> MuData:
    """SNARE-seq of the adult mouse cortex: raw counts of 1,677 genes and 25,734 peaks in 10,309 cells.

    The data is from Chen, Lake and Zhang (2019), with the features that the authors of scMoMaT selected. The first call
    downloads 6 MB from their repository. The files are checked against their checksums and kept in the folder
    `snare_cortex` of your cache, or of the folder that the environment variable `CELLFATHOM_DATA` names.

    Returns
    -------
    The modalities `rna` and `atac`, with `cell_type`, `cell_type_coarse` and `batch` in `obs`. The type `Mis` is
    miscellaneous cells.

    Examples
    --------
    >>> mdata = cf.datasets.snare_cortex()  # doctest: +SKIP
    """
    import pooch

    folder = Path(os.environ.get(CACHE_VARIABLE) or pooch.os_cache("cellfathom")).expanduser() / "snare_cortex"
    cache = pooch.create(folder, SOURCE, registry=CHECKSUMS)
    for name in CHECKSUMS:
        try:
            cache.fetch(name)
        except (OSError, ValueError) as error:
            raise OSError(
                f"Could not fetch {SOURCE}{name} ({error}). Try again, or download it yourself into {folder}. "
                f"To use another folder, name it in the environment variable {CACHE_VARIABLE}."
            ) from error

    obs = pd.read_csv(folder / "meta_c1.csv", index_col=0, dtype=str).rename_axis(None)
    genes, regions = ((folder / name).read_text().split() for name in ("genes.txt", "regions.txt"))
    peaks = ["{}:{}-{}".format(*region.rsplit("_", 2)) for region in regions]
    mods = {}
    for name, file, features in (("rna", "GxC1.npz", genes), ("atac", "RxC1.npz", peaks)):
        counts = sparse.csr_matrix(sparse.load_npz(folder / file).T, dtype=np.float32)
        mods[name] = AnnData(counts, obs[[]], pd.DataFrame(index=features))
    mdata = assemble(mods)
    mdata.obs = obs[list(_COLUMNS)].rename(columns=_COLUMNS).astype("category")
    return mdata
