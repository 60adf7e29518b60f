"""Writing files whole or not at all."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import zarr
from mudata import MuData
from scipy import sparse

from ..store import Data
from ..store.building import quietly

_ENTRIES_PER_CHUNK = 1 << 20
_FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A hidden folder to write into. What it holds moves to `folder` once all is written, and is lost otherwise."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stage = tempfile.TemporaryDirectory(prefix=".partial-", dir=folder)
        except OSError as error:
            raise type(error)(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
        with stage:
            yield Path(stage.name)
            for path in list(Path(stage.name).iterdir()):
                path.replace(folder / path.name)
    except BaseException:
        for path in made:
            with suppress(OSError):
                path.rmdir()
        raise


def write(data: Data, path: Path) -> None:
    """Write an .h5mu or .h5ad file that both supported stacks can read."""
    with quietly(), anndata.settings.override(allow_write_nullable_strings=True):
        data.write(path)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = table.select_dtypes(exclude=["number", "bool"]).astype("string")
    safe = table.assign(**{name: text[name].str.replace(_FORMULA_START, "'", regex=True) for name in text})
    safe.to_csv(path, index=False, float_format="%.5g", encoding="utf-8-sig")


def write_streamed(mdata: MuData, counts: Mapping[str, Iterator[sparse.csr_array]], path: str | PathLike[str]) -> None:
    """Write a zarr store in which each modality's X arrives in blocks of rows."""
    with staged(Path(path).parent) as stage, quietly():
        mdata.write_zarr(stage / Path(path).name)
        root = zarr.open_group(stage / Path(path).name, mode="a", use_consolidated=False)
        quick = (  # it reads 2.5 times as fast as the default
            zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
            if root.metadata.zarr_format == 3
            else {"id": "blosc", "cname": "lz4"}
        )
        for name, blocks in counts.items():
            group, ends = root["mod"][name].create_group("X", overwrite=True), [np.zeros(1, dtype=np.int64)]
            group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": mdata[name].shape})
            data, indices = (
                group.create_array(part, shape=(0,), dtype=dtype, chunks=(_ENTRIES_PER_CHUNK,), compressors=quick)
                for part, dtype in (("data", "float32"), ("indices", "int32"))
            )
            for block in blocks:
                data.append(block.data)
                indices.append(block.indices)
                ends.append(block.indptr[1:] + ends[-1][-1])
            group.create_array("indptr", data=np.concatenate(ends))
        zarr.consolidate_metadata(root.store)
