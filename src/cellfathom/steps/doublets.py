"""Scoring doublets on the modalities' axes."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..core.counts.values import Values
from ..core.qc.doublets import FEWEST_CELLS, doublet_scores
from ..core.qc.pairs import Reduced
from ..core.reduce.reduction import Model
from ..store import Modality


class TooFewCellsError(ValueError):
    """No sample is large enough for doublet scores."""


def reduced_modality(
    mod: Modality, axes: np.ndarray, values: Values, model: Model, table: np.ndarray, rng: np.random.Generator
) -> Reduced:
    """A modality's cells in the whole object's order. `table` is as in `Model.project`."""
    return Reduced.fit(axes, values, partial(model.project, table=table), rng).rearranged(mod.to_whole)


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
