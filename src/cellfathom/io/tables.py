"""Tables that users supply, as spreadsheets, R and pandas save them."""

from __future__ import annotations

import csv
import gzip
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO

import pandas as pd

BARCODE = {"barcode": ("barcodes", "cell_barcode", "cell_id", "cell", "cell_name", "obs_names", "")}
"""The column that a table about cells requires."""
_SEPARATORS = "\t,;"
_ROWS_TO_FIND_HEADER = 50


def read_table(path: str | PathLike[str], required: Mapping[str, Collection[str]]) -> pd.DataFrame:
    """Read a UTF-8 table, separated by tabs, commas or semicolons and perhaps gzipped.

    The header is the first row that names every required column, so titles above it are passed over. Empty rows and
    empty unnamed columns are dropped.

    Parameters
    ----------
    path
        The file.
    required
        For each column that must be there, its other accepted spellings, best first. Case, spaces and punctuation do
        not count. The spelling `""` accepts an unnamed first column, which is how R and pandas save row names.

    Returns
    -------
    Every cell as text without surrounding spaces, and `""` if empty. Required columns get their canonical names, and
    others keep theirs. The index is each row's line in the file, for messages.
    """
    path = Path(path)
    try:
        separator, line, header = _find_header(path, required)
        rows = {number: row for number, row in _rows(path, separator) if number > line}
    except (UnicodeDecodeError, csv.Error, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"{path} is not a text table in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from None
    if not rows:
        raise ValueError(f"{path} has a header on line {line} and no rows below it.")
    for number, row in rows.items():
        if any(row[len(header) :]):
            raise ValueError(
                f"Line {number} of {path} has {len(row)} values, but its header has {len(header)}. "
                f"Put quotes around values that hold {separator!r}."
            )
    padded = [(row + [""] * len(header))[: len(header)] for row in rows.values()]
    table = pd.DataFrame(padded, pd.Index(list(rows), name="line"), dtype=object)
    canonical = {position: name for name, position in match_columns(header, required).items()}
    table = table[[i for i, name in enumerate(header) if name or i in canonical or table[i].any()]]
    table.columns = pd.Index([canonical.get(i) or header[i] or f"column {i + 1}" for i in table.columns])
    if table.columns.has_duplicates:
        raise ValueError(
            f"{path} has several columns named {table.columns[table.columns.duplicated()][0]!r}. Keep one."
        )
    return table


def match_columns(header: Iterable[object], wanted: Mapping[str, Collection[str]]) -> dict[str, int]:
    """The position of each wanted column that is there, under the best of its spellings."""
    folded = [_folded(str(name)) or ("" if i == 0 else None) for i, name in enumerate(header)]
    found: dict[str, int] = {}
    for name, spellings in wanted.items():
        ordered = sorted(spellings, reverse=True) if isinstance(spellings, set | frozenset) else spellings
        positions = [folded.index(text) for text in map(_folded, (name, *ordered)) if text in folded]
        if free := [position for position in positions if position not in found.values()]:
            found[name] = free[0]
    return found


def open_text(path: Path) -> IO[str]:
    """A UTF-8 file, gzipped if its name says so."""
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="")


def _folded(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _rows(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, each with the line on which it ends."""
    with open_text(path) as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        for row in reader:
            if any(cells := [unicodedata.normalize("NFC", cell.strip()) for cell in row]):
                yield reader.line_num, cells


def _find_header(path: Path, required: Mapping[str, Collection[str]]) -> tuple[str, int, list[str]]:
    """The separator, the header's line and its names."""
    candidates = []
    for separator in _SEPARATORS:
        rows = list(islice(_rows(path, separator), _ROWS_TO_FIND_HEADER))
        for i, (line, names) in enumerate(rows):
            below = [row for _, row in rows[i + 1 :]]
            found = match_columns(names, required)
            if {len(row) for row in below} == {len(names) + 1} and below[0][0] and len(found) < len(required):
                names = ["", *names]  # R's write.table gives the row names no header
                found = match_columns(names, required)
            width = 1 + sum(map(bool, names[1:]))
            by_name = sum(bool(names[position]) for position in found.values())
            # Without a name to go by, a header is told from a title by being as wide as the table.
            rank = len(found), by_name, len(names) > 1, -line if by_name else width, width, -line
            candidates.append((rank, separator, line, names, found))
    if not candidates:
        raise ValueError(f"{path} is empty.")
    _, separator, line, names, found = max(candidates, key=lambda candidate: candidate[0])
    if missing := [name for name in required if name not in found]:
        spellings = [missing[0], *(text for text in required[missing[0]] if text and text != missing[0])]
        raise ValueError(
            f"{path} has no column {missing[0]!r}: line {line} reads {names[:12]}. "
            f"Give it a header that names the column as one of {spellings}."
        )
    return separator, line, names
