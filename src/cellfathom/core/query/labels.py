"""The probability of each of the reference's labels, for new cells that are already corrected."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.neighbors import Neighbours
from ..graph.walk import Walk, affinities, mean_over
from ..linalg import TINY, indicator, members_of
from ..parallel import library_threads
from ..seeds import sample_rows

_MOST_TRAINED = 6_000
_SCALE = 2**0.5
"""Scaling the points by this halves the regression's ridge penalty."""
_MOST_ITERATIONS = 40
_LEAST_VOTE = 0.01
_TEMPERING = 0.87
"""The regression and the vote partly repeat each other, so their product is too sure."""
_SHARPENING = 0.4


class Labelling(NamedTuple):
    """Each reference cell's label as a number, or -1 for none."""

    codes: np.ndarray
    n_labels: int


def classify(
    old: np.ndarray, labelling: Labelling, new: np.ndarray, neighbours: Neighbours, rng: np.random.Generator
) -> np.ndarray:
    """New cells by labels: logistic regression's probabilities, times the root of the neighbours' vote.

    The regression weighs the axes by what they say of the labels, and the vote follows shapes that are not linear.
    Among neighbours that are labelled far less often than the reference's cells at large, a cell may well be of a type
    without a label, and its probabilities sum to less than 1.
    """
    weights = affinities(neighbours.to_csr(n_columns=len(old))).power(0.5)
    votes = (Walk.on(weights).steps @ sparse.csr_array(indicator(*labelling).T)).toarray()
    product = _regression(old, labelling, new, rng) * np.sqrt(votes + _LEAST_VOTE)
    labelled = 2 * votes.sum(axis=1, keepdims=True) / (np.mean(labelling.codes >= 0) + TINY)
    return _normalised(product**_TEMPERING) * np.minimum(labelled, 1)


def _regression(old: np.ndarray, labelling: Labelling, new: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All labels weigh the same, because the reference's proportions need not be the query's."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    labelled = np.flatnonzero(labelling.codes >= 0)
    present = np.unique(labelling.codes[labelled])
    probabilities = np.zeros((len(new), labelling.n_labels), dtype=np.float32)
    if len(present) < 2:
        probabilities[:, present] = 1
        return probabilities
    most = max(_MOST_TRAINED // len(present), 20)
    members = members_of(labelling.codes[labelled], labelling.n_labels)
    rows = np.concatenate([sample_rows(labelled[cells], most, rng) for cells in members])
    regression = LogisticRegression(class_weight="balanced", max_iter=_MOST_ITERATIONS)
    with library_threads(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        probabilities[:, present] = regression.fit(_SCALE * old[rows], labelling.codes[rows]).predict_proba(
            _SCALE * new
        )
    return probabilities


def pooled(
    probabilities: np.ndarray, own_neighbours: Neighbours, n_reference_cells: int, severity: float
) -> np.ndarray:
    """Each cell's probabilities averaged with its neighbours' in the query's own analysis.

    That analysis sees what the reference's axes miss, and counts by its share of all the cells, and for more
    the greater the batch effect's `severity`. An average of several opinions
    is less sure than it should be, so it is sharpened in proportion.
    """
    share = 1 - n_reference_cells / (len(probabilities) + n_reference_cells) / (1 + severity)
    average = (1 - share) * probabilities + share * mean_over(own_neighbours, probabilities)
    return _normalised(average ** (1 + _SHARPENING * share)) * probabilities.sum(axis=1, keepdims=True).clip(max=1)


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / (rows.sum(axis=1, keepdims=True) + np.float32(TINY))
