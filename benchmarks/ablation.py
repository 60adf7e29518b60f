"""What each part of the default integration adds, as label error, and how well batches are corrected.

python benchmarks/ablation.py
"""

from __future__ import annotations

import warnings
from contextlib import AbstractContextManager, nullcontext
from unittest import mock

import numpy as np
import pandas as pd
import scores
from harness import REAL_DATA, show

import cellfathom as cf
from cellfathom import store
from cellfathom.core.integrate import fusion
from cellfathom.core.local.factors import Posterior


def without_local_model() -> AbstractContextManager:
    """Every cell stays where its own scores put it."""

    def unchanged(blocks: list[np.ndarray], trust: np.ndarray, *_: object) -> list[Posterior]:
        return [Posterior(block, 0 * column, 0 * column, column) for block, column in zip(blocks, trust.T, strict=True)]

    return mock.patch.object(fusion, "posteriors", unchanged)


def with_fixed_time(time: int) -> AbstractContextManager:
    """Every modality diffuses for the same time. The weights are still those that the entropy gave."""
    diffused = fusion._diffused
    return mock.patch.object(fusion, "_diffused", lambda points, walk, _: diffused(points, walk, time))


VARIANTS = {
    "default": nullcontext,
    "no local model": without_local_model,
    "no diffusion": lambda: with_fixed_time(0),
    "time 10": lambda: with_fixed_time(10),
    "time 40": lambda: with_fixed_time(40),
}


def thinned(data: store.Data, cells: float, kept: float, seed: int) -> store.Data:
    """A copy in which a random share of the cells keeps only a share of its RNA."""
    data = data.copy()
    rng = np.random.default_rng(seed)
    counts = data["rna"].X
    chances = np.where(rng.random(counts.shape[0]) < cells, kept, 1)
    counts.data[:] = rng.binomial(counts.data.astype(int), np.repeat(chances, np.diff(counts.indptr)))
    counts.eliminate_zeros()
    return data


def error(data: store.Data, change: AbstractContextManager) -> float:
    with change:
        cf.tl.integrate(data)
    return scores.label_error(scores.graph_neighbours(data.obsp["integrated_distances"]), data.obs["cell_type"])


def batches(n_batches: int) -> dict:
    data = cf.datasets.simulate(20_000, n_batches=n_batches)
    cf.pp.reduce(data, batch_key="batch" if n_batches > 1 else None)
    cf.tl.integrate(data)
    found, codes = scores.graph_neighbours(data.obsp["integrated_distances"]), data.obs["batch"].cat.codes.to_numpy()
    mixed = (codes[found] != codes[:, None]).mean()
    return {"batches": n_batches, "label error": scores.label_error(found, data.obs["cell_type"]), "from others": mixed}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sets = [("simulated", cf.datasets.simulate(6_000, rng=seed)) for seed in range(101, 105)]
    sets += [(path.stem, cf.read(path)) for path in sorted(REAL_DATA.glob("*.h5mu"))]
    if (cortex := dict(sets).get("snare_cortex_10k")) is not None:
        sets += [("cortex, half at a tenth", thinned(cortex, 0.5, 0.1, seed)) for seed in range(4)]
        sets += [("cortex, all at a quarter", thinned(cortex, 1, 0.25, 0))]
    rows = []
    for name, data in sets:
        cf.pp.reduce(data)
        rows.append({"data": name} | {variant: error(data, change()) for variant, change in VARIANTS.items()})
    show("Label error", pd.DataFrame(rows).groupby("data", sort=False).mean().reset_index().to_dict("records"))
    show("20,000 simulated cells", map(batches, (1, 3)))
