"""What the benchmarks share: timing, peak memory, data and tables.

Run them on an otherwise idle machine, with `OPENBLAS_CORETYPE` and `OPENBLAS_L2_SIZE` unset.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import psutil

REAL_DATA = Path(os.environ.get("CELLFATHOM_BENCHMARK_DATA", Path(__file__).parents[2] / "shared" / "data"))


class Measured(NamedTuple):
    result: Any
    seconds: float
    peak_gb: float


def measure(action: Callable[[], Any]) -> Measured:
    """Run something once. The peak is the whole process's resident memory, sampled every 10 ms."""
    process, done, peak = psutil.Process(), threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, process.memory_info().rss)
            if done.wait(0.01):
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    start = time.perf_counter()
    try:
        result = action()
        seconds = time.perf_counter() - start
    finally:
        done.set()
        watcher.join()
    return Measured(result, seconds, peak / 1e9)


def show(title: str, rows: Iterable[dict[str, Any]]) -> None:
    """Print rows as a table."""
    print(f"\n{title}\n{pd.DataFrame(list(rows)).to_string(index=False, float_format='{:.3g}'.format)}", flush=True)
