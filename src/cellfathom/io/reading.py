"""From a path to an AnnData or a MuData."""

from __future__ import annotations

import math
import tarfile
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import anndata
from anndata import AnnData

from ..core import checks
from ..store import Data, tags
from ..store.building import ANNOTATIONS, assemble, quietly, split_modalities
from . import tenx
from .elements import open_root, require_whole, stored_matrices
from .lazy import read_lazy, read_mudata, read_slots
from .reattaching import reattach


def read(
    path: str | PathLike[str], *, backed: bool | Literal["dask"] = False, counts: str | PathLike[str] | None = None
) -> Data:
    """Read Cell Ranger's output, or an .h5mu, .h5ad or .zarr file.

    Data with several feature types becomes a MuData with a modality for each: `rna`, `atac`, `prot`. In Cell Ranger's
    output, repeated gene names get a suffix, as `var_names_make_unique` gives it.

    Parameters
    ----------
    path
        A Cell Ranger .h5 file; its matrix folder, also as a .tar.gz or with GEO's prefixed or uncompressed names (if
        samples share a folder, name one's matrix file); or an .h5mu, .h5ad or .zarr.
    backed
        Leave X and the layers of an .h5mu, .h5ad or .zarr on disk, to be streamed whenever they are needed. With
        `"dask"` they become Dask arrays, so that passes over them run on your Dask cluster.
    counts
        The result of `cellfathom run --stream` holds no counts, and gets them from the run's input, where they stay on
        disk. If that input has moved, give its new path here.

    Examples
    --------
    >>> mdata = cf.read("filtered_feature_bc_matrix.h5")  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    checks.one_of("backed", backed, (False, True, "dask"))
    require(path)
    if backed and not is_container(path):
        raise ValueError(f"Only an .h5mu, .h5ad or .zarr can stay on disk. Read {path} without `backed`, and save it.")
    if is_container(path) and not backed:
        checks.fits_in_memory(bytes_of_counts(path), "Reading the counts", "Leave them on disk, with backed=True.")
    with _explained(path), quietly():
        warnings.simplefilter("ignore", anndata.OldFormatWarning)
        if backed:
            data = read_lazy(path, dask=backed == "dask")
        else:
            data = _read_container(path) if is_container(path) else _read_tenx(path)
    reattach(data, path, moved_to=None if counts is None else Path(counts).expanduser(), dask=backed == "dask")
    if "prot" in getattr(data, "mod", {}) and tags.hashtags_among(data["prot"].var_names).any():
        advice = "Modality 'prot' holds hashtags among its antibodies. Remove them before you make a map."
        warnings.warn(advice, tags.TagWarning, stacklevel=2)
    return data


def require(path: Path) -> None:
    """Refuse a path that leads nowhere."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")


def is_container(path: Path) -> bool:
    """Whether a path names a saved AnnData or MuData."""
    return path.name.lower().endswith((".h5mu", ".h5ad", ".zarr"))


def bytes_of_counts(path: Path) -> int:
    """The memory that a container's X, layers and `raw` would take, from its metadata alone."""
    with _explained(path), quietly(), _opened(path) as root:
        arrays = [m for e in stored_matrices(root) for m in ([e] if hasattr(e, "shape") else map(e.__getitem__, e))]
        return sum(math.prod(array.shape or [0]) * array.dtype.itemsize for array in arrays)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, PermissionError, ImportError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        is_ours = isinstance(error, tenx.Unreadable)
        remedy = "" if is_ours else " If it is cut short or damaged, copy or download it again."
        raise ValueError(f"Cannot read {path}: {' '.join(str(error).split()).rstrip('.')}.{remedy}") from error


def _opened(path: Path) -> Any:
    return nullcontext(open_root(path)) if path.is_dir() else open_root(path)


def _read_container(path: Path) -> Data:
    with _opened(path) as root:
        require_whole(root)
        if "mod" in root:
            return read_mudata(root, _read_modality)
    return split_modalities(anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path))


def _read_modality(group: Any) -> AnnData:
    """In place of mudata's readers, which refuse the first .h5mu files and, in 0.3, leave out a zarr store's `raw`."""
    return AnnData(**read_slots(group, (*ANNOTATIONS, "X", "layers", "raw")))


def _read_tenx(path: Path) -> Data:
    name = path.name.lower()
    if path.is_dir():
        return _read_tenx(tenx.find_matrix(path))
    if name.endswith((".tar.gz", ".tgz", ".tar")):
        with tempfile.TemporaryDirectory() as folder, tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
            return _read_tenx(Path(folder))
    if not name.endswith((".h5", ".mtx", ".mtx.gz")):
        raise tenx.Unreadable(
            "its format is unknown. Give a Cell Ranger .h5 file or matrix folder, or .h5mu, .h5ad, .zarr"
        )
    data = split_modalities(tenx.read_h5(path) if name.endswith(".h5") else tenx.read_mtx(path))
    for adata in [data] if isinstance(data, AnnData) else data.mod.values():
        adata.var_names_make_unique()
    return data if isinstance(data, AnnData) else tags.split_hashtags(assemble(data.mod))
