"""Time and peak memory of every public function, the plots, the report and the command line, at several sizes.

    python benchmarks/sweep.py [--cells 2000 20000 200000] [--no-full-width] [--figure docs/figures/sweep.png]

Each size runs in a process of its own. The first column is a process with an empty compilation cache.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import measure

import cellfathom as cf

FULL_WIDTH = {"n_cells": 12_000, "n_genes": 36_000, "n_peaks": 110_000, "depth": 6}
PLOT_ARGUMENTS = {"embedding": ["humap"], "glyphs": [["gene1", "gene2"]], "links": ["gene1"]}
PLOT_ARGUMENTS |= {name: ["0"] for name in ("contrast_graph", "histograms", "shapley")}


def calls(data: cf.store.Data, folder: Path) -> dict[str, Callable[[], object]]:
    genes, twentieth = data["rna"].var_names, np.arange(data.n_obs) % 20 == 0
    data["rna"].var["interval"] = [f"chr1:{3000 * i}-{3000 * i + 100}" for i in range(len(genes))]
    data.obs["donor"], query = pd.Categorical(np.arange(data.n_obs) % 8), data[twentieth].copy()
    data.obs["condition"] = pd.Categorical(np.arange(data.n_obs) % 2)
    plain = [
        "pp.qc",
        "pp.reduce",
        "tl.score_doublets",
        "tl.integrate",
        "tl.cluster",
        "tl.humap",
        "tl.contrast",
        "tl.flag_clusters",
        "tl.denoise",
    ]
    plain += ["tl.spectral_entropy", "tl.local_low_rank", "tl.potential", "tl.representatives", "tl.shapley"]
    plain += [
        "tl.contiguity",
        "tl.som",
        "tl.elastic_map",
        "get.contrast",
        "get.cluster_tree",
        "get.landmarks",
        "get.parents",
    ]
    found = {name: lambda n=name: getattr(getattr(cf, n.split(".")[0]), n.split(".")[1])(data) for name in plain}
    found |= {
        "tl.drill_down (5% of cells)": lambda: cf.tl.drill_down(data, twentieth),
        "tl.map_query (5% of cells)": lambda: cf.tl.map_query(query, data),
        "tl.elastic_project": lambda: cf.tl.elastic_project(query, data),
        "tl.quasi_zoom": lambda: cf.tl.quasi_zoom(data),
        "tl.links (200 genes)": lambda: cf.tl.links(data, genes=list(genes[:200]), window=50_000),
        "tl.correspondence": lambda: cf.tl.correspondence(data, "cell_type", sample_key="donor"),
        "tl.topic_forest": lambda: cf.tl.topic_forest(data, "time"),
        "tl.directions": lambda: cf.tl.directions(data),
        "get.denoised (100 genes)": lambda: cf.get.denoised(data, genes[:100]),
        "get.shapley": lambda: cf.get.shapley(data, "0"),
        "get.links": lambda: cf.get.links(data),
        "get.pseudobulk": lambda: cf.get.pseudobulk(data, "cell_type", sample_key="donor", mod="rna"),
        "tl.abundance": lambda: cf.tl.abundance(data, "cell_type", condition_key="condition", sample_key="donor"),
        "get.abundance": lambda: cf.get.abundance(data),
        "get.batches": lambda: cf.get.batches(data, batch_key="donor"),
        "read (backed)": lambda: cf.read(folder / "counts.h5mu", backed=True),
        "write_report": lambda: cf.write_report(data, folder / "report.html"),
    }
    for name in (
        "neighborhood_preservation",
        "trustworthiness",
        "continuity",
        "demap",
        "distance_correlation",
        "disparity",
    ):
        found[f"metrics.{name}"] = lambda n=name: getattr(cf.metrics, n)(
            data.obsm["X_integrated"], data.obsm["X_humap"]
        )

    def draw(name: str) -> None:
        options = {"batch_key": "donor"} if name == "batches" else {}
        figure = getattr(cf.pl, name)(data, *PLOT_ARGUMENTS.get(name, ()), **options, return_fig=True)
        figure.savefig(io.BytesIO())
        plt.close(figure)

    data.obs["lineage"].to_csv(folder / "names.csv", header=["annotation"], index_label="barcode")
    types = np.where(np.arange(data["atac"].n_vars) < len(genes), "Gene Expression", "Peaks")
    found |= {f"pl.{name}": lambda n=name: draw(n) for name in cf.pl.__all__}
    return found | {
        "explore": lambda: cf.explore(data),
        "read_annotations": lambda: cf.read_annotations(data, folder / "names.csv"),
        "subset_lazily": lambda: cf.subset_lazily(data, ~twentieth),
        "split_modalities": lambda: cf.split_modalities(ad.AnnData(data["atac"].X, var={"feature_types": types})),
    }


def sweep(size: dict, *, warm_up: bool) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if warm_up:
            (data := cf.datasets.simulate(600, n_genes=300, n_peaks=1_000)).write(folder / "counts.h5mu")
            for call in calls(data, folder).values():
                call()
            cf.run(cf.datasets.simulate(21_000, n_genes=30, n_peaks=30, depth=0.1, damaged=0))  # kernels for large data
        (data := cf.datasets.simulate(**size)).write(folder / "counts.h5mu")
        found = {name: measure(call)[1:] for name, call in calls(data, folder).items()}
        del data
        command = [sys.executable, "-m", "cellfathom", "run", folder / "counts.h5mu", "-o", folder / "out"]
        found["cellfathom run"] = (
            measure(lambda: subprocess.run(command, check=True, capture_output=True)).seconds,
            np.nan,
        )
    return found


def plot(seconds: pd.DataFrame, cells: list[int], path: Path) -> None:
    table = seconds[[f"{n:,}" for n in cells]].dropna()
    table = table.loc[table.iloc[:, -1].nlargest(24).index[::-1]]
    figure, ax = plt.subplots(figsize=(7, 7), layout="constrained")
    for column, colour in zip(table, ("#56b4e9", "#0072b2", "#d55e00"), strict=False):
        ax.plot(table[column], table.index, "o", color=colour, label=f"{column} cells")
    ax.set(xscale="log", xlabel="seconds", title="The slowest calls")
    ax.grid(color="#e5e5e5")
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=int, nargs="+", default=[2_000, 20_000, 200_000])
    parser.add_argument("--full-width", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--figure", type=Path)
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    if args.one:
        print(json.dumps(sweep(args.one[0], warm_up=args.one[1])))
        sys.exit()
    sizes = {"first call": {"n_cells": args.cells[0]}} | {f"{n:,}": {"n_cells": n} for n in args.cells}
    results = {}
    with tempfile.TemporaryDirectory() as cache:
        for label, size in (sizes | ({"full width": FULL_WIDTH} if args.full_width else {})).items():
            command = [sys.executable, __file__, "--one", json.dumps([size, label != "first call"])]
            results[label] = json.loads(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}))
            print(label, "done", file=sys.stderr, flush=True)
    seconds, peaks = (pd.DataFrame(results).map(lambda pair, i=i: pair[i]) for i in range(2))
    print(pd.concat([seconds, peaks.iloc[:, 2:].add_suffix(" GB")], axis=1).round(2).to_string())
    if args.figure:
        plot(seconds, args.cells, args.figure)
