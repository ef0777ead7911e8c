"""Actors on a Ray cluster, any of which may be lost. The only module that imports Ray."""

import contextlib
import logging
import os
import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from agent.errors import BadInput, NotFinite, WorkerFailure
from agent.experience.ray.cluster import (
    CONNECT_SECONDS,
    LOCAL,
    START_SECONDS,
    PlayerActor,
    build_identity,
    check_identity,
    private_cluster_variables,
)
from agent.processes import STOP_SIGNALS, with_variables

MAX_LOSSES_A_JOB = 3
_POLL_SECONDS = 0.25


@contextlib.contextmanager
def connection(address: str, cpus: int) -> Iterator[Any]:
    """Gives the module `ray`. The variables that it reads as it starts are set only until then."""
    variables = private_cluster_variables() if address == LOCAL else {}
    # Its C++ reports every retry.
    variables["RAY_BACKEND_LOG_LEVEL"] = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")
    with contextlib.ExitStack() as connected:
        with with_variables(variables):
            import ray

            connected.enter_context(_joined(ray, address, cpus))
        yield ray


@contextlib.contextmanager
def _joined(ray: Any, address: str, cpus: int) -> Iterator[None]:
    """On a thread of its own: `ray.init` can retry for minutes."""
    options: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    if address == LOCAL:
        options |= {"num_cpus": cpus, "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    outcome: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    finished = threading.Event()

    def hold() -> None:
        # Ray's processes inherit this, so a signal to the whole group leaves time to save.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            ray.init(address, **options)
        except BaseException as error:
            outcome.put(error)
            return
        outcome.put(None)
        finished.wait()  # Linux ties the life of Ray's processes to the thread that started them
        ray.shutdown()

    thread = threading.Thread(target=hold, name="ray", daemon=True)
    thread.start()
    try:
        problem = outcome.get(timeout=CONNECT_SECONDS)
    except queue.Empty:
        problem = TimeoutError(f"no answer in {CONNECT_SECONDS} s")
    for number in STOP_SIGNALS:  # Ray's C++ has put a handler of its own in place of Python's
        signal.signal(number, signal.getsignal(number))
    if problem:
        finished.set()
        raise BadInput(f"cannot join Ray at {address}: {' '.join(str(problem).split())[:300]}")
    try:
        yield
    finally:
        finished.set()
        thread.join(CONNECT_SECONDS)


@dataclass(eq=False)
class _Actor:
    handle: Any
    waiting_for: Any  # its start, or its job's result; None if it is idle
    started: bool = False
    job: int = -1
    silent_seconds: float = 0.0  # of our waiting, since it was last known to be at work
    progress_query: Any = None
    progress: int = -1


class RayPool:
    """Each actor holds one `make_player(*arguments, on_step)`, and runs one job at a time."""

    def __init__(self, address: str, local_cpus: int, timeout: float) -> None:
        self._resources, self._timeout = contextlib.ExitStack(), timeout
        self._ray = self._resources.enter_context(connection(address, local_cpus))
        self.cpus = int(self._ray.cluster_resources().get("CPU", 0))
        self._actors: list[_Actor] = []
        self._owners: dict[int, _Actor] = {}

    def share(self, value: Any) -> Any:
        """Put it in the object store once. As an argument of a job, it arrives as the value."""
        return self._ray.put(value)

    def start(self, count: int, make_player: Callable[..., Any], *arguments: Any) -> None:
        if not 1 <= count <= self.cpus:
            raise BadInput(
                f"{max(count, 1)} Ray workers need a CPU each, and the cluster has {self.cpus}."
            )
        # A second thread answers questions about progress while the first plays.
        self._actor_class = self._ray.remote(num_cpus=1, max_concurrency=2)(PlayerActor)
        self._player_arguments = (make_player, *arguments)
        handles = [self._new_handle() for _ in range(count)]
        for identity in self._at_start([handle.identity.remote() for handle in handles]):
            check_identity(identity)
        self._actors = [_Actor(handle, None, started=True) for handle in handles]
        self._at_start([self._create_player(handle) for handle in handles])

    def _new_handle(self) -> Any:
        return self._actor_class.options(scheduling_strategy="SPREAD").remote()

    def _create_player(self, handle: Any) -> Any:
        return handle.create_player.remote(build_identity(), *self._player_arguments)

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
        """The player's `method` on `arguments(job, moved)` for each job; results in order.

        If jobs are `owned`, each stays with its actor while the actors stay the same, and `moved`
        says when it has not. The job of a lost actor is done again by another.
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
                if losses[actor.job] > MAX_LOSSES_A_JOB:
                    raise WorkerFailure(f"{losses[actor.job]} Ray workers were lost on one job")
        return [results[job] for job in range(jobs)]

    def steps_played(self) -> int:
        """By the actors that answer at once, since they started."""
        questions = [actor.handle.progress.remote() for actor in self._actors if actor.started]
        answers, _ = self._ray.wait(questions, num_returns=len(questions), timeout=_POLL_SECONDS)
        steps = 0
        for answer in answers:
            with contextlib.suppress(self._ray.exceptions.RayError):  # `map` replaces a lost one
                steps += self._ray.get(answer)
        return steps

    def _collect(self) -> Iterator[tuple[_Actor, bool, Any]]:
        """Wait a moment. For each job that is over: its actor, whether that is lost, the result."""
        errors = self._ray.exceptions
        busy = {actor.waiting_for: actor for actor in self._actors if actor.waiting_for is not None}
        began = time.monotonic()
        done, _ = self._ray.wait(list(busy), timeout=_POLL_SECONDS)
        # Patience is counted in short waits, so that a suspended job is not a hang.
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
        """The new one joins in if and when the cluster has room; nothing waits for it."""
        self._ray.kill(actor.handle)
        self._actors.remove(actor)
        handle = self._new_handle()
        self._actors.append(_Actor(handle, self._create_player(handle)))

    def close(self) -> None:
        self._resources.close()


def _describe(error: BaseException) -> str:
    if isinstance(cause := getattr(error, "cause", None), WorkerFailure):
        return str(cause)  # with the user's traceback
    return str(error).strip().splitlines()[-1][:200]
