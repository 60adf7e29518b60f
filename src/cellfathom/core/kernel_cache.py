"""A place for numba's compiled code, also where the install and the home folder are read-only."""

from __future__ import annotations

import atexit
import logging
import os
import shutil
import tempfile

import numba


def ensure_writable() -> None:
    """Give numba a private temporary folder if it has nowhere to cache.

    numba refuses to define a cached function then. The folder is set for the whole process, because scanpy, shap and
    pynndescent define such functions as they are imported.
    """
    try:
        numba.njit(cache=True)(lambda: None)
    except RuntimeError:
        folder = tempfile.mkdtemp(prefix="cellfathom-")
        atexit.register(_remove, folder, os.getpid())
        os.environ["NUMBA_CACHE_DIR"] = folder
        numba.config.reload_config()
        logging.getLogger("cellfathom").warning(
            "Compiled code cannot be kept beside cellfathom or in the home folder, so each run compiles it again. "
            "To save that time, set NUMBA_CACHE_DIR to a folder that you can write to."
        )


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child shares the folder
        shutil.rmtree(folder, ignore_errors=True)
