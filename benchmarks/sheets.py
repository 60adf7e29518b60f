"""The self-organising map beside MiniSom, and how contiguity analysis and the two maps grow with the cells."""

from __future__ import annotations

import argparse
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import REAL_DATA, measure, show
from minisom import MiniSom
from sklearn.neighbors import NearestNeighbors

import cellfathom as cf

MINISOM_SETTINGS = [(1, 1.0), (5, 1.0), (5, 1.5)]
"""Passes over the cells, and sigma. Large data gets the first only."""


def integrated(data: Any) -> Any:
    cf.pp.reduce(data)
    cf.tl.integrate(data)
    return data


def simulated(n_cells: int) -> Any:
    return integrated(cf.datasets.simulate(n_cells, n_genes=1_000, n_peaks=2_000, depth=0.5))


def errors(points: np.ndarray, prototypes: np.ndarray, columns: int) -> dict[str, float]:
    """Both errors by brute force, in one way for both libraries."""
    distances, nodes = NearestNeighbors(n_neighbors=2, algorithm="brute").fit(prototypes).kneighbors(points)
    rows, across = np.divmod(nodes, columns)
    apart = np.maximum(np.ptp(rows, axis=1), np.ptp(across, axis=1)) > 1
    return {"quantisation error": distances[:, 0].mean(), "topographic error": apart.mean()}


def minisom(points: np.ndarray, shape: tuple[int, int], passes: int, sigma: float) -> np.ndarray:
    """Online training from the principal plane, which is MiniSom's fastest way. It does not assign the cells."""
    peer = MiniSom(*shape, points.shape[1], sigma=sigma, random_seed=0)
    peer.pca_weights_init(points)
    peer.train_random(points, passes * len(points))
    return peer.get_weights().reshape(-1, points.shape[1])


def against_minisom(name: str, data: Any) -> Iterator[dict[str, Any]]:
    """On our default grid. MiniSom's neighbourhood shrinks to a third of its `sigma`, whose default is 1."""
    ours, points = measure(partial(cf.tl.som, data)).seconds, data.obsm["X_integrated"]
    shape = tuple(data.uns["som"]["params"]["shape"])
    quality = errors(points, data.uns["som"]["prototypes"], shape[1])
    yield {"data": name, "method": "cellfathom", "seconds": ours, **quality, "times ours": 1}
    for passes, sigma in MINISOM_SETTINGS[: 1 if len(points) > 20_000 else None]:
        run = measure(partial(minisom, points, shape, passes, sigma))
        row = {"data": name, "method": f"MiniSom, sigma {sigma}, passes {passes}", "seconds": run.seconds}
        yield {**row, **errors(points, run.result, shape[1]), "times ours": run.seconds / ours}


def steps(data: Any) -> dict[str, Callable[[], Any]]:
    return {
        "som": partial(cf.tl.som, data),
        "contiguity, graph": partial(cf.tl.contiguity, data),
        "contiguity, groups": partial(cf.tl.contiguity, data, groupby="cell_type"),
        "contiguity, map": partial(cf.tl.contiguity, data, som_key="som"),
        "elastic_map": partial(cf.tl.elastic_map, data),
        "elastic_project": partial(cf.tl.elastic_project, data, data, key_added="projected"),
        "quasi_zoom": partial(cf.tl.quasi_zoom, data, ["L0", "L1"], groupby="lineage"),
    }


def growth(data: Any) -> Iterator[dict[str, Any]]:
    """Memory is the peak that a step allocates, from a second run, as tracing slows it."""
    for name, step in steps(data).items():
        seconds = measure(step).seconds
        tracemalloc.start()
        step()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        per_cell = {"microseconds a cell": 1e6 * seconds / data.n_obs, "kB a cell": peak / 1e3 / data.n_obs}
        yield {"step": name, "cells": data.n_obs, "seconds": seconds, **per_cell}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000, help="the largest simulated data set")
    largest = parser.parse_args().cells
    for step in steps(simulated(1_000)).values():  # compiles the kernels
        step()

    sets = {n: simulated(n) for n in (largest // 10, largest // 3, largest)}
    compared = {f"{n:,} simulated": sets[n] for n in (largest // 10, largest)}
    for name in ("pancreas_endocrine_4k.h5ad", "cite_pbmc_7k.h5mu"):
        if (REAL_DATA / name).exists():
            compared[name] = integrated(cf.read(REAL_DATA / name))
    show("Self-organising maps", (row for name, data in compared.items() for row in against_minisom(name, data)))
    show("Growth", sorted((row for data in sets.values() for row in growth(data)), key=lambda row: row["step"]))


if __name__ == "__main__":
    main()
