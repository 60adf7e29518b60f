"""Random numbers: seeds for libraries, samples of rows, and a stateless generator for kernels."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from .parallel import kernel

Seed: TypeAlias = int | np.random.Generator | None


def draw_seed(rng: np.random.Generator) -> int:
    """An integer seed for a library or a kernel."""
    return int(rng.integers(2**31))


def sample_rows(rows: np.ndarray | int, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` of the given rows (or of that many rows), in their order."""
    rows = np.arange(rows) if isinstance(rows, int) else rows
    return rows if len(rows) <= most else rows[np.sort(rng.choice(len(rows), most, replace=False))]


@kernel
def scramble(counter: int) -> np.uint64:
    """64 random bits from a counter (SplitMix64), so that a draw depends on who asks and not on when."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def uniform(counter: int) -> float:
    """A number in [0, 1) from a counter."""
    return np.int64(scramble(counter) >> np.uint64(11)) * 2.0**-53
