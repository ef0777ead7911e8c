"""Jobs on this machine, a few at a time, each in a process of its own."""

from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import wait

from agent.machine import usable_cores, usable_gpus, usable_memory
from agent.messages import note
from agent.study.jobs import Job, Outcome
from agent.study.process import TrainProcess

_POLL_SECONDS = 0.25


def fit_to_memory(jobs: Sequence[Job], at_once: int) -> int:
    """As many as fit in memory, even if the largest come together."""
    largest, usable = sorted((job.memory for job in jobs), reverse=True)[:at_once], usable_memory()
    if sum(largest) <= usable or len(largest) < 2:
        return at_once
    fitting = max(n for n in range(1, len(largest)) if n == 1 or sum(largest[:n]) <= usable)
    note(
        f"{len(largest)} runs at a time would need about {sum(largest) / 1e9:.1f} GB of memory "
        f"and the limit here is {usable / 1e9:.1f} GB, so they go {fitting} at a time."
    )
    return fitting


class LocalRunner:
    """A process that has ended a job well takes the next, until it has had `runs_per_process`."""

    def __init__(self, capacity: int, runs_per_process: int = 1) -> None:
        self.capacity, self._runs_per_process = capacity, runs_per_process
        self.cores_each = max(1, usable_cores() // capacity)
        self._waiting: deque[Job] = deque()
        self._running: dict[Job, TrainProcess] = {}
        self._idle: list[TrainProcess] = []

    @property
    def running(self) -> list[Job]:
        return list(self._running)

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    def poll(self) -> list[tuple[Job, Outcome]]:
        while self._waiting and len(self._running) < self.capacity:
            job = self._waiting.popleft()
            process = self._idle.pop() if self._idle else TrainProcess(self._card_for(job))
            process.train(job.directory, job.arguments(self.cores_each, self.capacity == 1))
            self._running[job] = process
        wait([process.channel for process in self._running.values()], _POLL_SECONDS)
        ended = []
        for job, process in list(self._running.items()):
            if outcome := process.outcome():
                del self._running[job]
                ended.append((job, outcome))
                if process.can_go_on(outcome) and process.runs < self._runs_per_process:
                    self._idle.append(process)
                else:
                    process.close()
        return ended

    def _card_for(self, job: Job) -> str | None:
        """The GPU with the fewest runs."""
        taken = [process.card for process in self._running.values()]
        return min(usable_gpus(), key=taken.count, default=None) if job.gpus else None

    def stop(self) -> None:
        self._waiting.clear()
        for process in self._running.values():
            process.stop()

    def close(self) -> None:
        self.stop()
        for process in (*self._idle, *self._running.values()):
            process.close()
