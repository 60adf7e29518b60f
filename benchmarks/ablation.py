"""What each part of the default integration adds, as label error, and how well batches are corrected.

python benchmarks/ablation.py
"""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd
import scores
from harness import REAL_DATA, show

import cellfathom as cf
from cellfathom import store
from cellfathom.core.integrate.fusion import Recipe, fuse
from cellfathom.core.integrate.views import N_NEIGHBOURS, View
from cellfathom.core.integrate.weights import weigh

VARIANTS = {
    "default": {},
    "no local axes": {"local_axes": False},
    "equal weights": {"weighted": False},
    "no weights by cell": {"recipe": Recipe(by_cell=False)},
    "no local low rank": {"recipe": Recipe(low_rank=0)},
    "no diffusion step": {"recipe": Recipe(stay=1)},
    "none of them": {"local_axes": False, "weighted": False, "recipe": Recipe(0, 1, by_cell=False)},
}


def error(data: store.Data, *, local_axes: bool = True, weighted: bool = True, recipe: Recipe | None = None) -> float:
    views, rng = [], np.random.default_rng(0)
    for mod, view, _ in store.views(data, None).values():
        width = None if local_axes else len(mod.adata.uns["reduced"]["model"]["offsets"])
        views.append(View(view.points[:, :width], view.measured, view.is_rna).normalised())
    weights = weigh(views, rng).weights if weighted else np.ones(len(views))
    found = fuse(views, weights, N_NEIGHBOURS, rng, recipe or Recipe()).neighbours
    return scores.label_error(found.indices[:, :15], data.obs["cell_type"])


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
    rows = []
    for name, data in sets:
        cf.pp.reduce(data)
        rows.append({"data": name} | {variant: error(data, **options) for variant, options in VARIANTS.items()})
    show("Label error", pd.DataFrame(rows).groupby("data", sort=False).mean().reset_index().to_dict("records"))
    show("20,000 simulated cells", map(batches, (1, 3)))
