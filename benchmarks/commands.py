"""Whole commands: imports, `--help`, the demo on an empty compilation cache, and a million cells from disk.

python benchmarks/commands.py [--parts start demo million]
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import show

FIRST_WNN = """
import time, cellfathom as cf, peers, muon
mdata, call = cf.datasets.simulate(), muon.pp.neighbors
def timed(data):
    start = time.perf_counter()
    call(data)
    print(f"The first call of muon.pp.neighbors alone: {time.perf_counter() - start:.1f} s")
muon.pp.neighbors = timed
peers.wnn({name: peers.reduce(name, adata) for name, adata in mdata.mod.items()})
"""


def timed(name: str, *arguments: object, **environment: str) -> dict:
    """Run Python. The peak memory is the kernel's count, in the units of Linux."""
    start = time.perf_counter()
    command = [sys.executable, "-W", "ignore", *map(str, arguments)]
    process = subprocess.Popen(command, env=os.environ | environment, cwd=Path(__file__).parent)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return {"command": name, "s": time.perf_counter() - start, "peak GB": usage.ru_maxrss * 1_024 / 1e9}


def start(_: Path) -> Iterator[dict]:
    for module in ("mudata", "cellfathom"):
        yield min((timed(f"import {module}", "-c", f"import {module}") for _ in range(3)), key=lambda row: row["s"])
    yield timed("cellfathom --help", "-m", "cellfathom", "--help")


def demo(folder: Path) -> Iterator[dict]:
    for name in ("first demo", "second demo"):
        yield timed(name, "-m", "cellfathom", "demo", "-o", folder / name, NUMBA_CACHE_DIR=str(folder / "cache"))
    yield timed("reduction and WNN, peers' caches warm", "-c", FIRST_WNN)


def million(folder: Path) -> Iterator[dict]:
    store = folder / "counts.zarr"
    yield timed("simulate", "-c", f"import cellfathom as cf; cf.datasets.simulate(1_000_000, path={str(store)!r})")
    yield timed("cellfathom run", "-m", "cellfathom", "run", store, "-o", folder / "out")


PARTS = {"start": start, "demo": demo, "million": million}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            show(part, PARTS[part](Path(scratch)))
