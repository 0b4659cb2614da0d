"""The cores and memory that this process may use, given its CPU affinity and cgroup limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUP = Path("/proc/self/cgroup")


def get_allowed_cpus() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def get_usable_cores(cgroup_root: Path = CGROUPS, membership_file: Path = OWN_CGROUP) -> int:
    limits = [len(get_allowed_cpus())]
    for directory in _list_cgroups("cpu", cgroup_root, membership_file):
        v1_fields = _read_words(directory / "cpu.cfs_quota_us") + _read_words(directory / "cpu.cfs_period_us")
        fields = _read_words(directory / "cpu.max") or v1_fields
        if len(fields) == 2 and fields[0].isdigit():
            limits.append(math.ceil(int(fields[0]) / int(fields[1])))
    return min(limits)


def get_usable_memory(cgroup_root: Path = CGROUPS, membership_file: Path = OWN_CGROUP) -> int:
    """Return the available memory in bytes."""
    limits = [int(psutil.virtual_memory().available)]
    for directory in _list_cgroups("memory", cgroup_root, membership_file):
        fields = _read_words(directory / "memory.max") + _read_words(directory / "memory.limit_in_bytes")
        limits += [int(field) for field in fields if field.isdigit()]
    return min(limits)


def _list_cgroups(controller: str, cgroup_root: Path, membership_file: Path) -> Iterator[Path]:
    """Yield this process's cgroup directory for `controller` and each ancestor, in cgroup v1 or v2."""
    for line in _read_words(membership_file):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (cgroup_root / (controllers and controller) / level for level in (group, *group.parents))


def _read_words(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text().split()
    return []
