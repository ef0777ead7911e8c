"""A pool of Ray actors. If an actor is lost, another does its job again."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from agent.errors import BadInput, NotFinite, WorkerFailure, error_report
from agent.experience.ray.cluster import (
    START_SECONDS,
    check_versions,
    connection,
    installed_versions,
    last_line,
    restore_proxies,
)

MAX_LOSSES_PER_JOB = 3
_POLL_SECONDS = 0.25


class PlayerActor:
    """Runs on the cluster, and holds a player: the object whose methods do the jobs."""

    def __init__(self) -> None:
        restore_proxies()
        self._steps = 0

    def versions(self) -> dict[str, str]:
        return installed_versions()

    def create_player(
        self, wanted: dict[str, str], make_player: Callable[..., Any], *arguments: Any
    ) -> None:
        # An actor that replaces a lost one can start on a machine that has not been checked yet.
        check_versions(installed_versions(), wanted)
        with _reporting_errors():
            self._player = make_player(*arguments, self._count_step)

    def _count_step(self) -> None:
        self._steps += 1

    def progress(self) -> int:
        return self._steps

    def call(self, method: str, *arguments: Any) -> Any:
        with _reporting_errors():
            return getattr(self._player, method)(*arguments)


@contextlib.contextmanager
def _reporting_errors() -> Iterator[None]:
    """Re-raise an error with its traceback as text, for the training process to show."""
    try:
        yield
    except NotFinite:
        raise
    except Exception as error:
        raise WorkerFailure(error_report(error)) from None


@dataclass(eq=False)
class _Actor:
    handle: Any
    waiting_for: Any  # the actor's pending Ray call (its start-up or a job); None if idle
    started: bool = False
    job: int = -1
    silent_seconds: float = 0.0  # how long we have waited for this actor to play another step
    progress_query: Any = None
    progress: int = -1


class RayPool:
    """Ray actors (worker processes) that run one job at a time.

    Each builds a *player*, `make_player(*arguments, on_step)`, whose methods do the jobs. The
    player calls `on_step` at every environment step, to show that it has not hung.
    """

    def __init__(self, address: str, local_cpus: int, timeout: float) -> None:
        self._resources, self._timeout = contextlib.ExitStack(), timeout
        self._ray = self._resources.enter_context(connection(address, local_cpus))
        self.cpus = int(self._ray.cluster_resources().get("CPU", 0))
        self._actors: list[_Actor] = []
        self._owners: dict[int, _Actor] = {}

    def share(self, value: Any) -> Any:
        """Upload `value` once. A job that is given the returned reference receives the value."""
        return self._ray.put(value)

    def start(self, count: int, make_player: Callable[..., Any], *arguments: Any) -> None:
        if not 1 <= count <= self.cpus:
            raise BadInput(
                f"{max(count, 1)} Ray workers need a CPU each, and the cluster has {self.cpus}."
            )
        # Each actor has two threads: one runs the job, and the other answers `progress` calls.
        self._actor_class = self._ray.remote(num_cpus=1, max_concurrency=2)(PlayerActor)
        self._player_arguments = (make_player, *arguments)
        handles = [self._new_handle() for _ in range(count)]
        for versions in self._at_start([handle.versions.remote() for handle in handles]):
            check_versions(versions, installed_versions())
        self._actors = [_Actor(handle, None, started=True) for handle in handles]
        self._at_start([self._create_player(handle) for handle in handles])

    def _new_handle(self) -> Any:
        return self._actor_class.options(scheduling_strategy="SPREAD").remote()

    def _create_player(self, handle: Any) -> Any:
        return handle.create_player.remote(installed_versions(), *self._player_arguments)

    def _at_start(self, answers: list[Any]) -> list[Any]:
        try:
            return list(self._ray.get(answers, timeout=START_SECONDS))
        except self._ray.exceptions.GetTimeoutError:
            raise BadInput(
                f"{len(answers)} Ray workers did not start in {START_SECONDS} s. "
                "Are the cluster's CPUs taken? Lower --ray_workers."
            ) from None
        except self._ray.exceptions.RayError as error:
            raise BadInput(
                "a Ray worker could not start. Every node needs this version of atari-agent, and "
                f"any module of yours. It raised {_describe(error)}"
            ) from None

    def map(
        self,
        method: str,
        jobs: int,
        arguments: Callable[[int, bool], tuple[Any, ...]],
        owned: bool,
        on_wait: Callable[[], None] = lambda: None,
    ) -> list[Any]:
        """Run each job as `method(*arguments(job, moved))` on an actor. Results are in order.

        If the jobs are `owned`, each goes to the same actor in every call, until an actor is lost
        or joins. `moved` is true when a job goes to another actor than last time.
        """
        results: dict[int, Any] = {}
        waiting, losses, alone = deque(range(jobs)), [0] * jobs, 0.0
        while len(results) < jobs:
            ready = [actor for actor in self._actors if actor.started]
            alone = 0.0 if ready else alone + _POLL_SECONDS
            if alone > START_SECONDS:
                raise WorkerFailure(f"no Ray worker has been left for {START_SECONDS} s")
            for place, actor in enumerate(ready):
                own = (job for job in waiting if not owned or job % len(ready) == place)
                if actor.waiting_for is None and (job := next(own, None)) is not None:
                    waiting.remove(job)
                    moved = self._owners.pop(job, None) is not actor
                    actor.waiting_for = actor.handle.call.remote(method, *arguments(job, moved))
                    actor.job, actor.silent_seconds, actor.progress_query = job, 0.0, None
            on_wait()
            for actor, lost, result in self._collect():
                if not lost:
                    results[actor.job] = result
                    self._owners |= {actor.job: actor} if owned else {}
                    continue
                waiting.appendleft(actor.job)
                losses[actor.job] += 1
                if losses[actor.job] > MAX_LOSSES_PER_JOB:
                    raise WorkerFailure(f"{losses[actor.job]} Ray workers were lost on one job")
        return [results[job] for job in range(jobs)]

    def steps_played(self) -> int:
        """The environment steps played so far, summed over the actors that answer within 0.25 s."""
        questions = [actor.handle.progress.remote() for actor in self._actors if actor.started]
        answers, _ = self._ray.wait(questions, num_returns=len(questions), timeout=_POLL_SECONDS)
        steps = 0
        for answer in answers:
            # Skip an actor that has died: `RayPool.map` will notice and replace it.
            with contextlib.suppress(self._ray.exceptions.RayError):
                steps += self._ray.get(answer)
        return steps

    def _collect(self) -> Iterator[tuple[_Actor, bool, Any]]:
        """Wait a moment, and yield (actor, whether it was lost, result) for each ended job."""
        errors = self._ray.exceptions
        busy = {actor.waiting_for: actor for actor in self._actors if actor.waiting_for is not None}
        began = time.monotonic()
        done, _ = self._ray.wait(list(busy), timeout=_POLL_SECONDS)
        # Cap the time counted, or suspending this process (Ctrl-Z) would make the actors seem hung.
        waited = min(time.monotonic() - began, _POLL_SECONDS)
        for answer, actor in busy.items():
            had_job, lost, result = actor.started, False, None
            if answer in done:
                try:
                    result = self._ray.get(answer, timeout=self._timeout)
                except errors.RayTaskError as error:
                    if isinstance(error.cause, NotFinite):
                        raise error.cause from None
                    raise WorkerFailure(f"a Ray worker raised {_describe(error)}") from None
                except errors.RayError:
                    lost = True
                actor.waiting_for, actor.started = None, True
            elif had_job and self._hung(actor, waited):
                lost = True
            else:
                continue
            if lost:
                self._replace(actor)
            if had_job:
                yield actor, lost, result

    def _hung(self, actor: _Actor, waited: float) -> bool:
        actor.silent_seconds += waited
        if actor.progress_query is None and actor.silent_seconds > self._timeout / 4:
            actor.progress_query = actor.handle.progress.remote()
        elif (
            actor.progress_query is not None
            and self._ray.wait([actor.progress_query], timeout=0)[0]
        ):
            with contextlib.suppress(self._ray.exceptions.RayError):
                if (progress := self._ray.get(actor.progress_query)) != actor.progress:
                    actor.progress, actor.silent_seconds = progress, 0.0
            actor.progress_query = None
        return actor.silent_seconds > self._timeout

    def _replace(self, actor: _Actor) -> None:
        """Kill an actor and start another. Jobs go to the rest until the new one is ready."""
        self._ray.kill(actor.handle)
        self._actors.remove(actor)
        handle = self._new_handle()
        self._actors.append(_Actor(handle, self._create_player(handle)))

    def close(self) -> None:
        self._resources.close()


def _describe(error: BaseException) -> str:
    if isinstance(cause := getattr(error, "cause", None), WorkerFailure):
        return str(cause)  # already worded by the actor, with any traceback
    return last_line(error)
