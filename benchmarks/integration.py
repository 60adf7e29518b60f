"""Integration beside WNN, denoising beside MAGIC, and the potential embedding beside PHATE.

python benchmarks/integration.py [--cells 20000 100000] [--parts wnn magic phate]
"""

from __future__ import annotations

import argparse
import warnings

import anndata as ad
import numpy as np
import scores
from harness import measure, show
from paper import noisy_tree

import cellfathom as cf


def beside_wnn(n_cells: int) -> dict:
    import peers

    mdata = cf.pp.reduce(cf.datasets.simulate(n_cells), copy=True)
    ours = measure(lambda: cf.tl.integrate(mdata))
    theirs = measure(lambda: peers.wnn({name: adata.obsm["X_reduced"] for name, adata in mdata.mod.items()}))
    graphs = mdata.obsp["integrated_distances"], theirs.result.obsp["distances"]
    errors = [scores.label_error(scores.graph_neighbours(graph), mdata.obs["cell_type"]) for graph in graphs]
    return row(n_cells, ours.seconds, theirs.seconds, "label error on our axes", *errors)


def beside_magic(n_cells: int) -> dict:
    import magic

    mdata = cf.datasets.simulate(n_cells)
    cf.pp.reduce(mdata)
    cf.tl.integrate(mdata)
    counts = mdata["rna"].X
    roots = counts.multiply(900 / np.maximum(counts.sum(axis=1).A, 1)).tocsr().sqrt()
    ours = measure(lambda: cf.tl.denoise(mdata, mod="rna") or cf.get.denoised(mdata, mdata["rna"].var_names, mod="rna"))
    theirs = measure(lambda: magic.MAGIC(verbose=0, random_state=0, n_jobs=-1).fit_transform(roots))
    return row(n_cells, ours.seconds, theirs.seconds, "", np.nan, np.nan)


def beside_phate(n_cells: int) -> dict:
    import phate

    clean, views = noisy_tree(n_cells, 0.0, np.random.default_rng(1))
    adata = ad.AnnData(np.hstack(views))
    ours = measure(lambda: cf.tl.potential(adata, use_rep="X"))
    theirs = measure(lambda: phate.PHATE(verbose=0, random_state=0, n_jobs=-1).fit_transform(adata.X))
    few = slice(3_000)
    quality = [cf.metrics.demap(clean[few], layout[few]) for layout in (adata.obsm["X_potential"], theirs.result)]
    return row(n_cells, ours.seconds, theirs.seconds, "DEMaP on a noisy tree", *quality)


def row(n_cells: int, ours: float, theirs: float, score: str, our_score: float, their_score: float) -> dict:
    times = {"cells": n_cells, "ours s": ours, "peer s": theirs, "ratio": theirs / ours}
    return times | {"score": score, "ours": our_score, "peer": their_score}


PARTS = {"wnn": beside_wnn, "magic": beside_magic, "phate": beside_phate}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=int, nargs="+", default=[20_000, 100_000])
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in args.parts:
        PARTS[part](1_000)  # compiles
        show(part, map(PARTS[part], args.cells))
