"""From a path to an AnnData or a MuData."""

from __future__ import annotations

import tarfile
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import anndata
import h5py
import mudata
import zarr
from anndata import AnnData

from ..store import Data, modalities
from ..store.building import assemble, quietly, split_modalities
from . import tenx

_ANNOTATIONS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")


def read(path: str | PathLike[str], *, backed: bool = False) -> Data:
    """Read Cell Ranger's output, or an .h5mu, .h5ad or .zarr file.

    Data with several feature types becomes a MuData with a modality for each: `rna`, `atac`, `prot`. In Cell Ranger's
    output, repeated gene names get a suffix, as `var_names_make_unique` gives it.

    Parameters
    ----------
    path
        A Cell Ranger .h5 file; its matrix folder, also as a .tar.gz or with GEO's prefixed or uncompressed names (if
        samples share a folder, name one's matrix file); or an .h5mu, .h5ad or .zarr.
    backed
        Leave X and the layers of an .h5mu, .h5ad or .zarr on disk, to be streamed whenever they are needed.

    Examples
    --------
    >>> mdata = cf.read("filtered_feature_bc_matrix.h5")  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")
    try:
        with quietly():
            return _read(path, backed)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        remedy = (
            "" if isinstance(error, tenx.Unreadable) else " If it is cut short or damaged, copy or download it again."
        )
        raise ValueError(f"Cannot read {path}: {str(error).strip().rstrip('.')}.{remedy}") from error


def _read(path: Path, backed: bool) -> Data:
    name = path.name.lower()
    if name.endswith((".h5mu", ".h5ad", ".zarr")):
        return _read_container(path, backed)
    if name.endswith(".h5"):
        adata = tenx.read_h5(path)
    elif name.endswith((".tar.gz", ".tgz", ".tar")):
        with tempfile.TemporaryDirectory() as folder, tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
            adata = tenx.read_mtx(tenx.find_matrix(Path(folder)))
    elif path.is_dir() or name.endswith((".mtx", ".mtx.gz")):
        adata = tenx.read_mtx(tenx.find_matrix(path) if path.is_dir() else path)
    else:
        raise tenx.Unreadable(
            "its format is unknown. Give a Cell Ranger .h5 file or matrix folder, or .h5mu, .h5ad, .zarr"
        )
    data = split_modalities(adata)
    for mod in modalities(data):
        mod.adata.var_names_make_unique()
    return data if isinstance(data, AnnData) else assemble(data.mod)


def _read_container(path: Path, backed: bool) -> Data:
    root = zarr.open_group(path, mode="r") if path.is_dir() else h5py.File(path, "r")
    if "mod" not in root:
        if backed:
            return _on_disk(root)
        return split_modalities(anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path))
    if not backed and "encoding-type" in root.attrs:
        return mudata.read_zarr(path) if path.is_dir() else mudata.read_h5mu(path)
    order = root["mod"].attrs.get("mod-order", list(root["mod"]))
    mdata = assemble({str(name): _on_disk(root["mod"][name], backed) for name in order})
    whole = _annotations(root)
    if not whole["obs"].index.equals(mdata.obs_names):
        mdata = mdata[whole["obs"].index]
    mdata.obs = whole["obs"]
    for slot in ("obsm", "obsp", "uns"):
        getattr(mdata, slot).update({key: value for key, value in whole.get(slot, {}).items() if key not in mdata.mod})
    return mdata


def _annotations(group: Any) -> dict[str, Any]:
    return {slot: anndata.io.read_elem(group[slot]) for slot in _ANNOTATIONS if slot in group}


def _on_disk(group: Any, backed: bool = True) -> AnnData:
    """An AnnData whose matrices are, if `backed`, still in the file."""

    def matrix(element: Any) -> Any:
        if not backed:
            return anndata.io.read_elem(element)
        return element if hasattr(element, "shape") else anndata.io.sparse_dataset(element)

    layers = {name: matrix(group["layers"][name]) for name in group.get("layers", ())}
    return AnnData(matrix(group["X"]) if "X" in group else None, layers=layers, **_annotations(group))
