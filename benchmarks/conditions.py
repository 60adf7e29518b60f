"""Tests between samples beside PyDESeq2, on simulated donors and on Kang's, and the test of abundance."""

from __future__ import annotations

import argparse
import itertools
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import REAL_DATA, measure, show
from scipy import sparse

import cellfathom as cf

N_GENES = 2_000
N_CHANGED = 200
LOG10_FDR = np.log10(0.05)


class Study(NamedTuple):
    """Each sample's number of cells, with the treated first, and the typical spread of a gene between samples."""

    cells: tuple[int, ...]
    spread: float = 0.2
    paired: bool = False


STUDIES = {
    "3 against 3": Study((100,) * 6),
    "3 against 3, 10 to 600 cells": Study((10, 60, 600, 400, 15, 40)),
    "4 pairs": Study((60,) * 8, paired=True),
    "6 against 6, noisy": Study((20, 50, 100) * 4, spread=0.4),
}


def simulate(study: Study, n_changed: int, seed: int) -> AnnData:
    """Overdispersed cells of donors that differ. The first `n_changed` genes are doubled in the treated."""
    rng = np.random.default_rng(seed)
    n_samples = len(study.cells)
    is_treated = np.arange(n_samples) < n_samples // 2
    donors = np.arange(n_samples) % (n_samples // 2 if study.paired else n_samples)
    shares = rng.lognormal(0, 1.5, N_GENES)
    spread = study.spread * rng.lognormal(0, 0.5, N_GENES)
    rates = shares / shares.sum() * np.exp(spread * rng.normal(size=(n_samples, N_GENES)))
    if study.paired:
        rates *= rng.lognormal(0, 0.4, rates.shape)[donors]
    rates[is_treated, :n_changed] *= 2
    samples = np.repeat(np.arange(n_samples), study.cells)
    means = rates[samples] * rng.lognormal(7.6, 0.4, (len(samples), 1)) * rng.gamma(2, 0.5, (len(samples), N_GENES))
    obs = pd.DataFrame(
        {"condition": np.where(is_treated[samples], "stim", "ctrl"), "donor": donors[samples].astype(str)}
    )
    return AnnData(sparse.csr_matrix(rng.poisson(means), dtype=np.float32), obs=obs.rename(index=str))


def ours(adata: AnnData) -> np.ndarray:
    """Each gene's p and q."""
    cf.tl.contrast(adata, "condition", reference="ctrl", sample_key="donor")
    return np.array([10.0 ** adata.varm[f"contrast_log10_{name}"][:, 0].astype(float) for name in "pq"])


def deseq(adata: AnnData, *, paired: bool, n_cpus: int = 1) -> np.ndarray:
    """The same from PyDESeq2, with its defaults. What it leaves untested gets 1."""
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    bulk = cf.get.pseudobulk(adata, "condition", sample_key="donor")
    design = "~donor + condition" if paired else "~condition"
    fit = DeseqDataSet(counts=bulk.to_df(), metadata=bulk.obs.astype(str), design=design, quiet=True, n_cpus=n_cpus)
    fit.deseq2()
    tests = DeseqStats(fit, contrast=["condition", "stim", "ctrl"], quiet=True, n_cpus=n_cpus)
    tests.summary()
    return tests.results_df[["pvalue", "padj"]].fillna(1).to_numpy().T


def findings(p: np.ndarray, q: np.ndarray) -> dict[str, float]:
    """What is found at q < 0.05, and in the longest list by p of which at most 5% is false."""
    is_true = np.arange(len(p)) < N_CHANGED
    n_true = np.cumsum(is_true[np.lexsort((is_true, p))])
    return {
        "unchanged at p < 0.05": np.mean(p[~is_true] < 0.05),
        "found": np.sum(q[is_true] < 0.05),
        "false share": np.sum(q[~is_true] < 0.05) / max(np.sum(q < 0.05), 1),
        "found at a true 5%": n_true[n_true >= 0.95 * np.arange(1, len(p) + 1)].max(initial=0),
    }


def power(n_rounds: int) -> None:
    """Both methods on the same draws of each study."""
    rows = []
    for (name, study), seed in itertools.product(STUDIES.items(), range(n_rounds)):
        adata = simulate(study, N_CHANGED, seed)
        rows.append({"study": name, "method": "cellfathom", **findings(*ours(adata))})
        rows.append({"study": name, "method": "PyDESeq2", **findings(*deseq(adata, paired=study.paired))})
    means = pd.DataFrame(rows).groupby(["study", "method"], sort=False).mean().reset_index()
    show(f"{N_CHANGED} of {N_GENES:,} genes doubled, mean of {n_rounds}", means.to_dict("records"))


def random_splits(kang: AnnData) -> None:
    """Every way to split the eight control donors in halves."""
    control = kang[kang.obs["condition"] == "ctrl"].copy()
    first, *others = control.obs["donor"].unique()
    rows = []
    for companions in itertools.combinations(others, 3):
        control.obs["half"] = np.where(control.obs["donor"].isin([first, *companions]), "a", "b")
        cf.tl.contrast(control, "half", reference="b", within="cell_type", sample_key="donor")
        cf.tl.abundance(control, "cell_type", condition_key="half", sample_key="donor")
        n_genes = (control.varm["contrast_log10_q"] < LOG10_FDR).sum()
        rows.append({"genes": n_genes, "types": (cf.get.abundance(control)["log10_q"] < LOG10_FDR).sum()})
    splits = pd.DataFrame(rows)
    summary = {
        "median genes, all types together": splits["genes"].median(),
        "most genes": splits["genes"].max(),
        "splits with a type that grows or shrinks": (splits["types"] > 0).mean(),
    }
    show(f"Kang's control donors, {len(splits)} splits, at q < 0.05", [summary])


def planted_falls(kang: AnnData) -> None:
    """Each large type in turn keeps a quarter of its stimulated cells."""
    rows = []
    is_lost = (kang.obs["condition"] == "stim") & (np.random.default_rng(0).random(kang.n_obs) > 0.25)
    for cell_type in ["none", *kang.obs["cell_type"].value_counts().index[:7]]:
        thinned = kang[~(is_lost & (kang.obs["cell_type"] == cell_type))].copy()
        cf.tl.abundance(thinned, "cell_type", condition_key="condition", sample_key="donor")
        changed = cf.get.abundance(thinned).query("log10_q < @LOG10_FDR")
        texts = [f"{row.group} {row.log2_fold_change:+.1f}" for row in changed.itertuples()]
        rows.append({"thinned": cell_type, "found, with log2 fold change": ", ".join(texts)})
    show("Planted falls in Kang", rows)


def interferon(kang: AnnData) -> None:
    """The first genes of each type, and the time for all types. PyDESeq2 gets the same types, and as many cores."""

    def all_types() -> None:
        cf.tl.contrast(kang, "condition", reference="ctrl", within="cell_type", sample_key="donor")

    all_types()  # compiles
    seconds = measure(all_types).seconds
    by_type = cf.get.contrast(kang).groupby("within", observed=True)
    rows = []
    for cell_type, table in by_type:
        cells = kang[kang.obs["cell_type"] == cell_type].copy()
        peer = measure(lambda cells=cells: deseq(cells, paired=True, n_cpus=cf.settings.n_threads))
        rows.append(
            {
                "type": cell_type,
                "q < 0.05": (table["log10_q"] < LOG10_FDR).sum(),
                "PyDESeq2's": (peer.result[1] < 0.05).sum(),
                "its seconds": peer.seconds,
                "first genes": " ".join(table["feature"][:6]),
            }
        )
    peer_seconds = sum(row["its seconds"] for row in rows)
    show(f"Interferon in Kang: {seconds:.2f} s for all types, and {peer_seconds:.0f} s for PyDESeq2", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    power(arguments.rounds)
    if (path := REAL_DATA / "studies" / "kang_ifnb_2800.h5ad").exists():
        for benchmark in (random_splits, planted_falls, interferon):
            benchmark(cf.read(path))
