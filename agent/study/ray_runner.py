"""Jobs on a Ray cluster. Ray places them; their files are copied to and from this machine."""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.errors import BadInput
from agent.experience.ray.cluster import START_SECONDS, check_cluster, check_identity
from agent.experience.ray.pool import connection
from agent.machine import usable_cores
from agent.messages import note, warn
from agent.storage.checkpoint import FOLDER, list_checkpoints
from agent.storage.directory import RunDirectory
from agent.study.jobs import Job, Outcome, output_path
from agent.study.mirror import Mirror, apply_changes
from agent.study.ray_trainer import RemoteTrainer

MAX_LOSSES = 5  # of one run, with no new checkpoint between them
_MOST_UNPLACED = 32  # actors that wait for room; an autoscaler sees these
_POLL_SECONDS = 1.0  # a call that returns ends the wait sooner

# A job's conversation with its actor: it yields each call, and is sent that call's result.
Conversation = Generator[Any, Any, Outcome]


@dataclass(eq=False)
class _Task:
    job: Job
    actor: Any
    memory: int  # that the actor has reserved
    runs: int  # that the actor has had, with this one
    conversation: Conversation
    placed: bool = False


class RayRunner:
    def __init__(
        self, address: str, jobs: Sequence[Job], limit: int | None, runs_per_process: int = 1
    ) -> None:
        """`jobs` are like those that will come, and `limit` is the most at a time."""
        check_cluster(address)
        self._resources = contextlib.ExitStack()
        self._ray = self._resources.enter_context(connection(address, usable_cores()))
        self._trainer = self._ray.remote(enable_task_events=False)(RemoteTrainer)
        self._waiting: deque[Job] = deque()
        self._tasks: dict[Any, _Task] = {}  # by the call that each waits for
        self._idle: list[_Task] = []
        self._losses: Counter[tuple[Path, ...]] = Counter()
        self._runs_per_process, self._stopping = runs_per_process, False
        self._last_at_work = time.monotonic()
        try:
            self.capacity = min(self._room(jobs), limit or 1 << 30)
        except BadInput:
            self.close()
            raise
        self._limit = limit

    def _room(self, jobs: Sequence[Job]) -> int:
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        cpus, memory = max(map(_cpus, jobs)), max(job.memory for job in jobs)
        gpus = max(job.gpus for job in jobs)
        needs = {"CPU": cpus, "memory": memory} | ({"GPU": gpus} if gpus else {})
        room = sum(int(min(node.get(k, 0) // need for k, need in needs.items())) for node in nodes)
        if not room:
            raise BadInput(
                f"the largest run needs {cpus} CPUs{', a GPU' * gpus} and {memory / 1e9:.1f} GB "
                "of memory, and no node of the cluster has that. Add one, or lower the settings."
            )
        return room

    @property
    def running(self) -> list[Job]:
        return [task.job for task in self._tasks.values() if task.placed]

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._tasks)

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    def poll(self) -> list[tuple[Job, Outcome]]:
        self._start_waiting()
        calls = list(self._tasks)
        if self._ray.wait(calls, timeout=_POLL_SECONDS)[0]:
            calls = self._ray.wait(calls, num_returns=len(calls), timeout=0)[0]
            ended = [(self._tasks[call].job, self._advance(call)) for call in calls]
            self._last_at_work = time.monotonic()
            return [(job, outcome) for job, outcome in ended if outcome]
        if not self.running and time.monotonic() - self._last_at_work > START_SECONDS:
            note("no node of the cluster has room for a run; the runs wait until one has.")
            self._last_at_work = float("inf")
        return []

    def _start_waiting(self) -> None:
        unplaced = len(self._tasks) - len(self.running)
        while self._waiting and len(self._tasks) < (self._limit or 1 << 30):
            job = self._waiting[0]
            fitting = (t for t in self._idle if t.memory >= job.memory and t.job.gpus == job.gpus)
            if idle := next(fitting, None):
                self._idle.remove(idle)
                actor, memory, runs = idle.actor, idle.memory, idle.runs + 1
            elif (unplaced := unplaced + 1) <= _MOST_UNPLACED:
                needs = {"num_cpus": _cpus(job), "num_gpus": job.gpus, "memory": job.memory}
                actor = self._trainer.options(**needs).remote()
                memory, runs = job.memory, 1
            else:
                break
            task = _Task(self._waiting.popleft(), actor, memory, runs, self._converse(job, actor))
            self._tasks[next(task.conversation)] = task
        while self._idle:
            self._ray.kill(self._idle.pop().actor)

    def _converse(self, job: Job, actor: Any) -> Conversation:
        check_identity((yield actor.begin.remote(job.name)))
        directory = RunDirectory(job.directory, warn, job.config.allow_unlocked)
        with contextlib.closing(directory):
            try:  # as `train` would: it is locked, and never overwritten
                if not directory.open():
                    directory.create()
            except BadInput as error:
                return Outcome(2, str(error))
            upload = Mirror(job.directory)
            while batch := upload.next_batch():
                yield actor.receive.remote(batch)
            config = Path(job.flags["config"]).read_bytes() if "config" in job.flags else None
            yield actor.train.remote(job.arguments(_cpus(job)), config)
            while True:
                changes, output, outcome = yield actor.report.remote(self._stopping)
                apply_changes(job.directory, changes)
                with output_path(job.directory).open("ab") as file:
                    file.write(output)
                if outcome:
                    return Outcome(*outcome)

    def _advance(self, call: Any) -> Outcome | None:
        """Go on with the job whose `call` has returned. Its outcome, if it has ended."""
        task, errors = self._tasks.pop(call), self._ray.exceptions
        try:
            self._tasks[task.conversation.send(self._ray.get(call))] = task
            task.placed = True
            return None
        except StopIteration as end:
            outcome: Outcome = end.value
        except errors.RayError as error:
            task.conversation.close()
            reason = str(error).strip().splitlines()[-1][:200]
            if getattr(error, "actor_init_failed", False):
                raise BadInput(
                    f"a Ray worker could not start ({reason}). "
                    "Every node needs this version of atari-agent."
                ) from None
            lost = not isinstance(error, errors.RayTaskError)
            outcome = Outcome(137, "its node was lost.") if lost else Outcome(1, reason)
        if outcome.status == 0 and task.runs < self._runs_per_process:
            self._idle.append(task)
        else:
            self._ray.kill(task.actor)
        if outcome.status > 128 and not self._stopping:  # as when a node is reclaimed
            return self._retry(task.job, outcome)
        return outcome

    def _retry(self, job: Job, outcome: Outcome) -> Outcome | None:
        position = (job.directory, *list_checkpoints(job.directory / FOLDER)[:1])
        self._losses[position] += 1
        if self._losses[position] >= MAX_LOSSES:
            return Outcome(1, f"it was lost {MAX_LOSSES} times in a row; last, {outcome.error}")
        warn(f"{job.name} was interrupted on its node, and goes on from its last checkpoint.")
        self._waiting.appendleft(job)
        return None

    def stop(self) -> None:
        self._stopping = True
        self._waiting.clear()
        for call, task in list(self._tasks.items()):
            if not task.placed:
                self._ray.kill(self._tasks.pop(call).actor)

    def close(self) -> None:
        for task in self._tasks.values():
            task.conversation.close()
        self._resources.close()  # Ray ends a driver's actors with it


def _cpus(job: Job) -> int:
    return job.config.threads or 1
