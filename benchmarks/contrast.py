"""Contrasts beside illico's rank test, and the calibration of the test of links."""

from __future__ import annotations

import argparse
import os
import warnings

import numba
import numpy as np
import pandas as pd
import scanpy as sc
from harness import REAL_DATA, measure, show
from scipy import sparse
from sklearn.metrics import roc_auc_score

import cellfathom as cf


def speed(n_cells: int, n_genes: int, n_peaks: int) -> None:
    """Both get the same log-normalised values. Ours is also timed from the raw counts."""
    from illico import asymptotic_wilcoxon

    def theirs(mdata: cf.store.Data) -> dict[str, pd.DataFrame]:
        options = {"is_log1p": True, "group_keys": "cell_type", "n_threads": numba.config.NUMBA_NUM_THREADS}
        return {name: asymptotic_wilcoxon(adata, **options) for name, adata in mdata.mod.items()}

    for size in (2_500, n_cells):  # the first round compiles
        mdata = cf.datasets.simulate(size, n_genes=n_genes, n_peaks=n_peaks)
        raw = measure(lambda mdata=mdata: cf.tl.contrast(mdata, "cell_type"))
        for adata in mdata.mod.values():
            sc.pp.normalize_total(adata)
            sc.pp.log1p(adata)
        ours = measure(lambda mdata=mdata: cf.tl.contrast(mdata, "cell_type"))
        peer = measure(lambda mdata=mdata: theirs(mdata))
    sizes, errors = mdata.obs["cell_type"].value_counts(), []
    for name, table in peer.result.items():
        found = cf.get.contrast(mdata, mod=name)
        n = sizes[found["group"]].to_numpy()
        u = table["statistic"].reindex(pd.MultiIndex.from_frame(found[["group", "feature"]].astype(str))).to_numpy()
        auc = u / (n * (n_cells - n))
        errors.append(min(np.abs(found["auc"] - side).max() for side in (auc, 1 - auc)))  # U is of either side
    show(
        f"{n_cells:,} cells, {n_genes:,} genes and {n_peaks:,} peaks",
        [
            {"method": method, "seconds": run.seconds, "of illico": run.seconds / peer.seconds, "AUC error": error}
            for method, run, error in (
                ("cellfathom, all statistics, from counts", raw, np.nan),
                ("cellfathom, all statistics, from logs", ours, max(errors)),
                ("illico, rank test, from logs", peer, 0),
            )
        ],
    )


def cortex_links() -> None:
    """Each gene against the peaks that lie near it, and against those of another gene."""
    if not (REAL_DATA / "snare_cortex_source").exists():
        print("The SNARE cortex is not there, so links are left out.")
        return
    mdata, near = (
        cf.read(REAL_DATA / "snare_cortex_10k.h5mu"),
        sparse.load_npz(REAL_DATA / "snare_cortex_source/GxR.npz"),
    )
    genes, (rows, columns), found = mdata["rna"].var_names, near.nonzero(), {}
    for name, order in {
        "near": np.arange(len(genes)),
        "random": np.random.default_rng(0).permutation(len(genes)),
    }.items():
        positions = pd.DataFrame({"gene": genes[order[rows]], "interval": mdata["atac"].var_names[columns]})
        seconds = measure(lambda positions=positions: cf.tl.links(mdata, positions=positions, window=0)).seconds
        found[name] = cf.get.links(mdata, fdr=1).assign(kind=name, seconds=seconds)
    both = pd.concat(found.values())
    auc = roc_auc_score(both["kind"] == "near", both["z"])
    show(
        f"Links in the SNARE cortex: z ranks near above random pairs with AUC {auc:.3f}",
        (
            {
                "pairs": name,
                "tested": len(table),
                "mean z": table["z"].mean(),
                "p < 0.01": (table["log10_p"] < -2).mean(),
                "q < 0.05": (table["log10_q"] < np.log10(0.05)).sum(),
                "seconds": table["seconds"].max(),
            }
            for name, table in found.items()
        ),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--genes", type=int, default=2_000)
    parser.add_argument("--peaks", type=int, default=10_000)
    arguments = parser.parse_args()
    os.environ.update(LOGURU_LEVEL="ERROR", TQDM_DISABLE="1")
    warnings.simplefilter("ignore")
    speed(arguments.cells, arguments.genes, arguments.peaks)
    cortex_links()
