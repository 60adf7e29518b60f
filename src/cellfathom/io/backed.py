"""Containers that know which files their counts are in, and whose own ways of writing spare those files.

anndata and mudata empty their target before they write. That would destroy counts that are only there.
"""

from __future__ import annotations

from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

import zarr
from anndata import AnnData
from mudata import MuData

from ..store import Data
from ..store.building import matrices_of, parts_of
from ..store.on_disk import is_lazy
from .writing import replacing, write_container


class BackedAnnData(AnnData):
    """An AnnData with counts in the files `sources`. Its views and copies are such objects too."""

    sources: frozenset[Path] = frozenset()

    def __getitem__(self, index: Any) -> Any:
        return guarded(super().__getitem__(index), self.sources)

    def copy(self, filename: str | PathLike[str] | None = None) -> AnnData:
        """A copy, which shares the counts on disk."""
        return guarded(super().copy(filename), self.sources)

    def write_h5ad(self, filename: str | PathLike[str] | None = None, **options: Any) -> None:
        """Write an .h5ad file, whole or not at all, to any path but that of the counts."""
        _write(self, filename, as_zarr=False, **options)

    write = write_h5ad

    def write_zarr(self, store: Any, **options: Any) -> None:
        """Write a zarr store, whole or not at all, to any path but that of the counts."""
        _write(self, store, as_zarr=True, **options)


class BackedMuData(MuData):
    """A MuData with a `BackedAnnData` among its modalities. Its views and copies are such objects too."""

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return guarded(part) if isinstance(part, MuData) else part

    def copy(self, filename: str | PathLike[str] | None = None) -> MuData:
        """A copy, which shares the counts on disk."""
        return guarded(super().copy(filename))

    def write_h5mu(self, filename: str | PathLike[str] | None = None, **options: Any) -> None:
        """Write an .h5mu file, whole or not at all, to any path but that of the counts."""
        _write(self, filename, as_zarr=False, **options)

    write = write_h5mu

    def write_zarr(self, store: Any, **options: Any) -> None:
        """Write a zarr store, whole or not at all, to any path but that of the counts."""
        _write(self, store, as_zarr=True, **options)


def guarded(data: Any, sources: Collection[Path] = ()) -> Any:
    """Turn a container that still needs counts from `sources` into a backed one, in place. Others stay as they are."""
    if isinstance(data, MuData):
        for adata in data.mod.values():
            guarded(adata, sources)
        if sources_of(data):
            data.__class__ = BackedMuData
        elif isinstance(data, BackedMuData):  # mudata 0.3 copies into the class of the original
            data.__class__ = MuData
    elif isinstance(data, AnnData) and sources and (data.is_view or any(map(is_lazy, matrices_of(data).values()))):
        data.__class__ = BackedAnnData
        data.sources |= frozenset(sources)
    return data


def sources_of(data: Data) -> set[Path]:
    """The files and stores that hold a container's counts, as far as `cf.read` opened them."""
    return {path for adata in parts_of(data).values() if isinstance(adata, BackedAnnData) for path in adata.sources}


def is_within(path: Path, other: Path) -> bool:
    """Whether a path is another or lies in it, whatever links or spellings lead there."""
    path = path.resolve()
    return other.exists() and any(place.exists() and place.samefile(other) for place in (path, *path.parents))


def _write(data: Data, target: Any, *, as_zarr: bool, **options: Any) -> None:
    if target is None:
        raise ValueError("Give the path to write to.")
    if (path := _local_path(target)) is None:
        write_container(data, target, as_zarr=as_zarr, **options)
        return
    for source in sources_of(data):
        if is_within(path, source) or is_within(source, path):
            raise ValueError(
                f"The counts are still in {source}, and writing to {path} would destroy them. Write to another path, "
                "or replace the file safely with cf.write(data, path)."
            )
    with replacing(path) as new:
        write_container(data, new, as_zarr=as_zarr, **options)


def _local_path(target: Any) -> Path | None:
    """Where on this machine a target lies. zarr also takes URLs, and stores of its own."""
    if isinstance(target, zarr.storage.LocalStore):
        return target.root
    if not isinstance(target, str | PathLike):
        return None
    text = str(target).removeprefix("file://")
    return None if "://" in text else Path(text).expanduser()
