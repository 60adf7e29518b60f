"""Containers and clusters: limits on memory and threads, and nowhere to write."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import dask.array
import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import cellfathom as cf
from cellfathom.core import checks, memory, parallel
from cellfathom.core.counts import blocks

GB = 10**9
V1 = {"memory.limit_in_bytes": 4 * GB, "memory.usage_in_bytes": 3 * GB, "memory.stat": f"total_inactive_file {GB}"}
V2 = {"memory.max": 4 * GB, "memory.current": 3 * GB, "memory.stat": f"anon {2 * GB}\nactive_file {GB}"}


@pytest.mark.parametrize(
    ("memberships", "groups", "free"),
    [
        ("0::/job/step", {"job/step": V2}, 2),
        ("0::/job/step", {"job": V2, "job/step": V2 | {"memory.max": "max"}}, 2),
        ("0::/job/step", {"job": V2, "job/step": V2 | {"memory.max": 3 * GB}}, 1),
        ("0::/", {"": V2}, 2),
        ("0::/job", {"job": V2 | {"memory.max": 500 * GB}}, 100),
        ("0::/job", {"job": V2 | {"memory.current": 9 * GB}}, 0),
        ("5:cpu:/other\n4:memory:/job\n0::/", {"memory/job": V1}, 2),
        ("4:memory:/docker/abc", {"memory": V1}, 2),
        ("4:memory:/job", {"memory/job": V1 | {"memory.limit_in_bytes": 2**63 - 4096}}, 100),
        (None, {}, 100),
    ],
)
def test_free_memory_honours_control_groups(memberships, groups, free, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100 * GB))
    monkeypatch.setattr(memory, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "HIERARCHY", tmp_path)
    if memberships:
        (tmp_path / "cgroup").write_text(f"{memberships}\n")
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (tmp_path / group / name).write_text(f"{text}\n")
    assert memory.available() == free * GB
    with pytest.raises(MemoryError, match=f"{free}.0 GB are free"):
        checks.fits_in_memory((free + 1) * GB, "This", "Ask for less.")


@pytest.mark.parametrize("wrap", [np.asarray, lambda values: dask.array.from_array(values, chunks=(10, 10))])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_pass_runs_on_as_many_threads_as_are_set(n_threads, wrap, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 100)
    all_there = threading.Barrier(n_threads, timeout=60)

    def thread_of(block):
        all_there.wait()
        return threading.get_ident()

    with cf.settings.override(n_threads=n_threads):
        assert len(set(blocks.Matrix(wrap(np.ones((120, 10)))).map(thread_of))) == n_threads


def test_the_libraries_threads_are_bounded_and_restored():
    import sklearn.cluster  # noqa: F401  # loads OpenMP

    before = numba.get_num_threads(), threadpool_info()
    with cf.settings.override(n_threads=1), parallel.library_threads():
        assert max(pool["num_threads"] for pool in threadpool_info()) == 1  # a library may report 0
        assert numba.get_num_threads() == 1
    assert (numba.get_num_threads(), threadpool_info()) == before


@pytest.mark.parametrize("n_threads", [0, -1, 1.5, "2"])
def test_a_bad_number_of_threads_is_refused(n_threads):
    with pytest.raises(ValueError, match="`n_threads` must be a whole number"):
        cf.settings.n_threads = n_threads


def test_it_runs_where_neither_the_install_nor_the_home_can_be_written(tmp_path):
    """Permissions do not bind root, so files stand where the folders would have to be made."""
    site, scratch = tmp_path / "site", tmp_path / "scratch"
    shutil.copytree(Path(cf.__file__).parent, site / "cellfathom", ignore=shutil.ignore_patterns("__pycache__"))
    (site / "other_library.py").write_text("import numba\none = numba.njit(cache=True)(lambda: 1)")
    for folder in [site, *(path for path in site.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    scratch.mkdir()
    (tmp_path / "home").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_CACHE", "XDG_"))}
    environment |= {"PYTHONPATH": str(site), "HOME": str(tmp_path / "home"), "TMPDIR": str(scratch)}
    script = "from cellfathom.core.seeds import uniform; import other_library; print(uniform(0), other_library.one())"
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["0.0", "1"], done.stderr
    assert "NUMBA_CACHE_DIR" in done.stderr
    assert not list(scratch.iterdir())
