"""Label transfer: beside a refit, across real batches, for sorted queries, and with types that the reference lacks.

python benchmarks/query.py [--parts refit batches assays unknown]
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import REAL_DATA, measure, show
from sklearn.neighbors import KNeighborsClassifier

import cellfathom as cf

FEWEST_OF_A_TYPE = 30


def labelled(query: cf.store.Data, reference: cf.store.Data) -> pd.Series:
    cf.tl.map_query(query, reference, labels="cell_type")
    return query.obs["cell_type_predicted"].astype(str)


def beside_refit() -> Iterator[dict]:
    """A fifth of the cells is mapped onto the rest, or all are analysed together."""
    warm_up = cf.run(cf.datasets.simulate(13_000), copy=True)
    labelled(warm_up[:500].copy(), warm_up)
    sets = {"simulated": cf.datasets.simulate(100_000)} | {
        p.stem: cf.read(p) for p in REAL_DATA.glob("snare_cortex*mu")
    }
    for name, data in sets.items():
        new = np.arange(data.n_obs) % 5 == 0
        truth = data.obs["cell_type"].astype(str)
        query = data[new].copy()
        reference = cf.run(data[~new], copy=True)
        mapped = measure(lambda q=query, r=reference: labelled(q, r))
        refit = measure(lambda d=data: cf.run(d))
        points = data.obsm["X_integrated"]
        yield {
            "data": name,
            "s": mapped.seconds,
            "refit s": refit.seconds,
            "accuracy": (mapped.result == truth[new]).mean(),
            "of a refit": KNeighborsClassifier(15).fit(points[~new], truth[~new]).score(points[new], truth[new]),
        }


def across_batches() -> Iterator[dict]:
    """Each study's last batch is mapped onto the others: whole, and each of its five largest types by itself."""
    for path in sorted(REAL_DATA.glob("studies/*.h5*")):
        data = cf.read(path)
        truth = data.obs["cell_type"].astype(str)
        new = (data.obs["batch"] == max(data.obs["batch"].unique())).to_numpy()
        reference = cf.run(data[~new], batch_key="batch", copy=True)
        reference.obs["cell_type"] = truth.where(truth != "undefined")
        sizes = reference.obs["cell_type"].value_counts()
        is_judged = (truth.map(sizes) >= FEWEST_OF_A_TYPE)[new]

        query = data[new].copy()
        predicted = labelled(query, reference)[is_judged]
        is_right = predicted == truth[predicted.index]
        largest = truth[predicted.index].value_counts().index[:5]
        alone = [(labelled(data[new & (truth == name)].copy(), reference) == name).mean() for name in largest]
        yield {
            "data": path.stem,
            "error over types": 1 - is_right.groupby(truth).mean().mean(),
            "unknown": (predicted == "unknown").mean(),
            "right at 0.9": is_right[query.obs["cell_type_confidence"].between(0.85, 0.95)].mean(),
            "right if sorted": np.mean(alone),
        }


def across_assays() -> Iterator[dict]:
    """TEA-seq's RNA, which is mostly nuclear, labelled from CITE-seq of whole cells."""
    paths = [REAL_DATA / name for name in ("cite_pbmc_7k.h5mu", "teaseq_pbmc_1k.h5mu")]
    if all(path.exists() for path in paths):
        reference, data = (cf.read(path) for path in paths)
        predicted = labelled(data["rna"].copy(), cf.run(reference, copy=True))
        for name, labels in predicted.groupby(data.obs["cell_type"], observed=True):
            shares = labels.value_counts(normalize=True)
            yield {"type": name, "cells": len(labels), "usual label": shares.index[0], "share": shares.iloc[0]}


def missing_types() -> Iterator[dict]:
    """Each type of 200 cells or more is left out of the reference in turn. The query is a quarter of all cells."""
    files = (REAL_DATA / name for name in ("cite_pbmc_7k.h5mu", "snare_cortex_10k.h5mu"))
    sets = {"simulated": cf.datasets.simulate(8_000, rng=7)} | {p.stem: cf.read(p) for p in files if p.exists()}
    for name, data in sets.items():
        truth, new, found = data.obs["cell_type"].astype(str), np.arange(data.n_obs) % 4 == 0, []
        for absent in truth.value_counts().drop("Mis", errors="ignore").loc[lambda sizes: sizes >= 200].index:
            query, is_absent = data[new].copy(), (truth == absent).to_numpy()
            cf.tl.map_query(query, cf.run(data[~new & ~is_absent], copy=True), labels="cell_type")
            unknown = (query.obs["cell_type_predicted"] == "unknown").to_numpy()
            found.append((unknown[is_absent[new]].mean(), unknown[~is_absent[new]].mean()))
        hits, false = np.transpose(found)
        yield {"data": name, "types": len(hits), "mostly unknown": (hits > 0.5).sum(), "others unknown": false.mean()}


PARTS = {"refit": beside_refit, "batches": across_batches, "assays": across_assays, "unknown": missing_types}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    warnings.simplefilter("ignore")
    for part in parser.parse_args().parts:
        show(part, PARTS[part]())
