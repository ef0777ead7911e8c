"""All the environments of a run, spread over worker processes that return results in shared memory.

The environments are divided in two independent ways: into *groups*, each of which the caller steps
as a unit, and among *workers*. The environments that have both a group and a worker in common form
one `EnvBatch`, with its own connection. So each group can be stepped by a separate thread, and the
number of workers affects only the speed.
"""

import contextlib
import dataclasses
import itertools
import subprocess
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from typing import Any

import numpy as np

from agent.processes import Reply, WorkerConnection, nameless_file, reap, spawn
from agent.streams import printing_to_stderr
from envs.batch import EnvBatch
from envs.buffers import Buffers, buffer_bytes, map_buffers
from envs.protocol import GameSpec, Spaces
from envs.recordings import (
    OnRestore,
    Recording,
    RestoreProgress,
    pack_recordings,
    unpack_recordings,
)
from envs.worker import respond

_STARTUP_SECONDS_PER_ENV = 5


def split_evenly(count: int, parts: int) -> list[slice]:
    """Cut range(count) into at most `parts` slices, none empty, whose sizes differ by at most 1."""
    parts = min(parts, count)
    edges = [count * part // parts for part in range(parts + 1)]
    return [slice(*pair) for pair in itertools.pairwise(edges)]


class _LocalConnection:
    """Runs an `EnvBatch` in this process, behind the same interface as a `WorkerConnection`."""

    def __init__(self, on_step: Callable[[], None], spec: GameSpec, *batch_arguments: Any) -> None:
        # A user's code may print, and standard output is reserved for our results.
        self._redirected = contextlib.nullcontext if spec.plain_atari else printing_to_stderr
        self._on_step = on_step
        self._reply: Reply = {}, []
        with self._redirected():
            self.batch = EnvBatch(spec, *batch_arguments)

    def ask(self, *request: Any) -> None:
        with self._redirected():
            self._reply = respond(self.batch, request, self._on_step)

    def answer(self, extra_seconds: float = 0.0, on_busy: object = None) -> Reply:
        return self._reply

    def close(self) -> None:
        with self._redirected():
            self.batch.close()


@dataclasses.dataclass
class EnvGroup:
    """Environments that step together. Only one thread at a time may use a group."""

    envs: slice  # the group's rows in the buffers of the `VectorEnv`
    buffers: Buffers
    connections: Sequence[WorkerConnection | _LocalConnection]

    def step(self, actions: np.ndarray) -> None:
        """Take one action in each environment. `buffers` holds the results until the next step."""
        self.buffers.actions[:] = actions
        for connection in self.connections:
            connection.ask("step")
        for connection in self.connections:
            connection.answer()

    def start_evaluation(self, seed: int, wrapper_state: str) -> None:
        """Reset the first environment with `seed`, and stop its wrappers' statistics updating."""
        self.connections[0].ask("start_evaluation", seed, wrapper_state)
        self.connections[0].answer()

    def render(self) -> np.ndarray | None:
        """An RGB picture of the first environment, or None if it cannot draw one."""
        self.connections[0].ask("render")
        return next(iter(self.connections[0].answer()[1]), None)


class VectorEnv:
    """`count` of a run's environments, numbered from `first_slot`. They load in the background.

    If there are workers, call `wait_until_ready` before anything else. With no workers, or if no
    other process could import the environment, the environments run in this process and call
    `on_step` after every step. The results are the same either way.
    """

    def __init__(
        self,
        spec: GameSpec,
        spaces: Spaces,
        *,
        count: int,
        seed: int,
        groups: int = 1,
        workers: int = 0,
        first_slot: int = 0,
        timeout: float = 60.0,
        drawable: bool = False,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        self.spaces, self.count = spaces, count
        # Each connection, keyed by the rows of the environments that it steps.
        self._connections: dict[range, WorkerConnection | _LocalConnection] = {}
        self._processes: list[subprocess.Popen[bytes]] = []
        cuts = split_evenly(count, groups)
        if workers and spec.importable:
            setup = {"spec": dataclasses.asdict(spec), "spaces": vars(spaces), "count": count}
            setup |= {"seed": seed, "first_slot": first_slot, "drawable": drawable}
            with nameless_file() as memory:
                memory.truncate(buffer_bytes(spaces, count))
                self.buffers = map_buffers(spaces, count, memory.fileno())
                for own in split_evenly(count, workers):
                    overlaps = (range(max(own.start, g.start), min(own.stop, g.stop)) for g in cuts)
                    self._start_worker([*filter(None, overlaps)], memory.fileno(), setup, timeout)
        else:
            self.buffers = map_buffers(spaces, count)
            for cut in cuts:
                arguments = spec, seed, first_slot + cut.start, self.buffers[cut], drawable
                self._connections[range(count)[cut]] = _LocalConnection(on_step, *arguments)
        self.groups = [EnvGroup(cut, self.buffers[cut], self._connections_of(cut)) for cut in cuts]

    def _start_worker(
        self, batches: list[range], memory: int, setup: dict[str, Any], timeout: float
    ) -> None:
        ours, theirs = zip(*(Pipe() for _ in batches), strict=True)
        descriptors = [end.fileno() for end in theirs]
        edges = [(rows.start, rows.stop) for rows in batches]
        setup = setup | {"memory": memory, "channels": descriptors, "batches": edges}
        self._processes.append(process := spawn("envs.worker", [memory, *descriptors], setup))
        for rows, our_end, their_end in zip(batches, ours, theirs, strict=True):
            their_end.close()
            self._connections[rows] = WorkerConnection(our_end, process, timeout)

    def _connections_of(self, group: slice) -> list[WorkerConnection | _LocalConnection]:
        members = range(self.count)[group]
        return [each for rows, each in self._connections.items() if rows.start in members]

    def wait_until_ready(self) -> None:
        for rows, connection in self._connections.items():
            connection.answer(_STARTUP_SECONDS_PER_ENV * (1 + len(rows)))

    def recordings(self) -> list[Recording]:
        recordings = []
        for connection in self._connections.values():
            connection.ask("record")
            recordings += [Recording(*fields) for fields in connection.answer()[0]["recordings"]]
        return recordings

    def get_state(self) -> dict[str, Any]:
        return pack_recordings(self.recordings(), self.buffers.observations, self.buffers.first)

    def set_state(self, state: dict[str, Any], on_restore: OnRestore = lambda *_: None) -> int:
        """Restore every environment. Returns how many could not be, and so began a new episode."""
        recordings, restored = unpack_recordings(state), np.zeros(self.count, bool)
        progress = RestoreProgress(recordings, on_restore)
        # Restore one environment per connection at a time, so that the workers run in parallel.
        for row in range(max(map(len, self._connections))):
            busy = {rows[row]: each for rows, each in self._connections.items() if row < len(rows)}
            for index, connection in busy.items():
                connection.ask("restore", row, recordings[index])
            for index, connection in busy.items():
                restored[index] = connection.answer(on_busy=progress.playing)[0]["restored"]
                progress.finished(recordings[index])
        self.buffers.observations[restored] = state["observations"][restored]
        self.buffers.first[restored] = state["first"][restored]
        return int(np.count_nonzero(~restored))

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()
        for process in self._processes:
            reap(process)
