"""The clusters that the data choose: how often they are false, what they find at scale, and what they cost.

python benchmarks/clusters.py null [--draws 50] [--seed 0]    # one population, drawn in many ways
python benchmarks/clusters.py types [--cells 40000]           # planted types, common and rare
python benchmarks/clusters.py real                            # labelled data, beside Leiden
python benchmarks/clusters.py time [--cells 100000]           # the time added to Leiden
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from harness import REAL_DATA, measure, show
from mudata import MuData, read_h5mu
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import cellfathom as cf

ASSAYS = {"rna": (1_500, 2_500), "atac": (4_000, 1_500), "prot": (30, 1_000)}  # features, and a cell's median counts
MODALITIES = (("rna",), ("atac",), ("rna", "atac"), ("rna", "prot"), ("rna", "atac", "prot"))
NOT_A_TYPE = ("Mis", "unknown", "NA", "undefined")
CHUNK = 2_000


def counts_of(
    latent: np.ndarray,
    depth: np.ndarray,
    rng: np.random.Generator,
    modalities: tuple[str, ...] = ("rna", "atac"),
    dispersion: float = 0.5,
    copies: float = 1.0,
) -> MuData:
    """Gamma-Poisson counts whose log rates are linear in `latent`. A molecule is read `copies` times on average."""
    assays = {}
    for name in modalities:
        n_features, median = ASSAYS[name]
        shape = (latent.shape[1], n_features)
        loadings = 0.4 * rng.normal(size=shape) * (rng.random(shape) < 0.2)
        base = 1.2 * rng.normal(size=n_features)
        size = 1 / (dispersion * rng.uniform(0.1, 1, n_features) + 1e-4)
        totals = median * depth * rng.lognormal(sigma=0.4, size=len(latent))
        blocks = []
        for start in range(0, len(latent), CHUNK):
            rates = np.exp(base + latent[start : start + CHUNK] @ loadings)
            rates *= (totals[start : start + CHUNK] / rates.sum(axis=1))[:, None]
            block = sparse.csr_matrix(rng.poisson(rates * rng.gamma(size, 1 / size, rates.shape)))
            block.data += rng.negative_binomial(block.data, 1 / copies)
            blocks.append(block.astype(np.float32))
        assays[name] = AnnData(sparse.vstack(blocks, format="csr"))
        pattern = "chr1:{0}000-{0}500" if name == "atac" else name + "{0}"
        assays[name].var_names = [pattern.format(i + 1) for i in range(n_features)]
    return MuData(assays)


def clustered(data: MuData | AnnData, rng: int = 0, batch_key: str | None = None) -> pd.DataFrame:
    cf.pp.reduce(data, batch_key=batch_key, rng=rng)
    cf.tl.integrate(data, rng=rng)
    cf.tl.cluster(data, rng=rng)
    cf.tl.cluster(data, resolution=1.0, key_added="leiden", rng=rng)
    return data.obs[["integrated_cluster", "integrated_population", "leiden"]].copy()


def recovery(clusters: pd.Series, types: np.ndarray) -> float:
    """The types' mean F1, when each cluster is named after its commonest type."""
    table = pd.crosstab(np.asarray(types), np.asarray(clusters)).to_numpy()
    named = table.argmax(axis=0) == np.arange(len(table))[:, None]
    return float(np.mean(2 * (table * named).sum(axis=1) / (table.sum(axis=1) + named @ table.sum(axis=0))))


def one_population(draw: int, seed: int) -> tuple[dict[str, Any], MuData]:
    rng = np.random.default_rng([seed, draw])
    n_cells = int(np.exp(rng.uniform(np.log(100), np.log(10_000))))
    design: dict[str, Any] = {
        "modalities": MODALITIES[draw % len(MODALITIES)],
        "dispersion": rng.choice([0, 0.5, 2]),
        "copies": rng.choice([1, 1, 3]),
    }
    level = np.exp(rng.uniform(np.log(0.15), np.log(3)))
    shallow_share = rng.choice([0, 0, 0.1, 0.5])
    depth = level * np.where(rng.random(n_cells) < shallow_share, 0.15, 1)
    data = counts_of(np.zeros((n_cells, 1)), depth, rng, **design)
    return {"draw": draw, "cells": n_cells, "depth": level, "shallow": shallow_share, **design}, data


def null(draws: int, seed: int) -> None:
    rows = []
    for draw in range(draws):
        design, data = one_population(draw, seed)
        result = clustered(data)
        rows.append(design | {"clusters": result["integrated_cluster"].nunique(), "leiden": result["leiden"].nunique()})
    show("One population", rows)
    table = pd.DataFrame(rows)
    print(f"More than one cluster in {(table['clusters'] > 1).sum()} of {draws} draws;", end=" ")
    print(f"with Leiden at resolution 1, in {(table['leiden'] > 1).sum()} (median {table['leiden'].median():g}).")


def planted(n_cells: int, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    types = rng.integers(4, size=n_cells)
    yield "4 types with states", types, np.hstack([3 * np.eye(4)[types], 0.5 * rng.normal(size=(n_cells, 2))])
    shares = np.geomspace(1, 80, 12)
    types = rng.choice(12, n_cells, p=rng.permutation(shares / shares.sum()))
    yield "12 nested types", types, np.hstack([2.5 * np.eye(3)[types // 4], 0.9 * np.eye(12)[types]])
    for rare in (8, 5):
        types = np.repeat([0, 1, 2], [n_cells - n_cells // 4 - rare, n_cells // 4, rare])
        yield f"3 types, one of {rare} cells", types, 3 * np.eye(3)[types]


def types(n_cells: int, seed: int) -> None:
    rng, rows = np.random.default_rng(seed), []
    for name, truth, latent in planted(n_cells, rng):
        result = clustered(counts_of(latent, np.ones(n_cells), rng))
        rows.append(
            {"data": name, **result.nunique().set_axis(["clusters", "populations", "leiden"])}
            | {"ari": adjusted_rand_score(truth, result["integrated_cluster"])}
            | {"recovery": recovery(result["integrated_cluster"], truth)}
        )
    show(f"Planted types in {n_cells:,} cells", rows)


def real() -> None:
    rows = []
    for folder in (REAL_DATA, REAL_DATA / "studies", REAL_DATA / "mosaic"):
        for path in sorted(folder.glob("*.h5*")):
            data = (read_h5mu if path.suffix == ".h5mu" else read_h5ad)(path)
            labels = data.obs["cell_type"].astype(str)
            known = (~labels.isin(NOT_A_TYPE) & (labels.map(labels.value_counts()) >= 15)).to_numpy()
            first, second = (clustered(data, rng, None if folder == REAL_DATA else "batch") for rng in (0, 1))
            row = {"data": path.stem, "types": labels[known].nunique()}
            row["populations"] = first["integrated_population"].nunique()
            for name, column in (("", "integrated_cluster"), ("leiden ", "leiden")):
                row[f"{name}clusters"] = first[column].nunique()
                row[f"{name}ari"] = adjusted_rand_score(labels[known], first[column][known])
                row[f"{name}recovery"] = recovery(first[column][known], labels[known])
                row[f"{name}seeds"] = adjusted_rand_score(first[column], second[column])
            rows.append(row)
    show("Labelled data", rows)


def cost(n_cells: int) -> None:
    cf.run(cf.datasets.simulate(1_000))  # compiles
    data = cf.datasets.simulate(n_cells)
    cf.pp.reduce(data)
    cf.tl.integrate(data)
    rows = []
    for resolution in (1.0, None, 1.0, None):
        start = time.process_time()
        seconds = measure(lambda resolution=resolution: cf.tl.cluster(data, resolution=resolution)).seconds
        clusters = data.obs["integrated_cluster"]
        rows.append(
            {"resolution": str(resolution), "seconds": seconds, "cpu seconds": time.process_time() - start}
            | {"clusters": clusters.nunique(), "ari": adjusted_rand_score(data.obs["cell_type"], clusters)}
        )
    show(f"tl.cluster on {n_cells:,} cells of 20 types", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["null", "types", "real", "time"])
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--cells", type=int)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.part == "null":
        null(args.draws, args.seed)
    elif args.part == "types":
        types(args.cells or 40_000, args.seed)
    elif args.part == "real":
        real()
    else:
        cost(args.cells or 100_000)
