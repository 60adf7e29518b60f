"""Cell Ranger's output: an .h5 file, or a folder of matrix, features and barcodes, as it comes or as GEO renames it."""

from __future__ import annotations

import csv
import re
from contextlib import suppress
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import io, sparse

_MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz)?$")
_RAW = re.compile(r"(?<![a-z])raw(?=_(feature|peak|gene)_bc_matri)")
_FILTERED = re.compile(r"(?<!un)filtered")


class Unreadable(ValueError):
    """A fault in a file that our own message explains."""


def read_h5(path: Path) -> AnnData:
    """Every feature type of a Cell Ranger .h5 file."""
    import scanpy

    with h5py.File(path, "r") as file:
        genomes = [name for name, group in file.items() if isinstance(group, h5py.Group) and "indptr" in group]
    if not genomes:
        raise Unreadable("it is not a Cell Ranger matrix. If it is an .h5ad or .h5mu, give it that ending")
    if len(genomes) == 1:
        return scanpy.read_10x_h5(path, gex_only=False)
    return anndata.concat([scanpy.read_10x_h5(path, genome=genome) for genome in genomes], axis=1)


def find_matrix(folder: Path) -> Path:
    """The one matrix in or below a folder. Of Cell Ranger's whole `outs`, that is the filtered one, best as .h5."""
    found = [path for path in folder.rglob("*matrix.mtx*") if _MATRIX.match(path.name)]
    found += folder.rglob("*_bc_matri*.h5")
    names = sorted(str(path.relative_to(folder)) for path in found if path.name[0] != ".")
    names = [name for name in names if "_tf_bc_" not in name]  # Cell Ranger ATAC's motifs
    names = [name for name in names if _FILTERED.search(name)] or names
    names = [name for name in names if f"{Path(name).parent}.h5" not in names]
    if not names:
        raise Unreadable("it holds no matrix.mtx or matrix.mtx.gz. Name a Cell Ranger matrix folder or a data file")
    if len(names) > 1:
        raise Unreadable(f"it holds several matrices ({', '.join(names[:4])}). Name one, or each as an input")
    return folder / names[0]


def filtered_twin(path: Path) -> Path | None:
    """If a path's name says that it is an unfiltered matrix, where Cell Ranger puts the filtered one."""
    if path.is_dir() and path.suffix.lower() != ".zarr" and not _RAW.search(path.name):
        with suppress(Unreadable):
            path = find_matrix(path)
    own = [path, *path.parents[:2]] if _MATRIX.match(path.name) else [path]  # old folders hold one for each genome
    for part in own:
        if _RAW.search(part.name) and not re.search("(?<!un)filtered|cellbender", part.name.lower()):
            return part.with_name(_RAW.sub("filtered", part.name))
    return None


def read_mtx(matrix: Path) -> AnnData:
    """A matrix file, with the features and barcodes beside it that share its prefix."""
    prefix = match[1] if (match := _MATRIX.match(matrix.name)) else ""
    features = _table(matrix.parent, prefix, "features.tsv", "genes.tsv", "peaks.bed")
    barcodes = _table(matrix.parent, prefix, "barcodes.tsv")[0]
    counts = sparse.csr_matrix(io.mmread(matrix).T, dtype=np.float32)
    if counts.shape != (len(barcodes), len(features)):
        raise Unreadable(
            f"the matrix has {counts.shape[1]:,} features and {counts.shape[0]:,} cells, but "
            f"{len(features):,} features and {len(barcodes):,} barcodes are listed. "
            "Fetch the three files again, from one run"
        )
    return AnnData(counts, obs=pd.DataFrame(index=barcodes.to_numpy()), var=_var(features))


def _table(folder: Path, prefix: str, *names: str) -> pd.DataFrame:
    for path in (folder / f"{prefix}{name}{ending}" for name in names for ending in (".gz", "")):
        if path.exists():
            return pd.read_csv(path, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE)
    raise Unreadable(f"{prefix}{names[0]} is missing. Put it beside the matrix")


def _var(table: pd.DataFrame) -> pd.DataFrame:
    """The columns are id, name, type and, from Cell Ranger ARC, a position. Cell Ranger ATAC has the position alone."""
    if table.shape[1] == 3 and table[1].str.isdigit().all() and table[2].str.isdigit().all():
        return pd.DataFrame({"feature_types": "Peaks"}, index=(table[0] + ":" + table[1] + "-" + table[2]).to_numpy())
    if 2 in table and (table[2] == "").any():
        raise Unreadable("the list of features is cut short. Copy or download it again")
    var = pd.DataFrame({"gene_ids": table[0], "feature_types": table.get(2, "Gene Expression")})
    if table.shape[1] >= 6:
        var["interval"] = (table[3] + ":" + table[4] + "-" + table[5]).where(table[3] != "", "NA")
    return var.set_axis(table.get(1, table[0]).to_numpy())
