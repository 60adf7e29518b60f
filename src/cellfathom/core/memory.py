"""How much memory this process can still take. In a container or a cluster's job that is less than the machine has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

MEMBERSHIPS = Path("/proc/self/cgroup")
HIERARCHY = Path("/sys/fs/cgroup")


class _Controller(NamedTuple):
    """What a version of Linux's control groups calls its folder, its files, and the counters of cached files."""

    folder: str
    limit: str
    usage: str
    page_cache: tuple[str, str]


_V1 = _Controller(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_V2 = _Controller("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def available() -> int:
    """Free bytes: the machine's, or what is left under the tightest limit of this process's control groups."""
    free = psutil.virtual_memory().available
    for group, controller in _groups():
        with suppress(OSError, ValueError):  # a group without a limit has no such file, or "max" in it
            free = min(free, _headroom(group, controller))
    return free


def _groups() -> Iterator[tuple[Path, _Controller]]:
    """The folders of this process's groups and of all above them. A container sees its own group as the topmost."""
    memberships = MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else []
    for membership in memberships:
        _, controllers, name = membership.split(":", 2)
        if controllers == "" or "memory" in controllers.split(","):
            controller = _V1 if controllers else _V2
            group = Path(name.lstrip("/"))
            for ancestor in (group, *group.parents):
                yield HIERARCHY / controller.folder / ancestor, controller


def _headroom(group: Path, controller: _Controller) -> int:
    """Cached files count as used, but are dropped on demand. Streaming fills a group's whole limit with them."""
    limit = int((group / controller.limit).read_text())
    usage = int((group / controller.usage).read_text())
    counters = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    page_cache = sum(int(counters.get(name, 0)) for name in controller.page_cache)
    return max(limit - usage + page_cache, 0)
