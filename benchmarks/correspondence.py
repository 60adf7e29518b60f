"""Bootstrap regions against refits with prince, their coverage, and how they and the topic forest scale."""

from __future__ import annotations

import argparse
from functools import partial

import anndata
import numpy as np
import pandas as pd
import prince
from harness import measure, show
from scipy import linalg

import cellfathom as cf
from cellfathom.core.linalg import indicator, unit_rows
from cellfathom.core.ordination.alignment import BOOTSTRAPS
from cellfathom.core.ordination.regions import squared_radius
from cellfathom.core.ordination.tables import decompose

DONORS = 8


def simulated(n_cells):
    return cf.datasets.simulate(n_cells, n_peaks=200, n_batches=DONORS)


def against_prince(n_cells):
    """Ours starts from the cells. For CA, prince is handed its 50 tables ready made, and aligns nothing."""
    mdata, rng, rows = simulated(n_cells), np.random.default_rng(0), []
    types, donors = mdata.obs["cell_type"].cat, mdata.obs["batch"].cat.codes.to_numpy(int)
    n_types = len(types.categories)
    parts = (indicator(donors * n_types + types.codes.to_numpy(), DONORS * n_types) @ mdata["rna"].X).toarray()
    parts = parts[:, parts.any(axis=0)].astype(float).reshape(DONORS, n_types, -1)
    tables = [np.tensordot(w, parts, 1) for w in rng.multinomial(DONORS, [1 / DONORS] * DONORS, 50)]
    tables = [pd.DataFrame(table[table.any(axis=1)][:, table.any(axis=0)]) for table in tables]

    def refit_ca(table):
        fit = prince.CA(4, random_state=0).fit(table)
        return fit, fit.row_coordinates(table), fit.column_coordinates(table)

    def compare(method, resamplings, peer, inertia):
        for resample in resamplings:
            for kind in BOOTSTRAPS:
                options = {"sample_key": "batch", "method": method, "resample": resample, "bootstrap": kind}
                ours = measure(partial(cf.tl.correspondence, mdata, "cell_type", **options)).seconds
                error = np.abs(mdata.uns["correspondence"]["inertia"][:4] / inertia - 1).max()
                rows.append(
                    {"method": method, "resample": resample, "bootstrap": kind, "ours_500_s": ours}
                    | {"prince_50_s": peer, "ratio": peer / ours, "inertia_error": error}
                )

    inertia = refit_ca(pd.DataFrame(parts.sum(axis=0)))[0].eigenvalues_
    compare("ca", ("samples", "cells", "counts"), measure(lambda: list(map(refit_ca, tables))).seconds, inertia)

    cf.tl.correspondence(mdata, method="pca", n_replicates=20)
    features = cf.store.locate(mdata, list(mdata.uns["correspondence"]["features"]["names"]))
    logged = pd.DataFrame(cf.store.feature_values(mdata, features)).dropna().astype(float)

    def refit_pca(table):
        return prince.PCA(n_components=4, random_state=0).fit(table).eigenvalues_

    peer = measure(lambda: [refit_pca(logged.sample(frac=1, replace=True, random_state=i)) for i in range(50)])
    compare("pca", ("samples", "cells"), peer.seconds, refit_pca(logged))
    show(f"500 replicates against 50 refits: {n_cells:,} cells, {n_types} groups, 2,000 genes, 8 donors", rows)


def coverage(n_simulations):
    """The truth is the population's profiles on the fitted axes or, for a total bootstrap, on their own."""
    rows = []
    cases = [("partial", 30, 0.7), ("partial", 1_000, 0.7), ("partial", 1_000, 0.1), ("partial", 1_000, 0)]
    for kind, n_genes, effect in cases + [(kind, 300, 0.7) for kind in BOOTSTRAPS[1:]]:
        rng, hits = np.random.default_rng(0), {"centre": [], "position": []}
        for _ in range(n_simulations):
            strengths = effect * np.array([[1.6], [1.1], [0.6], [0.3], [0.2]])
            profiles = np.exp(rng.normal(size=n_genes) + strengths * rng.normal(size=(5, n_genes)))
            profiles /= profiles.sum(axis=1, keepdims=True)
            noise = rng.lognormal(0, 0.3, (DONORS, 1, n_genes)) * rng.lognormal(0, 0.3, (DONORS, 5, n_genes))
            counts = rng.poisson(20_000 * rng.lognormal(0, 0.3, (DONORS, 5, 1)) * profiles * noise)
            data = anndata.AnnData(counts.reshape(-1, n_genes).astype(np.float32))
            data.obs["donor"], data.obs["group"] = np.divmod(np.arange(data.n_obs), 5)
            cf.tl.correspondence(data, "group", sample_key="donor", bootstrap=kind, n_components=2, rng=rng)
            entry = data.uns["correspondence"]
            found, order = entry["rows"], entry["features"]["names"].astype(int)
            truth = _truth(kind, profiles[:, order], entry["features"]["position"], entry["inertia"][:2])
            bounds = [squared_radius(0.95, df) for df in found["df"]]
            for name, inside in hits.items():
                gap = truth - found[name]
                inside += list(np.einsum("gi,gij,gj->g", gap, np.linalg.inv(found["covariance"]), gap) <= bounds)
        rates = {"covered": np.mean(hits["centre"]), "if_centred_on_the_fit": np.mean(hits["position"])}
        rows.append({"bootstrap": kind, "genes": n_genes, "effect": effect, **rates})
    show(f"Coverage of 95% ellipses: 8 donors, 5 groups, {n_simulations} simulations", rows)


def _truth(kind, profiles, fitted, inertia):
    if kind == "partial":
        return profiles @ fitted / np.sqrt(inertia)
    rows, columns = (side[0] for side in decompose(profiles[None], 2)[0])
    roots = np.sqrt(profiles.mean(axis=0))[:, None]
    if kind == "total3":
        return rows @ linalg.orthogonal_procrustes(columns * roots, fitted * roots)[0]
    return rows * np.sign((columns * fitted * roots**2).sum(axis=0))


def steps(mdata):
    return {
        "CA, samples": partial(cf.tl.correspondence, mdata, "cell_type", sample_key="batch"),
        "CA, cells": partial(cf.tl.correspondence, mdata, "cell_type"),
        "PCA, cells": partial(cf.tl.correspondence, mdata, method="pca"),
        "forest": partial(cf.tl.topic_forest, mdata, "time", use_rep="reduced", threshold=0),
        "directions": partial(cf.tl.directions, mdata),
    }


def scaling(sizes):
    whole, rows = simulated(sizes[-1]), []
    cf.pp.reduce(whole["rna"])
    whole.obsm["reduced"] = whole["rna"].obsm["X_reduced"]
    for n_cells in sizes:
        mdata = whole[:n_cells].copy()
        found = {name: measure(step) for name, step in steps(mdata).items()}
        row = {"cells": n_cells, **{f"{name}_s": one.seconds for name, one in found.items()}}
        rows.append(row | {"peak_gb": max(one.peak_gb for one in found.values()), "exact_links": exact_links(mdata)})
    show("Scaling, with 2,000 genes. The peak includes the simulated data", rows)


def exact_links(mdata):
    """The share of 500 links that go to the very best earlier cell."""
    points, times = unit_rows(mdata.obsm["reduced"]), mdata.obs["time"].to_numpy()
    children, parents = (ends[:500] for ends in mdata.obsp["forest_parents"].nonzero())
    best = np.where(times < times[children, None], points[children] @ points.T, -1).argmax(axis=1)
    return np.mean(best == parents)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000, help="the largest size")
    parser.add_argument("--simulations", type=int, default=100)
    options = parser.parse_args()
    warm = simulated(2_000)
    warm.obsm["reduced"] = np.random.default_rng(0).normal(size=(2_000, 5))
    for step in steps(warm).values():
        step()
    against_prince(min(options.cells, 10_000))
    coverage(options.simulations)
    scaling([options.cells // 8, options.cells // 4, options.cells // 2, options.cells])


if __name__ == "__main__":
    main()
