"""The files that a run writes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from anndata import AnnData

from .. import get, io, pl, store
from ..pipeline import CLUSTERS
from ..store.contrasts import N_MARKERS

FIGURES = {
    "humap.png": "humap",
    "levels.png": "levels",
    "weights.png": "weights",
    "axes.png": "axes",
    "markers.png": "contrast",
}
NAMES = ("result.h5mu", "result.h5ad", "markers.csv", *FIGURES)


def check(folder: Path, inputs: Sequence[Path], *, overwrite: bool) -> None:
    """Refuse, before any work, to replace what the user did not ask to have replaced."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Name a folder with -o.")
    if {path.resolve() for path in inputs} & {(folder / name).resolve() for name in NAMES}:
        raise ValueError(f"The output would replace the input in {folder}. Name another folder with -o.")
    if not overwrite and (present := [name for name in NAMES if (folder / name).exists()]):
        raise ValueError(f"{folder} already holds {present[0]}. Name another folder with -o, or add --overwrite.")


def write(data: store.Data, folder: Path) -> list[str]:
    """Write the result, the markers and the figures, and return their names."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    has_markers = data.obs[CLUSTERS].nunique() > 1
    if has_markers:
        io.write_table(get.contrast(data, n_features=N_MARKERS), folder / "markers.csv")
    for name, plot in FIGURES.items():
        if has_markers or plot != "contrast":
            figure = getattr(pl, plot)(data, return_fig=True)
            figure.savefig(folder / name, dpi=160)
            plt.close(figure)
    io.write(data, folder / ("result.h5ad" if isinstance(data, AnnData) else "result.h5mu"))
    return [name for name in NAMES if (folder / name).exists()]


def remove_others(folder: Path, written: Collection[str]) -> None:
    """Remove what is left of a result that was replaced, so that the folder describes one run."""
    for name in set(NAMES) - set(written):
        (folder / name).unlink(missing_ok=True)
