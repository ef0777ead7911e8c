"""A study's runs as jobs, and the queue that trains a few of them at a time."""

import abc
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from agent.config.feasibility import memory_bytes
from agent.config.settings import Config
from agent.machine import usable_cores, usable_gpus, usable_memory
from agent.messages import note
from agent.storage.finding import FOLDER, list_checkpoints
from agent.study.process import CommandProcess, CommandResult
from agent.study.saved import output_path, read_saved
from envs.protocol import Spaces

PROCESS_BYTES = 900_000_000  # a run's base memory: Python, TensorFlow and one worker process
_POLL_SECONDS = 0.25


@dataclass(frozen=True, eq=False)
class Job:
    directory: Path
    flags: Mapping[str, Any]  # the flags to pass to the `train` command
    config: Config
    spaces: Spaces
    label: str  # the run's name in reports, such as "acktr lr=0.1"

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def memory(self) -> int:
        """The estimated memory that the run needs, in bytes."""
        return PROCESS_BYTES + memory_bytes(self.config, self.spaces)

    @property
    def needs_gpu(self) -> bool:
        return self.config.offers("device") and self.config.device == "gpu"

    def is_done(self) -> bool:
        """Whether the run has reached its --num_timesteps, its --stop_after or its --stop_score."""
        run = read_saved(self.directory)
        return run is not None and run.has_reached(self.config.last_step, self.config.stop_score)

    def flags_for(self, cores: int, alone: bool = False) -> dict[str, Any]:
        """`train`'s flags for `cores` cores. Device "auto" is "cpu" unless the job is `alone`."""
        flags = {"workers": self.config.workers or cores, **self.flags}
        if self.config.offers("device") and not (alone or self.needs_gpu):
            flags["device"] = "cpu"
        if not list_checkpoints(self.directory / FOLDER):  # a resumed run keeps its thread count
            flags.setdefault("threads", self.config.threads or cores)
        return flags


class Runner(abc.ABC):
    """Trains jobs in the order of their submission, at most `capacity` at a time.

    A process whose job succeeds takes the next job, until it has had `runs_per_process`.
    """

    def __init__(self, capacity: int, runs_per_process: int = 1) -> None:
        self.capacity, self._runs_per_process = capacity, runs_per_process
        self.waiting: deque[Job] = deque()
        self.running: dict[Job, Any] = {}  # each job's child process, or its actor on a Ray cluster
        self._idle: list[Any] = []
        self._stopping = False

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self.running)

    @abc.abstractmethod
    def poll(self) -> list[tuple[Job, CommandResult]]:
        """Start the jobs for which there is room, wait a moment, and return those that ended."""

    def stop(self) -> None:
        """Drop the waiting jobs, and ask the running jobs to save and stop."""
        self._stopping = True
        self.waiting.clear()

    @abc.abstractmethod
    def close(self) -> None: ...


class LocalRunner(Runner):
    """Trains each job in a child process on this machine."""

    @property
    def cores_per_job(self) -> int:
        return max(1, usable_cores() // self.capacity)

    def poll(self) -> list[tuple[Job, CommandResult]]:
        while self.waiting and len(self.running) < self.capacity:
            job = self.waiting.popleft()
            process = self._idle.pop() if self._idle else CommandProcess(self._least_used_gpu(job))
            flags = job.flags_for(self.cores_per_job, alone=self.capacity == 1)
            process.start("train", flags | {"log_path": job.directory}, output_path(job.directory))
            self.running[job] = process
        wait([process.channel for process in self.running.values()], _POLL_SECONDS)
        ended = [(job, result) for job, each in self.running.items() if (result := each.result())]
        for job, result in ended:
            process = self.running.pop(job)
            if result.status or self._stopping or process.commands_run >= self._runs_per_process:
                process.close()
            else:
                self._idle.append(process)
        return ended

    def _least_used_gpu(self, job: Job) -> str | None:
        taken = [process.gpu for process in self.running.values()]
        return min(usable_gpus(), key=taken.count, default=None) if job.needs_gpu else None

    def stop(self) -> None:
        super().stop()
        for process in self.running.values():
            process.stop()

    def close(self) -> None:
        self.stop()
        for process in (*self._idle, *self.running.values()):
            process.close()


def local_capacity(jobs: Sequence[Job], limit: int | None) -> int:
    """How many jobs train at once: `limit`, or one per core or GPU; fewer if memory is short."""
    room = len(usable_gpus()) if any(job.needs_gpu for job in jobs) else usable_cores()
    largest = sorted((job.memory for job in jobs), reverse=True)[: limit or room]
    fitting, usable = len(largest), usable_memory()
    while fitting > 1 and sum(largest[:fitting]) > usable:
        fitting -= 1
    if fitting < len(largest):
        note(
            f"{len(largest)} runs at a time would need about {sum(largest) / 1e9:.1f} GB of memory "
            f"and the limit here is {usable / 1e9:.1f} GB, so they go {fitting} at a time."
        )
    return max(fitting, 1)
