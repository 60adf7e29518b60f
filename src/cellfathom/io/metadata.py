"""A table of the user's about the cells."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from ..store import Data, write_obs
from .tables import BARCODE, match_columns, read_table

_MISSING = ("", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null")
_NUMBER = r"(?ai)[-+]?(?:(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf)"  # 007 is a name
_WITH_MARKS = r"[-+\u2212]?\d[\d.,'\u2019\s]*(?:[eE][-+]?\d+)?"
_MOST_DIGITS = 15


def read_metadata(path: Path, samples: Collection[str] = ()) -> pd.DataFrame:
    """A table by barcode. Columns of numbers and of TRUE and FALSE become such, and all others are labels.

    If the table names one of several `samples` for each cell, that is put after the barcode, as it is in the data.
    """
    table = read_table(path, BARCODE)
    if table.shape[1] < 2:
        raise ValueError(f"{path} has no column beside the barcodes. Separate columns by commas, semicolons or tabs.")
    is_header = table.drop(columns="barcode").apply(lambda text: text == text.name).all(axis=1)  # of joined files
    table = table[~is_header].drop_duplicates()
    barcodes = table.pop("barcode")
    if len(samples) > 1 and (found := match_columns(table.columns, {"sample": ()})):
        own = table.iloc[:, found["sample"]]
        if own.isin(samples).any():
            is_plain = [
                not cell.endswith(f"_{sample}") and cell != "" for cell, sample in zip(barcodes, own, strict=True)
            ]
            barcodes, table = barcodes.mask(is_plain, barcodes + "_" + own), table.drop(columns=own.name)
    if (barcodes == "").any():
        raise ValueError(f"Line {barcodes.index[barcodes == ''][0]} of {path} has no barcode. Fill it in or delete it.")
    if len(again := barcodes[barcodes.duplicated()]):
        raise ValueError(f"Line {again.index[0]} of {path} describes {again.iloc[0]!r} again. Keep one row for a cell.")
    if unfit := [name for name in table if name in ("_index", ".")]:
        raise ValueError(f"A column named {unfit[0]!r} cannot be saved. Rename it in {path}.")
    table = pd.DataFrame({name: _typed(table[name], path) for name in table}).set_axis(barcodes.to_numpy())
    if (names := table.columns.str.replace("/", "_")).has_duplicates:
        raise ValueError(f"A column's name cannot hold '/'. Rename it in {path}.")
    return table.set_axis(names, axis=1)


def add_metadata(data: Data, table: pd.DataFrame, source: str) -> None:
    """Write a table's columns to `obs`. Barcodes may differ in letter case and in a last `-1`."""
    cells = data.obs_names
    if not cells.is_unique:
        raise ValueError(f"The data's barcodes repeat, so {source} cannot be matched to them. Make them unique.")
    rows = table.index.get_indexer(cells)
    if (rows < 0).any():
        ours, theirs = (
            names.str.casefold().str.replace(r"[-.]1(?=$|_)", "", regex=True) for names in (cells, table.index)
        )
        rows = theirs.get_indexer(ours) if ours.is_unique and theirs.is_unique else rows
    if (rows < 0).all():
        raise ValueError(
            f"No barcode of {source} (such as {table.index[0]!r}) is among the cells (such as {cells[0]!r}). "
            "Name the cells in the same way or, for several inputs, add a column 'sample'."
        )
    if (rows < 0).any():
        warnings.warn(f"{source} lacks {(rows < 0).sum():,} cells, such as {cells[rows < 0][0]!r}.", stacklevel=2)
    if replaced := [name for name in table if name in data.obs]:
        warnings.warn(f"{source} replaces the input's own {replaced}.", stacklevel=2)
    for name in table:
        write_obs(data, name, pd.api.extensions.take(table[name].values, rows, allow_fill=True))


def _typed(text: pd.Series, path: Path) -> pd.Series:
    known = text[~text.isin(_MISSING)]
    if len(known) and known.str.lower().isin(["true", "false"]).all():
        return (known.str.lower() == "true").astype("boolean").reindex(text.index)
    if (is_number := known.str.fullmatch(_NUMBER).astype(bool)).all():
        if not len(known) or not known.str.fullmatch(r"[-+]?\d+").all():
            return known.astype(float).reindex(text.index)
        if known.str.len().max() <= _MOST_DIGITS:
            return known.astype("int64").astype("Int64").reindex(text.index)
    elif known.str.fullmatch(_WITH_MARKS).all() and len(
        odd := known[~is_number & known.str.contains(r"[,'\u2019\u2212\s]")]
    ):
        raise ValueError(
            f"Line {odd.index[0]} of {path} has {odd.iloc[0]!r} under {text.name!r}, which could be read in several "
            "ways. Write numbers with a decimal point, a plain minus and no thousands separator."
        )
    elif is_number.mean() > 0.5 and known[is_number].str.contains(".", regex=False).any():
        odd = known[~is_number]
        warnings.warn(
            f"Line {odd.index[0]} of {path} has {odd.iloc[0]!r} among the numbers of {text.name!r}, so they are all "
            "read as labels. Correct it, or leave it empty.",
            stacklevel=2,
        )
    return known.astype("category").reindex(text.index)
