"""SADIRE beside a random sample and k-means of the same size, and the quality measures beside scikit-learn's.

python benchmarks/representatives.py [--cells 1000000]
"""

from __future__ import annotations

import argparse
from functools import partial

import anndata
import numpy as np
from harness import measure, show
from scipy import spatial
from sklearn import cluster, manifold

import cellfathom as cf
from cellfathom.core.representatives import Selection

N_CHOSEN = 1_000


def clumps(n: int, width: int) -> np.ndarray:
    """Twenty clumps, the largest a thousand times the smallest."""
    rng, sizes = np.random.default_rng(0), np.geomspace(1, 1_000, 20)
    centres = rng.normal(size=(20, width)) * np.geomspace(12, 2, width)
    return (centres[rng.choice(20, n, p=sizes / sizes.sum())] + rng.normal(size=(n, width))).astype(np.float32)


def thinning(n: int) -> list[dict]:
    points = clumps(n, 2)
    adata = anndata.AnnData(shape=(n, 1), obsm={"map": points})

    def sadire(**size: int) -> np.ndarray:
        cf.tl.representatives(adata, "map", **size)
        return np.flatnonzero(adata.obs["representative"])

    def kmeans() -> np.ndarray:
        centres = cluster.KMeans(N_CHOSEN, max_iter=20, random_state=0).fit(points[:20_000]).cluster_centers_
        return np.unique(spatial.KDTree(points).query(centres)[1])

    methods = {
        "SADIRE, default grid": sadire,
        "SADIRE, by count": partial(sadire, n_representatives=N_CHOSEN),
        "k-means of 20,000": kmeans,
        "random": lambda: np.random.default_rng(0).choice(n, N_CHOSEN, replace=False),
    }
    rows = []
    for name, method in methods.items():
        run = measure(method)
        scores = Selection.of(points, run.result, 0).measures(points)
        rows.append({"cells": n, "method": name, "chosen": len(run.result), "seconds": run.seconds, **scores})
    return rows


def measures(n: int) -> list[dict]:
    high = clumps(n, 30)
    functions = {name: getattr(cf.metrics, name) for name in cf.metrics.__all__}
    if n <= 10_000:  # it is n by n
        functions["scikit-learn's trustworthiness"] = partial(manifold.trustworthiness, n_neighbors=15)
    runs = {name: measure(partial(function, high, high[:, :2])) for name, function in functions.items()}
    return [{"cells": n, "measure": name, "value": run.result, "seconds": run.seconds} for name, run in runs.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1_000_000, help="the largest map; the measures get a tenth")
    n = parser.parse_args().cells
    thinning(2 * N_CHOSEN), measures(200)  # compile
    show("Thinning a map. Higher redundancy and lower coverage are better", thinning(n // 10) + thinning(n))
    show("Quality measures", measures(n // 100) + measures(n // 10))


if __name__ == "__main__":
    main()
