"""The settings that hold for every call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numba

from . import checks


class Settings:
    """The settings that hold for every call. Use the one instance, `cf.settings`.

    Examples
    --------
    >>> with cf.settings.override(n_threads=3):
    ...     cf.settings.n_threads
    3
    """

    __slots__ = ("_n_threads",)  # so that a misspelt setting is an error

    def __init__(self) -> None:
        self._n_threads: int | None = None

    @property
    def n_threads(self) -> int:
        """The most threads that work at once. Results do not depend on it.

        The default, which None restores, is the environment variable `NUMBA_NUM_THREADS`, or else the number of cores
        that this process may use.
        """
        return self._n_threads or numba.config.NUMBA_NUM_THREADS

    @n_threads.setter
    def n_threads(self, n_threads: int | None) -> None:
        checks.whole("n_threads", n_threads)
        self._n_threads = None if n_threads is None else int(n_threads)

    @contextmanager
    def override(self, *, n_threads: int | None) -> Iterator[None]:
        """Change a setting for the length of a `with` block."""
        before = self._n_threads
        self.n_threads = n_threads
        try:
            yield
        finally:
            self._n_threads = before


settings = Settings()
