"""The processor and memory that this process may use, within a container's or a job's limits."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_DEVICES = Path("/dev")


def usable_cores() -> int:
    from joblib import cpu_count  # imported here to keep --help quick

    # joblib misses the CPU quota of a nested cgroup (Linux control group), such as a Slurm job's.
    quotas = [
        *_limits("", "cpu.max"),
        *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([cpu_count(), *(math.ceil(quota / period) for quota, period in quotas)])


def usable_gpus() -> list[str]:
    """The GPUs that this process may use, named as in CUDA_VISIBLE_DEVICES."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [card.strip() for card in listed.split(",") if card.strip() not in ("", "-1")]
    # Under Windows Subsystem for Linux, the single device /dev/dxg stands for all the GPUs.
    devices = [*_DEVICES.glob("nvidia[0-9]*")] or [*_DEVICES.glob("dxg")]
    return [str(number) for number in range(len(devices))]


def usable_memory() -> int:
    """The most memory that this process may use, in bytes."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([physical, *(limit for (limit,) in limits)])


def _limits(controller: str, *filenames: str) -> Iterator[list[int]]:
    """Yields the limits in `filenames` for this process's Linux control group and its ancestors.

    cgroup v1 has a folder for each `controller`, such as "cpu". For cgroup v2, `controller` is "".
    """
    group = _own_group(controller)
    for directory in (group, *group.parents):
        folder = _CGROUPS / controller / directory
        words = [word for name in filenames for word in _read(folder / name).split()]
        if words and all(word.isdigit() for word in words):  # "max" and "-1" mean no limit
            yield [int(word) for word in words]


def _own_group(controller: str) -> Path:
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)  # as in "4:cpu,cpuacct:/slurm/uid_7/job_42"
        if controller in controllers.split(","):
            return Path(path.lstrip("/"))
    return Path()


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
