"""Scoring doublets on the modalities' axes."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from ..core.counts.values import Values
from ..core.qc.doublets import FEWEST_CELLS, Reduced, doublet_scores
from ..store import Modality


class TooFewCellsError(ValueError):
    """No sample is large enough for doublet scores."""


def reduced_modality(mod: Modality, axes: np.ndarray, values: Values) -> Reduced:
    """A modality's axes and depths, in the whole object's order. Logged values show depth in their non-zeros."""
    stats = values.found
    depths = stats.totals if stats.is_linear else stats.n_detected if stats.scale == "log" else np.ones(len(axes))
    return Reduced(mod.to_whole(axes), mod.to_whole(depths * axes.any(axis=1)))


def score_samples(modalities: Sequence[Reduced], samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each cell's score within its sample, or NaN if that is -1. Small samples get NaN, with a warning."""
    is_measured = np.any([modality.depths > 0 for modality in modalities], axis=0)
    samples = np.where(is_measured, samples, -1)
    scores = doublet_scores(modalities, samples, rng)
    unscored = np.isnan(scores[samples >= 0])
    if unscored.all():
        raise TooFewCellsError(f"Doublet scores need a sample of {FEWEST_CELLS} cells that differ. Go without them.")
    if unscored.any():
        warnings.warn(
            f"{unscored.sum():,} cells have no doublet score, as their samples have fewer than {FEWEST_CELLS} cells.",
            stacklevel=4,
        )
    return scores
