"""Choosing where a study's jobs train."""

from collections.abc import Sequence

from agent.machine import usable_cores, usable_gpus
from agent.study.jobs import Job, Runner
from agent.study.local_runner import LocalRunner, fit_to_memory


def local_capacity(jobs: Sequence[Job], limit: int | None) -> int:
    room = len(usable_gpus()) if any(job.gpus for job in jobs) else usable_cores()
    return fit_to_memory(jobs, max(1, min(limit or room, len(jobs))))


def open_runner(
    jobs: Sequence[Job], limit: int | None, ray_address: str | None, runs_per_process: int = 1
) -> Runner:
    """For `jobs`, or others like them, of which at most `limit` are to train at a time."""
    if not ray_address or not jobs:
        return LocalRunner(local_capacity(jobs, limit), runs_per_process)
    from agent.study.ray_runner import RayRunner

    return RayRunner(ray_address, jobs, limit, runs_per_process)
