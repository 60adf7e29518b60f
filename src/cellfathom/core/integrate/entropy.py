"""The spectral entropy of a walk as it is powered, and the time at which it levels off."""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.sparse import csgraph

from ..graph.walk import Walk
from ..linalg import TINY, indicator, row_norms, sparse_dot
from ..parallel import kernel

LONGEST_TIME = 100
_DENSE_UP_TO, _PROBES, _LANCZOS_STEPS = 400, 32, 40


def spectral_entropy(walk: Walk, rng: np.random.Generator, t_max: int = LONGEST_TIME) -> np.ndarray:
    """The entropy of the shares |eigenvalue|^t / sum, for t = 1 to `t_max`, at a cost linear in the edges."""
    if len(walk.degrees) <= _DENSE_UP_TO:
        values = np.linalg.eigvalsh(walk.symmetric.graph.toarray())
        return entropy_of_spectrum(values, np.ones(len(values)), t_max)
    return entropy_of_spectrum(*_quadrature(walk, rng), t_max)


def entropy_of_spectrum(values: np.ndarray, counts: np.ndarray, t_max: int = LONGEST_TIME) -> np.ndarray:
    """The entropy curve of a spectrum in which each value occurs `counts` times."""
    logs = np.arange(1, t_max + 1)[:, None] * np.log(np.clip(np.abs(values), 1e-12, 1, dtype=np.float64))
    totals = np.exp(logs) @ counts
    return np.log(totals) - (np.exp(logs) * logs) @ counts / totals


@kernel
def _subtract(columns: np.ndarray, factors: np.ndarray, others: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Take `factors * others` from `columns` and, in the same pass, give each column's product with its partner."""
    products = np.zeros(len(factors))
    for row in range(len(columns)):
        for column in range(len(factors)):
            columns[row, column] -= factors[column] * others[row, column]
        for column in range(len(factors)):
            products[column] += columns[row, column] * partners[row, column]
    return products.astype(np.float32)


def _quadrature(walk: Walk, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights that stand in for the spectrum (stochastic Lanczos quadrature).

    Each connected component has an eigenvalue of exactly 1. Those dominate late times, so they are not estimated.
    """
    operator, degrees = walk.symmetric.graph, walk.symmetric.there(walk.degrees)
    n_components, component = csgraph.connected_components(operator, directed=False)
    stationary = indicator(component, n_components).multiply(
        np.sqrt(degrees / np.bincount(component, degrees)[component]).astype(np.float32)
    )
    current = rng.choice(np.array([-1, 1], dtype=np.float32), (len(component), _PROBES))
    current -= stationary.T @ (stationary @ current)
    masses = row_norms(current.T)
    current, previous, beta = current / np.sqrt(masses + TINY), np.zeros_like(current), np.zeros(_PROBES, np.float32)
    alphas, betas = [], []
    for _ in range(_LANCZOS_STEPS):
        following = sparse_dot(operator, current)
        alpha = _subtract(following, beta, previous, current)
        beta = np.sqrt(_subtract(following, alpha, current, following))
        following /= beta + np.float32(1e-12)
        previous, current = current, following
        alphas.append(alpha)
        betas.append(beta)
    nodes, weights = [np.ones(1)], [np.full(1, n_components)]
    for alpha, beta, mass in zip(np.array(alphas, dtype=float).T, np.array(betas, dtype=float).T, masses, strict=True):
        values, vectors = linalg.eigh_tridiagonal(alpha, beta[:-1])
        nodes.append(values)
        weights.append(vectors[0] ** 2 * mass / _PROBES)
    return np.concatenate(nodes), np.concatenate(weights)


def knee(values: np.ndarray) -> int:
    """The index at which two least-squares lines, sharing that point, leave the least absolute residual."""

    def misfit(y: np.ndarray) -> float:
        x = np.arange(len(y)) - (len(y) - 1) / 2
        return np.abs(y - y.mean() - x * (x @ y) / (x @ x)).sum()

    return 1 + int(np.argmin([misfit(values[: b + 1]) + misfit(values[b:]) for b in range(1, len(values) - 1)]))
