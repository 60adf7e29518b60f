"""`cf.run` beside the scanpy and muon route and the fastest mix of tools, step by step, with peak memory.

    python benchmarks/main_road.py [--cells 100000] [--full-width] [--snapatac2-python PATH]

Each route runs in a process of its own, on the same file, after a warm-up on a few cells that fills the compilation
caches. SnapATAC2 builds slowly, so it may live in another environment, with scanpy, mudata, igraph, illico and psutil.
"""

from __future__ import annotations

import argparse
import inspect
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import mudata as md
import scores
from harness import measure, show

STEPS = ("reduce", "doublets", "graph", "cluster", "layout", "markers")
OUR_STEPS = ("reduce", "doublets", "integrate", "cluster", "humap", "contrast")


def ours(mdata: md.MuData, out: dict) -> Iterator[None]:
    import cellfathom as cf

    resolution = inspect.signature(cf.run).parameters["resolution"].default
    batch_key = "batch" if mdata.obs["batch"].nunique() > 1 else None
    steps = cf.pipeline.steps(mdata, layer=None, batch_key=batch_key, resolution=resolution, rng=0)
    for name in OUR_STEPS:
        yield steps[name]() if name in steps else None
    out.update(distances=mdata.obsp["integrated_distances"], layout=mdata.obsm["X_humap"])


def scanpy_and_muon(mdata: md.MuData, out: dict) -> Iterator[None]:
    import peers
    import scanpy as sc

    reps = {name: peers.reduce(name, adata) for name, adata in mdata.mod.items()}
    yield from (None, None)  # the peers score no doublets
    joint = peers.wnn(reps)
    yield
    groups = peers.leiden(joint)
    yield
    yield sc.tl.umap(joint)
    for adata in mdata.mod.values():
        sc.tl.rank_genes_groups(peers.logged(adata, groups), "group", method="wilcoxon", tie_correct=True)
    yield
    out.update(distances=joint.obsp["distances"], layout=joint.obsm["X_umap"])


def fastest_mix(mdata: md.MuData, out: dict) -> Iterator[None]:
    import anndata as ad
    import illico
    import peers
    import scanpy as sc
    import snapatac2
    import umap

    joint = ad.AnnData(snapatac2.tl.multi_spectral(list(mdata.mod.values()), features=None)[1].astype("float32"))
    yield from (None, None)
    yield sc.pp.neighbors(joint, n_neighbors=16, use_rep="X")
    groups = peers.leiden(joint)
    yield
    layout = umap.UMAP(compatibility_layout=False).fit_transform(joint.X)
    yield
    for adata in mdata.mod.values():
        illico.asymptotic_wilcoxon(peers.logged(adata, groups), is_log1p=True, group_keys="group", n_threads=2)
    yield
    out.update(distances=joint.obsp["distances"], layout=layout)


ROUTES = {"cellfathom": ours, "earlier": ours, "fastest mix": fastest_mix, "scanpy and muon": scanpy_and_muon}


def run_route(route: str, path: Path, n_warm_up: int) -> dict:
    mdata, out = md.read(path), {}
    if n_warm_up:
        few = md.MuData({name: adata[:n_warm_up, :1_000].copy() for name, adata in mdata.mod.items()})
        few.obs["batch"] = mdata.obs["batch"]
        list(ROUTES[route](few[(few["rna"].X.sum(axis=1).A1 > 0) & (few["atac"].X.sum(axis=1).A1 > 0)].copy(), {}))
    road, truth = ROUTES[route](mdata, out), mdata.obs["cell_type"]
    measured = {step: measure(lambda: next(road)) for step in STEPS}
    next(road, None)
    return {
        "route": route,
        **{step: found.seconds for step, found in measured.items()},
        "total s": sum(found.seconds for found in measured.values()),
        "peak GB": max(found.peak_gb for found in measured.values()),
        "graph error": scores.label_error(scores.graph_neighbours(out["distances"]), truth),
        "map error": scores.label_error(scores.nearest(out["layout"]), truth),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--full-width", action="store_true", help="12,000 cells, 36,000 genes and 110,000 peaks")
    parser.add_argument("--snapatac2-python", default=sys.executable)
    parser.add_argument("--batches", type=int, default=1, help="simulate this many, which cellfathom corrects for")
    parser.add_argument("--earlier", default="", help="for the route of that name: another version's src folder")
    parser.add_argument(
        "--routes", nargs="+", default=["cellfathom", "fastest mix", "scanpy and muon"], choices=list(ROUTES)
    )
    parser.add_argument("--warm-up", type=int, default=13_000, help="cells; 0 for none")
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.file:
        print(json.dumps(run_route(args.routes[0], args.file, args.warm_up)))
        return

    import cellfathom as cf

    size = (
        {"n_cells": 12_000, "n_genes": 36_000, "n_peaks": 110_000, "depth": 6}
        if args.full_width
        else {"n_cells": args.cells}
    )
    with tempfile.TemporaryDirectory() as folder:
        mdata, path, rows = cf.datasets.simulate(**size, n_batches=args.batches), Path(folder) / "counts.h5mu", []
        gigabytes = sum(8 * adata.X.nnz for adata in mdata.mod.values()) / 1e9
        mdata.write(path)
        del mdata
        for route in args.routes:
            python = args.snapatac2_python if route == "fastest mix" else sys.executable
            command = [python, __file__, "--file", str(path), "--routes", route, "--warm-up", str(args.warm_up)]
            environment = os.environ | ({"PYTHONPATH": args.earlier} if route == "earlier" else {})
            rows.append(json.loads(subprocess.check_output(command, text=True, env=environment).splitlines()[-1]))
            show(f"{size}, {gigabytes:.2f} GB of counts", rows)


if __name__ == "__main__":
    main()
