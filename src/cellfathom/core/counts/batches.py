"""Batch correction of one modality's axes, by Harmony (Korsunsky et al., 2019)."""

from __future__ import annotations

import numpy as np
import pandas as pd


def harmonise(scores: np.ndarray, batches: np.ndarray, seed: int) -> np.ndarray:
    """Remove the batches' shifts within each soft cluster. Rows of zeros are unmeasured cells, and stay zero."""
    import harmonypy

    measured = scores.any(axis=1)
    if len(np.unique(batches[measured])) < 2:
        return scores
    n_clusters = int(np.clip(measured.sum() // 30, 2, 100))
    table = pd.DataFrame({"batch": batches[measured]})
    found = harmonypy.run_harmony(scores[measured], table, "batch", nclust=n_clusters, verbose=False, random_state=seed)
    corrected = np.zeros_like(scores)
    corrected[measured] = found.Z_corr
    return corrected
