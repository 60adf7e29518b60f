"""Gene positions from a GTF, a BED file or a table."""

from __future__ import annotations

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ..core.chromatin.genome import Intervals
from .tables import match_columns, open_text, read_table

_GENE = ["gene name", "gene symbol", "symbol", "external gene name", "hgnc symbol", "name", "feature"]
_ID = ["gene id", "gene ids", "gene stable id", "ensembl gene id", "ensembl id", "id"]
_OPTIONAL = {
    "id": _ID,
    "chrom": ["chromosome", "chr", "seqnames", "seqname", "chromosome name", "chromosome/scaffold name"],
    "tss": ["transcription start site", "transcription start site (TSS)"],
    "start": ["gene start", "gene start (bp)", "start position", "txStart", "chromStart"],
    "end": ["stop", "gene end", "gene end (bp)", "end position", "txEnd", "chromEnd"],
    "strand": [],
    "interval": ["position", "location", "locus"],
}
_STRANDS = {"+": 1, "1": 1, "+1": 1, "1.0": 1, "-": -1, "-1": -1, "-1.0": -1, "": 0, ".": 0, "*": 0, "0": 0}
_MISSING = ["na", "n/a", "#n/a", "nan", "none", "<na>"]
_GROUPED_DIGITS = r"\d{1,3}(?:[,.'\s]\d{3})+"
_ATTRIBUTE = re.compile(r'(?:^|;)\s*(gene_name|gene_id|gene|Name)[ =]"?([^";]*)')


def read_positions(source: str | PathLike[str] | pd.DataFrame) -> pd.DataFrame:
    """The columns `gene`, `id`, `chrom`, `start` and `end`, with a row for each entry that has a position.

    The interval is the transcription start if a strand or a `tss` column tells it, and otherwise the whole entry.
    """
    if isinstance(source, pd.DataFrame):
        table = source.astype(object).map(lambda value: "" if pd.isna(value) else str(value).strip())
        if not isinstance(source.index, pd.RangeIndex):
            table.insert(0, "row name", source.index.astype(str), allow_duplicates=True)
        if not (named := match_columns(table.columns, {"gene": [*_GENE, "row name", *_ID]})):
            raise ValueError(f"Gene positions need a column 'gene', but there are only {list(table.columns)}.")
        table = table.rename(columns={table.columns[named["gene"]]: "gene"}).reset_index(drop=True)
        return _anchors(table, "row {} of the positions")
    path = Path(source)
    kind, where = Path(path.name.lower().removesuffix(".gz")).suffix, f"line {{}} of {path}"
    if kind not in (".gtf", ".gff", ".gff3", ".bed"):
        return _anchors(read_table(path, {"gene": [*_GENE, *_ID, ""]}), where)
    try:
        table = _bed(path) if kind == ".bed" else _gtf(path)
    except (UnicodeDecodeError, EOFError) as error:
        raise ValueError(f"{path} is not whole, or not text in UTF-8 ({error}). Fetch or save it again.") from None
    return _anchors(table, where, first_base=int(kind != ".bed"))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.strip() and not line.startswith(("#", "track", "browser")):
                yield number, line


def _bed(path: Path) -> pd.DataFrame:
    rows = {number: line.split("\t" if "\t" in line else None) for number, line in _lines(path)}
    if short := [number for number, row in rows.items() if len(row) < 4]:
        raise ValueError(f"Line {short[0]} of {path} lacks one of BED's columns: chromosome, start, end and gene name.")
    fields = [[field.strip() for field in (*row[:4], row[5] if len(row) > 5 else "")] for row in rows.values()]
    return pd.DataFrame(fields, list(rows), ["chrom", "start", "end", "gene", "strand"], dtype=object)


def _gtf(path: Path) -> pd.DataFrame:
    """Its genes or, in a file without any, its transcripts."""
    rows: dict[str, dict[int, tuple[str, ...]]] = {"gene": {}, "transcript": {}}
    for number, line in _lines(path):
        fields = line.split("\t", 8)
        if len(fields) == 9 and (fields[2] == "gene" or (fields[2] == "transcript" and not rows["gene"])):
            tags = dict(_ATTRIBUTE.findall(fields[8].strip()))
            name = next((tags[tag] for tag in ("gene_name", "gene", "Name", "gene_id") if tag in tags), "")
            rows[fields[2]][number] = name, tags.get("gene_id", ""), fields[0], fields[3], fields[4], fields[6]
    if not (found := rows["gene"] or rows["transcript"]):
        raise ValueError(f"{path} has no 'gene' or 'transcript' line of nine fields separated by tabs. Is it a GTF?")
    return pd.DataFrame(list(found.values()), list(found), ["gene", "id", "chrom", "start", "end", "strand"], object)


def _anchors(table: pd.DataFrame, where: str, first_base: int = 0) -> pd.DataFrame:
    """From a table of text that has a column `gene`. `where` describes a row, given its index."""
    header = [name for name in table.columns if name != "gene"]
    text = {name: table[header[i]].astype(object) for name, i in match_columns(header, _OPTIONAL).items()}
    text = {name: values.mask(values.str.lower().isin(_MISSING), "") for name, values in text.items()}
    if "chrom" in text and ("tss" in text or "start" in text):
        first = "tss" if "tss" in text else "start"
        last = "end" if first == "start" and "end" in text else first
        start, end = (_numbers(text[name], name, where) for name in (first, last))
        chrom = text["chrom"].str.removesuffix(".0").where(start.notna() & end.notna(), "")
        places = Intervals.of(chrom, start.fillna(0) - first_base, end.fillna(0))
    elif "interval" in text:
        places = Intervals.parse(text["interval"].str.replace(",", ""))
    else:
        raise ValueError(
            f"Gene positions need the columns 'chrom' and 'start' (with 'end' and 'strand' if known), or 'interval', "
            f"but there are only {list(table.columns)}."
        )
    written = text.get("strand", pd.Series("", table.index, object)).str.replace("[\u2212\u2013]", "-", regex=True)
    strand = written.where(places.known, "").map(_STRANDS)
    _refuse(strand.isna(), written, "the strand", "+ or -", where)
    low, high = np.minimum(places.start, places.end), np.maximum(places.start, places.end)
    found = {
        "gene": table["gene"],
        "id": text.get("id", ""),
        "chrom": places.chrom,
        "start": np.where(strand < 0, high - 1, low),
        "end": np.where(strand > 0, low + 1, high),
    }
    found_table = pd.DataFrame(found)
    found_table["gene"] = found_table["gene"].where(found_table["gene"] != "", found_table["id"])
    return found_table[places.known & (found_table["gene"] != "")].reset_index(drop=True)


def _numbers(text: pd.Series, name: str, where: str) -> pd.Series:
    """Positions are whole numbers, so a mark before three digits can only group them. Empty cells become NaN."""
    plain = text.mask(text.map(re.compile(_GROUPED_DIGITS).fullmatch).notna(), text.str.replace(r"\D", "", regex=True))
    numbers = pd.to_numeric(plain, errors="coerce").astype(float)
    _refuse(
        (text != "") & ~(numbers.between(0, 1e12) & (numbers.round() == numbers)), text, name, "a whole number", where
    )
    return numbers


def _refuse(bad: pd.Series, text: pd.Series, name: str, expected: str, where: str) -> None:
    if bad.any():
        row = bad.idxmax()
        raise ValueError(
            f"In {where.replace('{}', str(row), 1)}, {name} is {text[row]!r}. Make it {expected}, or empty."
        )
