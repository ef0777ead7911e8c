"""Training a study's jobs on a Ray cluster, with their files copied to and from this machine."""

import contextlib
import math
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.errors import BadInput
from agent.experience.ray.cluster import (
    START_SECONDS,
    check_cluster,
    check_versions,
    connection,
    installed_versions,
    last_line,
    restore_proxies,
)
from agent.machine import usable_cores
from agent.messages import note, warn
from agent.storage.directory import RunDirectory
from agent.storage.finding import FOLDER, list_checkpoints
from agent.study.jobs import Job, Runner
from agent.study.mirror import Change, Mirror, apply_changes
from agent.study.process import CommandProcess, CommandResult
from agent.study.saved import output_path

MAX_LOSSES = 5  # a run fails if it loses its node this often without a new checkpoint
# At most this many actors wait for a node. Waiting actors make Ray's autoscaler add nodes.
_MOST_UNPLACED = 32
_POLL_SECONDS, _REPORT_SECONDS = 1.0, 2.0

# A generator that yields a job's remote calls and is sent their results. With one generator per
# job, a single thread can drive all the jobs.
Conversation = Generator[Any, Any, CommandResult]


class TrainerActor:
    """A Ray actor that trains runs in a temporary folder. `RayRunner._converse` calls it."""

    def __init__(self) -> None:
        restore_proxies()

    def begin(self, name: str) -> dict[str, str]:
        if not hasattr(self, "_process"):  # start it now, so that it loads while the files arrive
            self._process = CommandProcess()
        self._folder = Path(tempfile.mkdtemp(prefix="atari-agent-"))
        self._directory = self._folder / name
        return installed_versions()

    def receive(self, changes: list[Change]) -> None:
        apply_changes(self._directory, changes)

    def train(self, flags: dict[str, Any], config_content: bytes | None) -> None:
        if config_content is not None:
            flags["config"] = self._folder / "settings.toml"
            flags["config"].write_bytes(config_content)
        self._mirror = Mirror(self._directory)
        self._mirror.assume_copied()
        self._result: CommandResult | None = None
        (output := output_path(self._directory)).touch()
        self._output = output.open("rb")
        self._process.start("train", flags | {"log_path": self._directory}, output)

    def report(self, stop: bool) -> tuple[list[Change], bytes, CommandResult | None]:
        """The changed files, the newly printed text and, once all files are sent, the result."""
        if self._result is None and self._mirror.caught_up:
            if stop:
                self._process.stop()
            self._result = self._process.result(_REPORT_SECONDS)
        changes, output = self._mirror.next_batch(), self._output.read()
        if self._result is None or not self._mirror.caught_up:
            return changes, output, None
        self._output.close()
        shutil.rmtree(self._folder)
        return changes, output, self._result


@dataclass(eq=False)
class _RunHost:
    actor: Any
    needs: dict[str, int]  # the resources that the actor has reserved
    runs: int = 0


class RayRunner(Runner):
    def __init__(
        self, address: str, jobs: Sequence[Job], limit: int | None, runs_per_process: int = 1
    ) -> None:
        """Connect to Ray, and size the queue for `jobs`. At most `limit` train at a time."""
        check_cluster(address)
        with contextlib.ExitStack() as resources:
            self._ray = resources.enter_context(connection(address, usable_cores()))
            room = self._room_for(jobs)
            self._resources = resources.pop_all()
        super().__init__(min(room, limit or room), runs_per_process)
        self._limit = limit or math.inf  # no limit by default, since the cluster can grow
        self._actor_class = self._ray.remote(enable_task_events=False)(TrainerActor)
        self._calls: dict[Any, tuple[Job, _RunHost, Conversation]] = {}  # unanswered remote calls
        self._losses: Counter[tuple[Path, ...]] = Counter()
        self._last_answer = time.monotonic()

    def _room_for(self, jobs: Sequence[Job]) -> int:
        needs = {name: max(_needs(job)[name] for job in jobs) for name in _needs(jobs[0])}
        room = sum(
            int(min(node["Resources"].get(name, 0) // need for name, need in needs.items() if need))
            for node in self._ray.nodes()
            if node["Alive"]
        )
        if not room:
            raise BadInput(
                f"the largest run needs {needs['CPU']} CPUs{', a GPU' if needs['GPU'] else ''} and "
                f"{needs['memory'] / 1e9:.1f} GB of memory, and no node of the cluster has that. "
                "Add a larger node, or lower the settings."
            )
        return room

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self._calls)

    def poll(self) -> list[tuple[Job, CommandResult]]:
        self._start_waiting_jobs()
        calls = list(self._calls)
        if self._ray.wait(calls, timeout=_POLL_SECONDS)[0]:
            answered = self._ray.wait(calls, num_returns=len(calls), timeout=0)[0]
            results = [(self._calls[call][0], self._advance(call)) for call in answered]
            self._last_answer = time.monotonic()
            return [(job, result) for job, result in results if result]
        if not self.running and time.monotonic() - self._last_answer > START_SECONDS:
            note("no node of the cluster has room for a run; the runs wait until one has.")
            self._last_answer = math.inf
        return []

    def _start_waiting_jobs(self) -> None:
        while self.waiting and len(self._calls) < self._limit:
            needs = _needs(self.waiting[0])
            fitting = (t for t in self._idle if all(t.needs[name] >= needs[name] for name in needs))
            if trainer := next(fitting, None):
                self._idle.remove(trainer)
            elif len(self._calls) - len(self.running) < _MOST_UNPLACED:
                actor = self._actor_class.options(
                    num_cpus=needs["CPU"], num_gpus=needs["GPU"], memory=needs["memory"]
                ).remote()
                trainer = _RunHost(actor, needs)
            else:
                break
            job = self.waiting.popleft()
            conversation = self._converse(job, trainer.actor)
            self._calls[next(conversation)] = job, trainer, conversation
        while self._idle:
            self._ray.kill(self._idle.pop().actor)

    def _converse(self, job: Job, actor: Any) -> Conversation:
        check_versions((yield actor.begin.remote(job.name)), installed_versions())
        self.running[job] = actor
        directory = RunDirectory(job.directory, warn, job.config.allow_unlocked)
        with contextlib.closing(directory):
            try:  # as in `train`, this locks the directory and refuses to overwrite other files
                if not directory.open():
                    directory.create()
            except BadInput as error:
                return CommandResult(2, str(error))
            upload = Mirror(job.directory)
            while batch := upload.next_batch():
                yield actor.receive.remote(batch)
            config = Path(job.flags["config"]).read_bytes() if "config" in job.flags else None
            yield actor.train.remote(job.flags_for(_needs(job)["CPU"]), config)
            while True:
                changes, output, result = yield actor.report.remote(self._stopping)
                apply_changes(job.directory, changes)
                with output_path(job.directory).open("ab") as file:
                    file.write(output)
                if result:
                    return CommandResult(*result)

    def _advance(self, call: Any) -> CommandResult | None:
        """Continue the job whose `call` has been answered. Returns its result if it has ended."""
        job, trainer, conversation = self._calls.pop(call)
        try:
            self._calls[conversation.send(self._ray.get(call))] = job, trainer, conversation
            return None
        except StopIteration as end:
            result: CommandResult = end.value
        except self._ray.exceptions.RayError as error:
            conversation.close()
            if getattr(error, "actor_init_failed", False):
                raise BadInput(
                    f"a Ray worker could not start ({last_line(error)}). "
                    "Every node needs this version of atari-agent."
                ) from None
            result = CommandResult(137, "its node was lost.")
            if isinstance(error, self._ray.exceptions.RayTaskError):  # our code on the node failed
                result = CommandResult(1, last_line(error))
        self.running.pop(job, None)
        trainer.runs += 1
        if result.status == 0 and trainer.runs < self._runs_per_process:
            self._idle.append(trainer)
        else:
            self._ray.kill(trainer.actor)
        # A status above 128 means that the run was killed, as when a cloud reclaims its node.
        if result.status > 128 and not self._stopping:
            return self._retry(job, result)
        return result

    def _retry(self, job: Job, result: CommandResult) -> CommandResult | None:
        position = (job.directory, *list_checkpoints(job.directory / FOLDER)[:1])
        self._losses[position] += 1
        if self._losses[position] >= MAX_LOSSES:
            return CommandResult(1, f"it was lost {MAX_LOSSES} times in a row: {result.error}")
        warn(f"{job.name} was interrupted on its node, and resumes from its last checkpoint.")
        self.waiting.appendleft(job)
        return None

    def stop(self) -> None:
        super().stop()
        for call, (job, trainer, _) in list(self._calls.items()):
            if job not in self.running:  # its actor is still waiting for a node
                del self._calls[call]
                self._ray.kill(trainer.actor)

    def close(self) -> None:
        for *_, conversation in self._calls.values():
            conversation.close()
        self._resources.close()  # Ray ends our actors when we disconnect


def _needs(job: Job) -> dict[str, int]:
    """The resources that a job reserves, under Ray's names for them."""
    return {"CPU": job.config.threads or 1, "GPU": int(job.needs_gpu), "memory": job.memory}
