"""Shapley values beside shap.KernelExplainer: error, speed, and the cost of the default call.

python benchmarks/shapley.py [--cells 100000] [--peer-cells 20]
"""

from __future__ import annotations

import argparse
import logging
from collections.abc import Callable
from functools import partial

import numpy as np
import shap
from harness import REAL_DATA, measure, show
from scipy import spatial, special

import cellfathom as cf
from cellfathom.core.shapley.shapley import attribute

N_GROUPS, N_BACKGROUND, ORDERS, FEW_ORDERS, TRUTH_ORDERS = 8, 10, 64, 8, 8_192


def closeness(rows: np.ndarray, centres: np.ndarray, own: int) -> np.ndarray:
    distances = spatial.distance.cdist(rows, centres)
    return 1 - distances[:, own] / distances.mean(axis=1)


def ours(cells: np.ndarray, centres: np.ndarray, background, own: int, n_orders: int = ORDERS) -> np.ndarray:
    """Our estimator on the paper's own game, which is a weighted sum of one game for each background row."""
    after = (np.ascontiguousarray(cells.T)[:, None] - centres.T[:, :, None]) ** 2
    values = np.zeros(cells.shape)
    for seed, (row, weight) in enumerate(zip(background.data, background.weights, strict=True)):
        before = (row - centres).T[:, :, None] ** 2
        start = np.repeat(before.sum(axis=0), len(cells), axis=1)
        values += weight * attribute(start, after - before, own, n_orders, seed + n_orders).values
    return values


def peer(cells: np.ndarray, function: Callable, background) -> np.ndarray:
    """Without shap's default of zeroing all but ten features, which is no faster and far less exact."""
    return shap.KernelExplainer(function, background).shap_values(cells, l1_reg=False, silent=True)


def brute_force(cell: np.ndarray, function: Callable, background) -> np.ndarray:
    n = len(cell)
    joined = (np.arange(2**n)[:, None] >> np.arange(n)) % 2 == 1
    worth = background.weights @ [function(np.where(joined, cell, row)) for row in background.data]
    sizes = joined.sum(axis=1)
    return np.array([special.beta(sizes[~has] + 1, n - sizes[~has]) @ (worth[has] - worth[~has]) for has in joined.T])


def error(found: np.ndarray, truth: np.ndarray) -> float:
    return float(100 * np.linalg.norm(found[: len(truth)] - truth) / np.linalg.norm(truth))


def same_game(name: str, x: np.ndarray, codes: np.ndarray, own: int, n_peer: int) -> dict:
    """Both estimators on one group, with the reference package's background of ten k-means rows."""
    centres = np.array([x[codes == code].mean(axis=0) for code in np.unique(codes)])
    background, cells = shap.kmeans(x, N_BACKGROUND), x[codes == own][:200]
    function = partial(closeness, centres=centres, own=own)
    if x.shape[1] <= 12:
        truth = np.array([brute_force(cell, function, background) for cell in cells[:n_peer]])
    else:
        truth = ours(cells[:n_peer], centres, background, own, TRUTH_ORDERS)
    ours(cells[:1], centres, background, own), peer(cells[:1], function, background)  # compile and warm up
    mine = measure(lambda: ours(cells, centres, background, own))
    rough = measure(lambda: ours(cells, centres, background, own, FEW_ORDERS))
    theirs = measure(lambda: peer(cells[:n_peer], function, background))
    gaps = mine.result.sum(axis=1) + background.weights @ function(background.data) - function(cells)
    return {
        "data": name,
        "features": x.shape[1],
        "our error %": error(mine.result, truth),
        "peer error %": error(theirs.result, truth),
        "our ms/cell": 1e3 * mine.seconds / len(cells),
        "peer ms/cell": 1e3 * theirs.seconds / n_peer,
        "times faster": (theirs.seconds / n_peer) / (mine.seconds / len(cells)),
        f"{FEW_ORDERS} orders: error %": error(rough.result, truth),
        f"{FEW_ORDERS} orders: times faster": (theirs.seconds / n_peer) / (rough.seconds / len(cells)),
        "additivity gap": np.abs(gaps).max(),
    }


def blobs(n_features: int, n_peer: int) -> dict:
    rng, codes = np.random.default_rng(0), np.arange(2_000) % N_GROUPS
    x = 2 * rng.normal(size=(N_GROUPS, n_features))[codes] + rng.normal(size=(len(codes), n_features))
    return same_game("blobs", x, codes, 0, n_peer)


def cortex(n_peer: int) -> tuple[dict, list[dict]]:
    """The peer gets only one group's 200 features, ready and dense. `tl.shapley` starts from all the counts."""
    mdata = cf.read(REAL_DATA / "snare_cortex_10k.h5mu")
    explain = partial(cf.tl.shapley, mdata, "cell_type", n_cells=200, n_features=200)
    explain(n_permutations=2_048, groups="Ast")
    truth = cf.get.shapley(mdata, "Ast")
    whole = measure(explain)
    found, types = cf.get.shapley(mdata, "Ast"), mdata.obs["cell_type"].astype("category").cat
    columns = [found.feature_names.index(name) for name in truth.feature_names]
    x = cf.store.feature_values(mdata, cf.store.locate(mdata, found.feature_names[:200])).astype(np.float64)
    row = same_game("SNARE cortex", np.nan_to_num(x), types.codes.to_numpy(), types.categories.get_loc("Ast"), n_peer)
    return row, [
        {
            "method": "cf.tl.shapley",
            "cells": len(mdata.uns["shapley"]["cells"]),
            "seconds": whole.seconds,
            "error %": error(found.values[:, columns], truth.values),
        },
        {
            "method": "KernelExplainer",
            "cells": n_peer,
            "seconds": row["peer ms/cell"] * n_peer / 1e3,
            "error %": row["peer error %"],
        },
    ]


def default_call(n_cells: int) -> dict:
    """Thirty groups: the twenty types, with ten of them cut in two along their gradient."""
    mdata = cf.datasets.simulate(n_cells)
    types, time = mdata.obs["cell_type"].cat.codes, mdata.obs["time"]
    mdata.obs["group"] = 2 * types + ((types % 2 == 0) & (time > time.median()))
    run = measure(lambda: cf.tl.shapley(mdata, "group"))
    return {"cells": n_cells, "groups": mdata.obs["group"].nunique(), "seconds": run.seconds, "peak GB": run.peak_gb}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000, help="simulated cells for the default call")
    parser.add_argument("--peer-cells", type=int, default=20, help="cells that KernelExplainer explains")
    arguments = parser.parse_args()
    logging.getLogger("shap").setLevel(logging.ERROR)
    rows = [blobs(n_features, arguments.peer_cells) for n_features in (12, 50)]
    if (REAL_DATA / "snare_cortex_10k.h5mu").exists():
        row, whole = cortex(arguments.peer_cells)
        rows.append(row)
        show("SNARE cortex, 200 features: 200 cells of every group, against a few cells of one", whole)
    show(f"The same game. The truth is brute force at 12 features, and {TRUTH_ORDERS:,} orders above", rows)
    show("The default call, from counts", [default_call(arguments.cells)])


if __name__ == "__main__":
    main()
