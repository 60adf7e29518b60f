"""Our Euclidean neighbour search beside pynndescent: time, and the share of the true neighbours that each finds.

    python benchmarks/neighbors.py [--sets NAME ...]

pynndescent has all threads here, although its result then depends on their number. Both are warmed up first,
so no time includes compilation. Fashion-MNIST comes from Debian's dataset-fashion-mnist.
"""

from __future__ import annotations

import argparse
import gzip
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from harness import REAL_DATA, measure, show
from pynndescent import NNDescent
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

import cellfathom as cf
from cellfathom.core.graph.neighbors import nearest

FASHION = Path("/usr/share/datasets/fashion-mnist")
K = 20
N_CHECKED = 500


@cache
def fashion_pixels() -> np.ndarray:
    files = (gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes()) for part in ("train", "t10k"))
    return np.vstack([np.frombuffer(file, np.uint8, offset=16).reshape(-1, 784) for file in files]).astype(np.float32)


def fashion_axes() -> np.ndarray:
    return PCA(50, random_state=0).fit_transform(fashion_pixels())


def integrated(data: cf.store.Data) -> np.ndarray:
    cf.pp.reduce(data)
    cf.tl.integrate(data)
    return data.obsm["X_integrated"]


def cloud(n_points: int, n_dims: int, width: int | None = None) -> np.ndarray:
    """A normal cloud, turned into `width` columns. Without clusters, it is the hardest case for any index."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n_points, n_dims))
    return points if width is None else points @ np.linalg.qr(rng.normal(size=(width, n_dims)))[0].T


SETS: dict[str, Callable[[], np.ndarray]] = {
    "cortex": lambda: integrated(cf.read(REAL_DATA / "snare_cortex_10k.h5mu")),
    "cortex-genes": lambda: np.log1p(cf.read(REAL_DATA / "snare_cortex_10k.h5mu")["rna"].X.toarray()),
    "blood": lambda: integrated(cf.read(REAL_DATA / "cite_pbmc_7k.h5mu")),
    "simulated": lambda: integrated(cf.datasets.simulate(100_000)),
    "fashion-axes": fashion_axes,
    "fashion-pixels": fashion_pixels,
    "cloud-10": lambda: cloud(100_000, 10, 60),
    "cloud-20": lambda: cloud(100_000, 20, 60),
    "cloud-100": lambda: cloud(50_000, 100),
}
SEARCHES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cellfathom": lambda points: nearest(points, K, thorough=True).indices,
    "pynndescent": lambda points: NNDescent(points, n_neighbors=K + 1, random_state=0).neighbor_graph[0][:, 1:],
}


def compare(name: str, points: np.ndarray) -> Iterator[dict]:
    points = np.ascontiguousarray(points, dtype=np.float32)
    checked = np.random.default_rng(0).choice(len(points), N_CHECKED, replace=False)
    reach = NearestNeighbors(n_neighbors=K + 1, algorithm="brute").fit(points).kneighbors(points[checked])[0][:, -1:]
    for method, search in SEARCHES.items():
        search(points[:13_000])
        before = time.process_time()
        run = measure(lambda search=search: search(points))
        cpu_seconds = time.process_time() - before
        distances = np.linalg.norm(points[run.result[checked]] - points[checked, None], axis=2)
        recall = np.mean(distances <= reach * 1.0001)
        times = {"s": run.seconds, "CPU s": cpu_seconds}
        yield {"data": name, "shape": points.shape, "method": method, **times, "recall": recall}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=list(SETS))
    warnings.simplefilter("ignore")
    show(f"{K} neighbours", (row for name in parser.parse_args().sets for row in compare(name, SETS[name]())))
