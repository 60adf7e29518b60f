"""The files that a run writes."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from anndata import AnnData

from .. import get, io, pl, store
from ..explorer import write_report
from ..pipeline import CLUSTERS
from ..store.building import without_counts
from ..store.results.contrasts import N_MARKERS, is_marker

FIGURES = {
    "humap.png": "humap",
    "levels.png": "levels",
    "weights.png": "weights",
    "axes.png": "axes",
    "markers.png": "contrast",
    "qc.png": "qc",
}
NAMES = ("result.h5mu", "result.h5ad", "report.html", "markers.csv", "removed_cells.csv", *FIGURES)


def check(folder: Path, inputs: Sequence[Path], *, overwrite: bool) -> None:
    """Refuse, before any work, to replace what the user did not ask to have replaced."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Name a folder with -o.")
    if {path.resolve() for path in inputs} & {(folder / name).resolve() for name in NAMES}:
        raise ValueError(f"The output would replace the input in {folder}. Name another folder with -o.")
    if folders := [name for name in NAMES if (folder / name).is_dir()]:
        raise ValueError(f"{folder / folders[0]} is a folder, where a file must go. Name another folder with -o.")
    if not overwrite and (present := [name for name in NAMES if (folder / name).exists()]):
        raise ValueError(f"{folder} already holds {present[0]}. Name another folder with -o, or add --overwrite.")


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Say plainly that a write failed. HDF5 raises a RuntimeError when it cannot close a file on a full disk."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        number = getattr(error, "errno", None) or next(map(int, re.findall(r"errno = (\d+)", str(error))), None)
        if number is None:
            raise
        raise OSError(
            f"Cannot write to {folder}: {os.strerror(number)}. Nothing in it was changed. Free some space, or name "
            "another folder with -o."
        ) from error


def write_views(data: store.Data, folder: Path, title: str, features: Sequence[str]) -> None:
    """Write the tables, the figures and the report."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    quality, has_markers = data.uns["qc"], data.obs[CLUSTERS].nunique() > 1
    if has_markers:
        markers = get.contrast(data, n_features=N_MARKERS).loc[is_marker]
        flags = quality["flags"].groupby("group")["reason"].agg(". ".join).to_dict()
        io.write_table(markers.assign(qc_flag=markers["group"].astype(str).map(flags)), folder / "markers.csv")
    if len(quality["removed"]):
        io.write_table(quality["removed"], folder / "removed_cells.csv")
    is_possible = {"contrast": has_markers, "qc": len(quality["depth_of"]) > 0}
    for name, plot in FIGURES.items():
        if is_possible.get(plot, True):
            figure = getattr(pl, plot)(data, return_fig=True)
            figure.savefig(folder / name, dpi=160)
            plt.close(figure)
    write_report(data, folder / "report.html", title=title, features=features)


def write_result(data: store.Data, folder: Path, *, with_counts: bool) -> list[str]:
    """Write the result file, and return the names of all that is written."""
    name = "result.h5ad" if isinstance(data, AnnData) else "result.h5mu"
    io.write(data if with_counts else without_counts(data), folder / name)
    return [name for name in NAMES if (folder / name).exists()]


def remove_others(folder: Path, written: Collection[str]) -> None:
    """Remove what is left of a result that was replaced, so that the folder describes one run."""
    for name in set(NAMES) - set(written):
        (folder / name).unlink(missing_ok=True)
