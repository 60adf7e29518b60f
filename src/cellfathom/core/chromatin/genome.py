"""Places on a genome: reading them from names, and finding which lie near which."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

PEAK_NAME = re.compile(r"^(.+?)[:_-](\d+)[-_:](\d+)$")
"""A chromosome, a start and an end, as in `chr1:100-200`, `chr1-100-200` or `chr1_100_200`."""


class Intervals(NamedTuple):
    """Stretches of chromosomes, from 0 and without their ends. An unknown one has the chromosome `""`."""

    chrom: np.ndarray
    start: np.ndarray
    end: np.ndarray

    @classmethod
    def of(cls, chrom: Iterable[object], start: Iterable[int], end: Iterable[int]) -> Intervals:
        """From three columns, with the chromosomes in one spelling."""
        spellings, codes = np.unique(np.array(list(chrom), dtype=str), return_inverse=True)
        names = np.array([chromosome(name) for name in spellings], dtype=str)[codes]
        return cls(names, np.fromiter(start, np.int64), np.fromiter(end, np.int64))

    @classmethod
    def parse(cls, names: Iterable[object]) -> Intervals:
        """From names such as those of peaks. Any other name gives an unknown interval."""
        found = [match.groups() if (match := PEAK_NAME.match(str(name).strip())) else ("", 0, 0) for name in names]
        return cls.of((f[0] for f in found), (int(f[1]) for f in found), (int(f[2]) for f in found))

    @property
    def known(self) -> np.ndarray:
        """Which of them have a place."""
        return self.chrom != ""

    def take(self, rows: np.ndarray) -> Intervals:
        """Some of them."""
        return Intervals(*(part[rows] for part in self))


def chromosome(name: str) -> str:
    """One spelling for `chr1`, `Chr1` and `1`, and for `chrM` and `MT`."""
    bare = name.strip().upper().removeprefix("CHR")
    return "MT" if bare == "M" else bare


def gaps(a: Intervals, b: Intervals) -> np.ndarray:
    """The bases between intervals on one chromosome, pair by pair: 0 if they touch."""
    return np.maximum(np.maximum(a.start - b.end, b.start - a.end), 0)


def within(a: Intervals, b: Intervals, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in `a`, rising, and in `b` of all pairs that are at most `window` apart."""
    first, counts, order, filled = np.zeros(len(a.chrom), np.int64), np.zeros(len(a.chrom), np.int64), [], 0
    for ours, theirs in _by_chromosome(a, b):
        low = np.searchsorted(np.maximum.accumulate(b.end[theirs]), a.start[ours] - window)
        high = np.searchsorted(b.start[theirs], a.end[ours] + window, side="right")
        first[ours], counts[ours] = filled + low, np.maximum(high - low, 0)
        order.append(theirs)
        filled += len(theirs)
    left = np.repeat(np.arange(len(counts)), counts)
    right = np.concatenate([first[:0], *order])[np.arange(len(left)) + (first + counts - np.cumsum(counts))[left]]
    close = gaps(a.take(left), b.take(right)) <= window
    return left[close], right[close]


def nearest(a: Intervals, b: Intervals) -> np.ndarray:
    """For each of `a` the row of the closest of `b`, or -1 if its chromosome has none."""
    found = np.full(len(a.chrom), -1)
    for ours, theirs in _by_chromosome(a, b):
        ends, own = b.end[theirs], a.take(ours)
        furthest = np.maximum.accumulate(np.where(ends == np.maximum.accumulate(ends), np.arange(len(ends)), 0))
        after = np.searchsorted(b.start[theirs], own.start)
        left, right = theirs[furthest[np.maximum(after - 1, 0)]], theirs[np.minimum(after, len(theirs) - 1)]
        found[ours] = np.where(gaps(own, b.take(left)) <= gaps(own, b.take(right)), left, right)
    return found


def _by_chromosome(a: Intervals, b: Intervals) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of both on each shared chromosome, those of `b` by their starts."""
    for name in np.intersect1d(a.chrom[a.known], b.chrom):
        theirs = np.flatnonzero(b.chrom == name)
        yield np.flatnonzero(a.chrom == name), theirs[np.argsort(b.start[theirs], kind="stable")]
