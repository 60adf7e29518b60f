"""The reference as soft clusters, in a metric that discounts the directions in which a batch can move cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..graph.neighbors import kmeans
from ..integrate.views import View
from ..linalg import TINY, row_norms
from ..seeds import sample_rows

SIGMA = 0.1
"""The softness of the assignments, as in Harmony."""
_CELLS_PER_CLUSTER = 30
_MOST_CLUSTERS = 100
_MOST_REFERENCE_CELLS = 20_000
_CELLS_TO_NORMALISE_BY = 2_000
DAMPING = 2.0
"""How many times the covariance of likely shifts is added to that within clusters, to give the metric."""


class Assay(NamedTuple):
    """One modality: both sides' scores on the reference's axes, its weight, and the covariance of likely shifts."""

    reference: View
    query: View
    weight: float
    shift_covariance: np.ndarray


@dataclass(frozen=True)
class Frame:
    """One modality, turned to the principal directions of likely shifts and damped along them.

    `shift_variances` are relative to the variance `within` clusters. `means` are the clusters' means of the scores,
    and `centres` those of the scores normalised like the reference cells in `template`.
    """

    rotation: np.ndarray
    within: float
    shift_variances: np.ndarray
    template: View
    means: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, assay: Assay, sample: View, assignments: np.ndarray) -> Frame:
        """From a sample of the reference's cells, and their soft assignments."""
        assignments = assignments * sample.measured[:, None]
        weights = assignments / lengths_of(sample.normalised())[:, None]
        means = weighted_means(weights, sample.points)
        within = np.mean(np.square(sample.points - assignments @ means)[sample.measured]) + TINY
        variances, directions = np.linalg.eigh(assay.shift_covariance / within)
        variances = variances.clip(0)
        rotation = (directions / np.sqrt(1 + DAMPING * variances)).astype(np.float32)
        sample = replace(sample, points=sample.points @ rotation)
        rows = np.flatnonzero(sample.measured)
        rows = rows[:: len(rows) // _CELLS_TO_NORMALISE_BY + 1]
        template = replace(sample, points=sample.points[rows], measured=sample.measured[rows])
        centres = weighted_means(assignments, sample.normalised(like=template).points)
        return cls(rotation, within, variances, template, means @ rotation, centres)

    def normalised(self, points: np.ndarray, measured: np.ndarray) -> View:
        """Scores in this frame, normalised as the reference's are."""
        return View(points, measured).normalised(like=self.template)


def frames_of(assays: Sequence[Assay], weights: np.ndarray, rng: np.random.Generator) -> list[Frame]:
    """Cluster a sample of the reference softly, on all modalities side by side."""
    most = _MOST_REFERENCE_CELLS // len(assays)
    drawn = [sample_rows(np.flatnonzero(assay.reference.measured), most, rng) for assay in assays]
    rows = np.unique(np.concatenate(drawn))
    views = [replace(a.reference, points=a.reference.points[rows], measured=a.reference.measured[rows]) for a in assays]
    joint = np.hstack([view.normalised().points * np.sqrt(weight) for view, weight in zip(views, weights, strict=True)])
    n_clusters = int(np.clip(len(joint) // _CELLS_PER_CLUSTER, 2, _MOST_CLUSTERS))
    centres = kmeans(joint, n_clusters, rng, rounds=10)
    assignments = softmax((2 * joint @ centres.T - row_norms(centres)) / SIGMA, axis=1).astype(np.float32)
    return [Frame.of(assay, view, assignments) for assay, view in zip(assays, views, strict=True)]


def lengths_of(normalised: View) -> np.ndarray:
    """What normalising divided each row by."""
    assert normalised.lengths is not None
    return normalised.lengths


def weighted_means(weights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The mean point for each column of `weights`."""
    return weights.T @ points / (weights.sum(axis=0)[:, None] + np.float32(TINY))
