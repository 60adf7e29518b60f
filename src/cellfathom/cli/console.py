"""What the command line prints: progress, warnings, and one line for an error."""

from __future__ import annotations

import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, emoji=False)


@contextmanager
def step(name: str) -> Iterator[None]:
    """Show a spinner while a step runs, and then its time."""
    start = time.perf_counter()
    with console.status(name):
        yield
    console.print(f"{name:<10}{time.perf_counter() - start:7.1f} s")


@contextmanager
def reporting() -> Iterator[None]:
    """Print warnings and faults of the input as single lines. Being told to stop unwinds as Ctrl-C does."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.showwarning = lambda message, *_: console.print(f"Warning: {message}", style="yellow")
            yield
    except (ValueError, KeyError, OSError, MemoryError) as error:
        message = error.args[0] if isinstance(error, KeyError) else str(error)
        console.print("Error:", " ".join(str(message).split()), style="red")
        raise typer.Exit(1) from error
    finally:
        signal.signal(signal.SIGTERM, before)
