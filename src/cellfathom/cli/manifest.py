"""Which files in a folder a run wrote. Only those may be replaced or removed."""

from __future__ import annotations

import hashlib
import json
import struct
from collections.abc import Collection
from pathlib import Path

import h5py

NAME = ".cellfathom-run.json"

_FEWEST_FILES_OF_A_RUN = 3
_PIXELS_PER_METRE = 6_299  # 160 dots per inch
_MARKS = {
    "report.html": [b"<!doctype html>", b"Content-Security-Policy\" content=\"default-src 'none'; script-src 'sha256-"],
    "markers.csv": [b"\xef\xbb\xbf", b"group,", b",qc_flag"],
    "removed_cells.csv": [b"\xef\xbb\xbfbarcode,reason"],
}
_FIGURES = ("humap.png", "levels.png", "weights.png", "axes.png", "markers.png", "qc.png")
_FIGURE_MARKS = [b"Matplotlib version", b"pHYs" + struct.pack(">II", _PIXELS_PER_METRE, _PIXELS_PER_METRE)]


def write(folder: Path, names: Collection[str]) -> None:
    """List a run's files, each with its SHA-256."""
    (folder / NAME).write_text(json.dumps({name: _digest(folder / name) for name in names}, indent=1))


def written_by_a_run(folder: Path, names: Collection[str]) -> set[str]:
    """Those of some names under which a folder holds a run's files, as the run left them."""
    files = [name for name in names if (folder / name).is_file() and not (folder / name).is_symlink()]
    if not (folder / NAME).exists():
        return _recognised(folder, files)
    try:
        digests = dict(json.loads((folder / NAME).read_text()))
    except (ValueError, TypeError):
        raise ValueError(f"{folder / NAME} is damaged. Delete it, or name another folder with -o.") from None
    return {name for name in files if name in digests and digests[name] == _digest(folder / name)}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _recognised(folder: Path, files: Collection[str]) -> set[str]:
    """Version 0.1.0 wrote no manifest, so its files are known by their contents.

    A user can make a result or a report with the library too. So it takes several such files to make a run, and of two
    result files neither is taken for the run's.
    """
    results = {name for name in files if name.startswith("result.") and _is_result(folder / name)}
    others = {name for name in files if name in (*_MARKS, *_FIGURES) and _has_marks(folder / name)}
    recognised = others | (results if len(results) == 1 else set())
    return recognised if len(recognised) >= _FEWEST_FILES_OF_A_RUN else set()


def _is_result(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return all(name in file for name in ("uns/qc/flags", "uns/humap/made_by", "obs/integrated_cluster"))


def _has_marks(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1_000)
    return all(mark in start for mark in _MARKS.get(path.name, _FIGURE_MARKS))
