"""Doublet scores from scanpy's Scrublet, in pieces of bounded size."""

from __future__ import annotations

import warnings

import numpy as np
from anndata import AnnData
from scipy import sparse

from ..core.counts.blocks import Matrix
from ..core.linalg import members_of
from ..core.parallel import library_threads
from ..core.seeds import draw_seed

_FEWEST_CELLS, _MOST_CELLS = 100, 10_000
_FEWEST_GENES = 10


def doublet_scores(counts: Matrix, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each cell's score within its sample, or NaN if that is -1. Scrublet's matrices are dense, hence the pieces."""
    scores = np.full(counts.shape[0], np.nan)
    for members in members_of(samples, samples.max() + 1):
        if len(members) >= _FEWEST_CELLS:
            for rows in map(np.sort, np.array_split(rng.permutation(members), -(-len(members) // _MOST_CELLS))):
                scores[rows] = _scrublet(counts.take(rows).to_csr(counts.shape[1]), draw_seed(rng))
    if (unscored := np.isnan(scores[samples >= 0])).all():
        raise ValueError(f"Doublet scores need a sample of {_FEWEST_CELLS} cells with some depth. Go without them.")
    if unscored.any():
        warnings.warn(f"{unscored.sum():,} cells are too shallow or too few for a doublet score.", stacklevel=3)
    return scores


def _scrublet(counts: sparse.csr_array, seed: int) -> np.ndarray:
    import scanpy

    counts = counts[:, np.bincount(counts.indices, minlength=counts.shape[1]) >= 3]
    scores, usable = np.full(counts.shape[0], np.nan), np.diff(counts.indptr) >= _FEWEST_GENES
    if usable.sum() < _FEWEST_CELLS:
        return scores
    adata = AnnData(sparse.csr_matrix(counts[usable]))
    try:
        with warnings.catch_warnings(action="ignore"), library_threads():
            # Any threshold will do, as only scores are kept. Without one, scanpy would need scikit-image.
            scanpy.pp.scrublet(adata, threshold=1, use_approx_neighbors=False, verbose=False, random_state=seed)
    except ValueError as error:
        raise ValueError(f"Too few genes vary for doublet scores ({error}). Go without them.") from error
    scores[usable] = adata.obs["doublet_score"]
    return scores
