"""What this process may really use: affinity and container limits included."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("cpu.max")]
    quotas += [  # cgroup v1 keeps the two numbers in two files
        quota + period
        for quota, period in zip(
            _limits("cpu/cpu.cfs_quota_us"), _limits("cpu/cpu.cfs_period_us"), strict=False
        )
    ]
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def usable_memory() -> int:
    """In bytes."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [*_limits("memory.max"), *_limits("memory/memory.limit_in_bytes")]
    return min([physical, *(limit for limit, *_ in limits)])


def _limits(filename: str) -> Iterator[list[int]]:
    """The numbers in a control file, for this process's group and each above it that sets one."""
    own = next((line[3:] for line in _read(_MEMBERSHIP).splitlines() if line[:3] == "0::"), "")
    group = Path(own.lstrip("/"))
    for directory in (group, *group.parents):
        words = _read(_CGROUPS / directory / filename).split()
        if words and all(word.isdigit() for word in words):  # no limit is "max" or "-1"
            yield [int(word) for word in words]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
