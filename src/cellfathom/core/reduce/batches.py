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
    corrected = scores.copy()
    for attempt in range(2):  # the first round's clusters still follow the batches, so a fresh start removes much more
        options = {"nclust": n_clusters, "verbose": False, "random_state": seed + attempt}
        corrected[measured] = harmonypy.run_harmony(corrected[measured], table, "batch", **options).Z_corr
    return corrected
