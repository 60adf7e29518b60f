"""HUMAP beside UMAP and the humap package; a drill-down beside subsetting.

    python benchmarks/hierarchy.py [--parts umap shapes humap drill draw] [--humap-python PATH]

Fashion-MNIST comes from Debian's dataset-fashion-mnist. The humap package needs an environment of its own.
"""

from __future__ import annotations

import argparse
import io
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scores
from harness import REAL_DATA, measure, show
from neighbors import FASHION, fashion_axes
from scipy import spatial

import cellfathom as cf

HUMAP_SCRIPT = """
import sys, humap, numpy as np
points, model, above = np.load(sys.argv[1]), humap.HUMAP(np.array([0.2, 0.2])), None
model.fit(points)
layouts = np.full((3, len(points), 2), np.nan)
for level in (2, 1, 0):
    if above is not None:
        model.fix_datapoints(above)
    above = model.transform(level)
    layouts[level, model.original_indices(level) if level else slice(None)] = above
np.save(sys.argv[1], layouts)
"""


@cache
def simulated() -> cf.store.Data:
    return cf.run(cf.datasets.simulate(100_000), copy=True)


def point_sets() -> Iterator[tuple[str, np.ndarray]]:
    if (cortex := REAL_DATA / "snare_cortex_10k.h5mu").exists():
        yield "SNARE cortex", cf.run(cf.read(cortex), copy=True).obsm["X_integrated"]
    if FASHION.exists():
        yield "Fashion-MNIST", fashion_axes()
    yield "simulated", simulated().obsm["X_integrated"]


def our_levels(points: np.ndarray, fractions: tuple[float, ...] | None) -> list[np.ndarray]:
    adata = cf.tl.humap(ad.AnnData(points), use_rep="X", fractions=fractions, copy=True)
    return [adata.obsm["X_humap"], *(adata.obsm[f"X_humap_{i}"] for i in range(1, len(adata.uns["humap"]["sizes"])))]


def quality(points: np.ndarray, layout: np.ndarray) -> dict:
    shown = np.isfinite(layout[:, 0])
    pair = points[shown], layout[shown]
    return {"neighbourhood": scores.neighbourhood_preservation(*pair), "distances": scores.distance_correlation(*pair)}


def steadiness(levels: list[np.ndarray]) -> dict:
    """The worst disparity between consecutive levels, and the worst mean movement as a share of the spread."""
    pairs = [(a[np.isfinite(b[:, 0])], b[np.isfinite(b[:, 0])]) for a, b in pairwise(levels)]
    moved = (np.linalg.norm(a - b, axis=1).mean() / np.sqrt(b.var(axis=0).sum()) for a, b in pairs)
    return {"disparity": max(spatial.procrustes(*pair)[2] for pair in pairs), "moved": max(moved)}


def beside_umap(_: argparse.Namespace) -> Iterator[dict]:
    import umap

    warm_up = np.random.default_rng(0).normal(size=(13_000, 8)).astype(np.float32)
    our_levels(warm_up, None), umap.UMAP(compatibility_layout=False).fit(warm_up)
    for name, points in point_sets():
        ours = measure(lambda x=points: our_levels(x, None))
        yield {"data": name, "method": "cellfathom", "s": ours.seconds} | quality(points, ours.result[0])
        theirs = measure(lambda x=points: umap.UMAP(compatibility_layout=False).fit_transform(x))
        yield {"data": name, "method": "UMAP", "s": theirs.seconds} | quality(points, theirs.result)


def on_continua(_: argparse.Namespace) -> Iterator[dict]:
    """Each of these is one piece. UMAP has scanpy's `min_dist`."""
    import umap

    sets = {f"{n_dims}-d cloud": np.random.default_rng(n_dims).normal(size=(4_000, n_dims)) for n_dims in (2, 5, 30)}
    if (pancreas := REAL_DATA / "pancreas_endocrine_4k.h5ad").exists():
        sets["pancreas"] = cf.run(cf.read(pancreas), copy=True).obsm["X_integrated"]
    for name, points in sets.items():
        layouts = {"cellfathom": our_levels(points, None)[0], "UMAP": umap.UMAP(min_dist=0.5).fit_transform(points)}
        for method, layout in layouts.items():
            shape = {"largest island": scores.largest_island(layout), "clumping": scores.clumping(layout)}
            yield {"data": name, "method": method} | shape | quality(points, layout)


def beside_humap(args: argparse.Namespace) -> Iterator[dict]:
    for name, points in point_sets():
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder) / "points.npy", points)
            subprocess.run([args.humap_python, "-c", HUMAP_SCRIPT, path], check=True, stdout=subprocess.DEVNULL)
            found = {"cellfathom": our_levels(points, (0.2, 0.2)), "humap": list(np.load(path))}
        for method, levels in found.items():
            each = {
                f"{score} {i}": v for i, layout in enumerate(levels) for score, v in quality(points, layout).items()
            }
            yield {"data": name, "method": method} | each | steadiness(levels)


def beside_subsetting(_: argparse.Namespace) -> Iterator[dict]:
    from main_road import scanpy_and_muon

    data = simulated()
    sizes = data.obs["lineage"].value_counts()
    chosen = (data.obs["lineage"] == sizes[sizes >= 5_000].idxmin()).to_numpy()
    chosen = chosen & (np.cumsum(chosen) <= 5_000)
    truth, out = data.obs["cell_type"][chosen], {}

    def rerun() -> Iterator[None]:
        road = scanpy_and_muon(data[chosen].copy(), out)
        for _ in range(4):  # up to the map: a drill-down finds no markers either
            next(road)
        return road

    def error(points: np.ndarray) -> float:
        return scores.label_error(scores.nearest(points), truth)

    yield {"method": "global graph", "s": np.nan, "label error": error(data.obsm["X_integrated"][chosen])}
    seconds = measure(lambda: cf.tl.drill_down(data, chosen)).seconds
    yield {"method": "drill-down", "s": seconds, "label error": error(data.obsm["drill_integrated"][chosen])}
    list(rerun())  # compiles
    theirs = measure(rerun)
    list(theirs.result)
    yield {
        "method": "scanpy and muon",
        "s": theirs.seconds,
        "label error": scores.label_error(scores.graph_neighbours(out["distances"]), truth),
    }


def a_million_points(_: argparse.Namespace) -> Iterator[dict]:
    rng = np.random.default_rng(0)
    adata, codes = ad.AnnData(np.empty((1_000_000, 1), np.float32)), rng.integers(30, size=1_000_000)
    adata.obsm["X_map"] = 10 * rng.normal(size=(30, 2))[codes] + rng.normal(size=(len(codes), 2))
    adata.obs["label"], adata.obs["number"] = pd.Categorical(codes), rng.random(len(codes))
    for color in ("label", "number"):
        drawn = measure(lambda c=color: cf.pl.embedding(adata, "map", color=c, return_fig=True).savefig(io.BytesIO()))
        yield {"coloured by a": color, "s": drawn.seconds}


PARTS = {
    "umap": beside_umap,
    "shapes": on_continua,
    "humap": beside_humap,
    "drill": beside_subsetting,
    "draw": a_million_points,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", default=["umap", "shapes", "drill", "draw"], choices=list(PARTS))
    parser.add_argument("--humap-python", default="python")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        show(part, PARTS[part](options))
