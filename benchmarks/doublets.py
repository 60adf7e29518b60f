"""Doublet scores beside scanpy's Scrublet, on real cells of which some were summed in pairs."""

from __future__ import annotations

import argparse
import warnings

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from harness import REAL_DATA, measure, show
from mudata import MuData
from scipy import sparse
from sklearn.metrics import roc_auc_score

import cellfathom as cf

CHOSEN_ON = [
    "cite_pbmc_7k.h5mu",
    "scicar_kidney_5k.h5mu",
    "pancreas_endocrine_4k.h5ad",
    "studies/kang_ifnb_2800.h5ad",
    "bmmc_cite_600.h5mu",
]
HELD_OUT = [
    "snare_cortex_10k.h5mu",
    "bmmc_multiome_500.h5mu",
    "teaseq_pbmc_1k.h5mu",
    "studies/cite_pbmc_2batch_11k.h5mu",
]
DOUBLET_RATE, THRESHOLD = 0.08, 0.25


def with_doublets(data: cf.store.Data, rng: np.random.Generator, kept: float = 1.0) -> MuData:
    """Replace random pairs of one batch's cells by their sums, of whose counts the share `kept` is kept."""
    batches = data.obs["batch"].astype(str) if "batch" in data.obs else pd.Series("all", data.obs_names)
    droplets = np.arange(data.n_obs)
    for members in batches.groupby(batches).indices.values():
        n_pairs = int(len(members) * DOUBLET_RATE / (1 + DOUBLET_RATE))
        first, second = rng.choice(members, (2, n_pairs), replace=False)
        droplets[second] = first
    leaders, droplets, sizes = np.unique(droplets, return_inverse=True, return_counts=True)
    summing = sparse.csr_matrix((np.ones(data.n_obs, np.float32), (droplets, np.arange(data.n_obs))))

    mods = {}
    for name, adata in getattr(data, "mod", {"rna": data}).items():
        counts = summing @ sparse.csr_matrix(adata.X)
        chances = np.repeat(np.where(sizes == 2, kept, 1), np.diff(counts.indptr))
        counts.data[:] = rng.binomial(counts.data.astype(int), chances)
        counts.eliminate_zeros()
        counts.sort_indices()
        mods[name] = AnnData(counts, obs=data.obs.iloc[leaders, :0], var=adata.var)
    mdata = MuData(mods)
    mdata.obs["is_doublet"] = sizes == 2
    mdata.obs["batch"] = pd.Categorical(batches.iloc[leaders])
    return mdata


def scrublet(mdata: MuData) -> np.ndarray:
    """On the RNA, with its exact neighbour search, which is the faster one at these sizes."""
    rna = mdata["rna"].copy()
    sc.pp.scrublet(rna, threshold=THRESHOLD, use_approx_neighbors=False, verbose=False)
    return rna.obs["doublet_score"].fillna(0).to_numpy()


def ours(mdata: MuData) -> np.ndarray:
    """The scoring alone, as `cf.run` adds it to `pp.reduce`."""
    cf.tl.score_doublets(mdata)
    return mdata.obs["qc_doublet_score"].to_numpy()


def ours_from_counts(mdata: MuData) -> np.ndarray:
    """With the reduction of every modality, as `pp.qc` does it."""
    scored = cf.pp.qc(mdata, doublets=True, min_counts=0, copy=True)
    return scored.obs["qc_doublet_score"].reindex(mdata.obs_names).fillna(0).to_numpy()


METHODS = {"tl.score_doublets": ours, "pp.qc, from counts": ours_from_counts, "Scrublet": scrublet}


def compare(mdata: MuData, **labels: object) -> list[dict[str, object]]:
    """A row for each method."""
    cf.pp.reduce(mdata)
    is_doublet = mdata.obs["is_doublet"].to_numpy()
    rows = []
    for name, method in METHODS.items():
        run = measure(lambda method=method: method(mdata))
        accuracy = {
            "AUC": roc_auc_score(is_doublet, run.result),
            "doublets above 0.25": np.mean(run.result[is_doublet] > THRESHOLD),
            "others above 0.25": np.mean(run.result[~is_doublet] > THRESHOLD),
        }
        rows.append({**labels, "method": name, **accuracy, "seconds": run.seconds})
    return rows


def large(n_cells: int, rng: np.random.Generator) -> None:
    """The cost on simulated cells. Scrublet is left out, as its dense matrices would not fit."""
    mdata = with_doublets(cf.datasets.simulate(int(n_cells * (1 + DOUBLET_RATE))), rng)
    cf.pp.reduce(mdata)
    run = measure(lambda: ours(mdata))
    auc = roc_auc_score(mdata.obs["is_doublet"], run.result)
    show(f"{mdata.n_obs:,} simulated cells", [{"AUC": auc, "seconds": run.seconds}])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kept", type=float, default=1.0, help="the share of a pair's counts that its doublet keeps")
    parser.add_argument("--cells", type=int, default=100_000, help="the size of the large run, or 0 for none")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    compare(with_doublets(cf.datasets.simulate(1_000), np.random.default_rng(0)))  # compiles
    for title, names in {"Used to choose the constants": CHOSEN_ON, "Held out": HELD_OUT}.items():
        rows = []
        for name in names:
            mdata = with_doublets(cf.read(REAL_DATA / name), np.random.default_rng(0), arguments.kept)
            rows += compare(mdata, data=name, cells=mdata.n_obs)
        show(title, rows)
    if arguments.cells:
        large(arguments.cells, np.random.default_rng(0))
