"""The experiments of the integrated diffusion paper, with the default method beside the published recipe.

python benchmarks/paper.py
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import anndata as ad
import mudata as md
import numpy as np
from harness import show
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import cellfathom as cf


def noisy_tree(n_cells: int, extra_noise: float, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """Three curved branches in 40 dimensions, and two noisy views, in each of which another branch is noisier."""
    branch, time = rng.integers(3, size=n_cells), rng.random(n_cells)
    bends = np.stack([time, 0.3 * np.sin(np.pi * time), 0.15 * np.sin(2 * np.pi * time)], axis=1)
    clean = np.einsum("ij,ijk->ik", bends, rng.normal(size=(3, 3, 40))[branch]).astype(np.float32)
    levels = (0.4 + extra_noise * (branch == noisy)[:, None] for noisy in (0, 1))
    return clean, [(clean + level * rng.normal(size=clean.shape)).astype(np.float32) for level in levels]


def integrations(views: list[np.ndarray]) -> Iterator[tuple[str, ad.AnnData | md.MuData]]:
    mdata = cf.pp.reduce(md.MuData({f"view{i}": ad.AnnData(view) for i, view in enumerate(views)}), copy=True)
    for method in ("weighted", "product", "alternating"):
        yield method, cf.tl.integrate(mdata, method=method, copy=True)


def digits(noise: float) -> dict:
    """Five-neighbour accuracy in the joint space. The first view has noise of 4 grey levels."""
    (pixels, labels), rng = load_digits(return_X_y=True), np.random.default_rng(0)
    views = [(pixels + level * rng.normal(size=pixels.shape)).astype(np.float32) for level in (4, noise)]
    spaces = {method: data.obsm["X_integrated"] for method, data in integrations(views)}
    spaces |= {
        "PCA of both": PCA(20).fit_transform(np.hstack(views)),
        "PCA of the first": PCA(20).fit_transform(views[0]),
    }
    return {"noise": noise} | {
        name: cross_val_score(KNeighborsClassifier(), x, labels).mean() for name, x in spaces.items()
    }


def tree(noise: float) -> dict:
    """DEMaP of the two-dimensional potential embedding."""
    clean, views = noisy_tree(1_500, noise, np.random.default_rng(0))
    layouts = {method: cf.tl.potential(data, copy=True).obsm["X_potential"] for method, data in integrations(views)}
    layouts["PCA of both"] = PCA(2).fit_transform(np.hstack(views))
    return {"noise": noise} | {name: cf.metrics.demap(clean, layout) for name, layout in layouts.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    show("Noisy digits: accuracy", map(digits, (4, 8, 16, 32)))
    show("Noisy tree: DEMaP", map(tree, (0, 1, 2, 4)))
