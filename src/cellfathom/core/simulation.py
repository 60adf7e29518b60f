"""Paired RNA and ATAC counts with known truth, drawn block by block.

Five lineages hold four types each, of very unequal abundance. Within a lineage, types 0 and 1 differ in RNA only,
types 2 and 3 in ATAC only, and the two pairs differ in both. Each lineage also carries a gradient that both see.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .counts.blocks import Block
from .parallel import each, kernel, spans
from .seeds import draw_seed, uniform

N_LINEAGES, PER_LINEAGE = 5, 4
N_TYPES = N_LINEAGES * PER_LINEAGE
_RATES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Cells:
    """Each cell's type, place on its lineage's gradient, and batch."""

    types: np.ndarray
    time: np.ndarray
    batches: np.ndarray
    n_batches: int

    @classmethod
    def draw(cls, n_cells: int, n_batches: int, rng: np.random.Generator) -> Cells:
        """The same cells whatever the number of batches."""
        abundance = rng.permutation(np.geomspace(1, 30, N_TYPES))
        types = rng.choice(N_TYPES, n_cells, p=abundance / abundance.sum())
        return cls(types, rng.uniform(-1, 1, n_cells), (rng.random(n_cells) * n_batches).astype(int), n_batches)

    def design(self, rows: slice) -> np.ndarray:
        """The latent columns: types, gradients, batches."""
        types, gradients = self.types[rows], np.eye(N_LINEAGES)[self.types[rows] // PER_LINEAGE] * self.time[rows, None]
        return np.hstack([np.eye(N_TYPES)[types], gradients, np.eye(self.n_batches)[self.batches[rows]]], dtype="f4")


def counts(
    cells: Cells, n_features: int, depths: np.ndarray, blind_pair: int, rng: np.random.Generator
) -> Iterator[Block]:
    """Poisson counts of one modality, which cannot tell apart the two types of `blind_pair` in any lineage."""

    def programs(n: int, share: float) -> np.ndarray:
        return rng.normal(size=(n, n_features)) * (rng.random((n, n_features)) < share)

    types, seed, base = np.arange(N_TYPES), draw_seed(rng), rng.normal(size=n_features)
    own = programs(N_TYPES, 0.04) * (types % PER_LINEAGE // 2 != blind_pair)[:, None]
    by_type = 1.3 * programs(N_LINEAGES, 0.15)[types // PER_LINEAGE] + 0.9 * programs(N_TYPES // 2, 0.05)[types // 2]
    gradients, batches = 0.8 * programs(N_LINEAGES, 0.1), 0.35 * programs(cells.n_batches, 0.5) * (cells.n_batches > 1)
    loadings = np.vstack([base + by_type + 0.8 * own, gradients, batches], dtype=np.float32)

    def draw(span: tuple[int, int]) -> Block:
        rates = np.exp(cells.design(slice(*span)) @ loadings)
        drawn = Block(
            np.zeros(len(rates) + 1, np.int64), np.empty(rates.size, np.int32), np.empty(rates.size, np.float32)
        )
        _poisson_process(rates, depths[slice(*span)], (seed << 31) + (span[0] << 24), *drawn)
        return Block(drawn.indptr, drawn.indices[: drawn.indptr[-1]].copy(), drawn.data[: drawn.indptr[-1]].copy())

    return each(draw, spans(len(depths), max(_RATES_AT_ONCE // n_features, 1)))


@kernel
def _poisson_process(
    rates: np.ndarray, depths: np.ndarray, counter: int, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray
) -> None:
    """Drop molecules along each cell's features at exponential gaps: one draw for a molecule, none for a zero."""
    filled = 0
    for cell in range(len(rates)):
        total, draws = 0.0, counter + (cell << 24)
        for rate in rates[cell]:
            total += rate
        mean_gap = total / depths[cell]
        ahead = -np.log(1 - uniform(draws)) * mean_gap
        for feature in range(rates.shape[1]):
            ahead -= rates[cell, feature]
            if ahead < 0:
                indices[filled], data[filled] = feature, 0
                while ahead < 0:
                    draws += 1
                    ahead -= np.log(1 - uniform(draws)) * mean_gap
                    data[filled] += 1
                filled += 1
        indptr[cell + 1] = filled
