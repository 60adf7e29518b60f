"""The peers' routes from raw counts, as their tutorials go. Each library is imported only when it is used."""

from __future__ import annotations

import anndata as ad
import mudata as md
import numpy as np
import scanpy as sc
from scipy import sparse
from sklearn.preprocessing import normalize

N_AXES = 30


def reduce(name: str, counts: ad.AnnData) -> np.ndarray:
    """PCA of log-normalised variable genes, or LSI without its first axis."""
    import muon as mu

    adata = ad.AnnData(counts.X.astype(np.float32))
    sc.pp.filter_genes(adata, min_cells=3)
    if name == "atac":
        mu.atac.pp.tfidf(adata, scale_factor=1e4)
        mu.atac.tl.lsi(adata, n_comps=N_AXES + 1)
        return np.nan_to_num(adata.obsm["X_lsi"][:, 1:]).astype(np.float32)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=min(2_000, adata.n_vars), subset=True)
    sc.pp.scale(adata, zero_center=False, max_value=10)
    sc.pp.pca(adata, n_comps=N_AXES)
    return adata.obsm["X_pca"].astype(np.float32)


def wnn(reps: dict[str, np.ndarray]) -> ad.AnnData:
    """Muon's weighted nearest neighbours on unit-length rows, as an AnnData that scanpy can cluster and lay out."""
    import muon as mu

    mods = {name: ad.AnnData(normalize(rep)) for name, rep in reps.items()}
    for adata in mods.values():
        sc.pp.neighbors(adata, n_neighbors=20, use_rep="X")
        adata.obsp["distances"] = sparse.csr_matrix(adata.obsp["distances"])  # muon 0.2 fails on csr_array
    mdata = md.MuData(mods)
    mu.pp.neighbors(mdata)
    joint = ad.AnnData(np.hstack([adata.X for adata in mods.values()]), obsp=dict(mdata.obsp))
    params = {"n_neighbors": 20, "method": "umap", "use_rep": "X"}
    joint.uns["neighbors"] = {"connectivities_key": "connectivities", "distances_key": "distances", "params": params}
    return joint


def leiden(joint: ad.AnnData) -> np.ndarray:
    sc.tl.leiden(joint, flavor="igraph", n_iterations=2)
    return joint.obs["leiden"].array


def logged(counts: ad.AnnData, groups: np.ndarray) -> ad.AnnData:
    adata = ad.AnnData(counts.X.copy(), obs={"group": groups})
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    return adata
