"""Where textbook genes come in their types' rankings, and whether depth alone makes markers."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scanpy as sc
from harness import REAL_DATA, show

import cellfathom as cf

TEXTBOOK = pd.read_csv(Path(__file__).with_name("textbook_markers.csv"), comment="#")
TYPES_TO_THIN = {
    "snare_cortex_10k.h5mu": "E2Rasgrf2",
    "cite_pbmc_7k.h5mu": "CD4+ T cells",
    "teaseq_pbmc_1k.h5mu": "T.CD4.Memory",
}


def logged(mdata: cf.store.Data) -> cf.store.Data:
    """A copy with scanpy's usual normalisation, which gets Welch's t."""
    mdata = mdata.copy()
    for adata in mdata.mod.values():
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    return mdata


def textbook_ranks() -> None:
    """Each listed gene's place among all genes of its type."""
    ranked = []
    for name, listed in TEXTBOOK.groupby("data", sort=False):
        counts = cf.read(REAL_DATA / name)
        methods = {
            "default": (counts, "specificity"),
            "counts, by t": (counts, "t"),
            "logs, by specificity": (logged(counts), "specificity"),
            "logs, by t": (logged(counts), "t"),
        }
        ranks = {}
        for method, (mdata, rank_by) in methods.items():
            cf.tl.contrast(mdata, "cell_type", rank_by=rank_by)
            table = cf.get.contrast(mdata, mod="rna").set_index(["group", "feature"])
            ranks[method] = table.groupby("group").cumcount() + 1
        ranked.append(listed.join(pd.DataFrame(ranks), on=["cell_type", "gene"]))
    ranked = pd.concat(ranked)
    show(f"Ranks of {len(ranked)} model-labelled markers", ranked.to_dict("records"))
    show(
        "In sum", ({"ranking": m, "median": ranked[m].median(), "in the first 5": sum(ranked[m] <= 5)} for m in methods)
    )


def thinned_halves(n_splits: int = 5) -> None:
    """One type, split at random, with one half thinned threefold. Nothing should be found."""
    rng = np.random.default_rng(0)
    rows = []
    for name, cell_type in TYPES_TO_THIN.items():
        whole = cf.read(REAL_DATA / name)
        for _ in range(n_splits):
            counts = whole[whole.obs["cell_type"] == cell_type].copy()
            is_thinned = rng.random(counts.n_obs) < 0.5
            for adata in counts.mod.values():
                kept = np.repeat(np.where(is_thinned, 1 / 3, 1), np.diff(adata.X.indptr))
                adata.X.data[:] = rng.binomial(adata.X.data.astype(int), kept)
            for values, mdata in {"counts": counts, "logs": logged(counts)}.items():
                cf.tl.contrast(mdata, is_thinned, groups="selection")
                for mod, table in cf.get.contrast(mdata).query("pct_in + pct_out > 0").groupby("mod"):
                    rates = {
                        "p < 0.05": np.mean(10 ** table["log10_p"] < 0.05),
                        "features at q < 0.05": np.sum(10 ** table["log10_q"] < 0.05),
                    }
                    rows.append({"data": name, "mod": mod, "values": values, **rates})
    means = pd.DataFrame(rows).groupby(["data", "mod", "values"], sort=False).mean().reset_index()
    show(f"A thinned half against the other, mean of {n_splits} splits", means.to_dict("records"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    textbook_ranks()
    thinned_halves()
