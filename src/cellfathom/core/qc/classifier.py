"""A small neural network that tells two sets of points apart, and so estimates the ratio of their densities.

scikit-learn's has the same model, but takes longer to import than this takes to fit.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from ..parallel import each, spans

N_HIDDEN = 96
PER_STEP = 128
"""Points of each set in one step of the fit."""
_LEARNING_RATE = 0.02
_MOMENTUM, _SQUARED_MOMENTUM = 0.9, 0.99
_ROWS_AT_ONCE = 4_096
_NOISE_ROWS = 1_024


class Network(NamedTuple):
    """One hidden layer of rectified linear units, and a linear output."""

    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    output_weights: np.ndarray
    output_bias: np.ndarray

    def hidden(self, points: np.ndarray) -> np.ndarray:
        """The hidden layer's values."""
        return np.maximum(points @ self.hidden_weights + self.hidden_biases, 0)

    def output(self, hidden: np.ndarray) -> np.ndarray:
        """The log odds, from the hidden layer's values."""
        return hidden @ self.output_weights + self.output_bias

    def log_ratios(self, points: np.ndarray) -> np.ndarray:
        """At each point, the log of the second set's density over the first's."""
        pieces = spans(len(points), _ROWS_AT_ONCE)
        return np.concatenate(list(each(lambda span: self.output(self.hidden(points[slice(*span)])), pieces)))


def fit_network(
    first: np.ndarray, second: np.ndarray, n_steps: int, penalty: float, rng: np.random.Generator, jitter: float = 0
) -> Network:
    """Minimise the logistic loss on equal draws from both sets, with a ridge `penalty` on the weights, by Adam.

    Each draw gets normal noise of standard deviation `jitter`, so that a small set is not learnt by heart.
    """
    n_inputs = first.shape[1]
    network = Network(
        rng.standard_normal((n_inputs, N_HIDDEN), dtype=np.float32) * n_inputs**-0.5,
        np.zeros(N_HIDDEN, dtype=np.float32),
        np.zeros(N_HIDDEN, dtype=np.float32),
        np.zeros(1, dtype=np.float32),
    )
    mean_gradients = [np.zeros_like(part) for part in network]
    mean_squares = [np.zeros_like(part) for part in network]
    labels = np.repeat(np.array([0, 1], dtype=np.float32), PER_STEP)
    first_rows = rng.integers(len(first), size=(n_steps, PER_STEP))
    second_rows = rng.integers(len(second), size=(n_steps, PER_STEP))
    noise = jitter * rng.standard_normal((_NOISE_ROWS + len(labels), n_inputs), dtype=np.float32)

    for step, start in enumerate(rng.integers(_NOISE_ROWS, size=n_steps)):
        points = np.concatenate([first[first_rows[step]], second[second_rows[step]]])
        points += noise[start : start + len(labels)]
        gradients = _gradients(network, points, labels, penalty)
        rate = _LEARNING_RATE * (1 - step / n_steps)
        rate *= (1 - _SQUARED_MOMENTUM ** (step + 1)) ** 0.5 / (1 - _MOMENTUM ** (step + 1))
        for part, gradient, mean, square in zip(network, gradients, mean_gradients, mean_squares, strict=True):
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _SQUARED_MOMENTUM) * (gradient * gradient - square)
            part -= rate * mean / (np.sqrt(square) + 1e-8)
    return network


def _gradients(network: Network, points: np.ndarray, labels: np.ndarray, penalty: float) -> Network:
    hidden = network.hidden(points)
    errors = (special.expit(network.output(hidden)) - labels) / len(labels)
    hidden_errors = np.outer(errors, network.output_weights) * (hidden > 0)
    return Network(
        points.T @ hidden_errors + penalty * network.hidden_weights,
        hidden_errors.sum(axis=0),
        errors @ hidden + penalty * network.output_weights,
        errors.sum(keepdims=True),
    )
