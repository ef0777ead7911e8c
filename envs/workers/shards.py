"""Games that answer requests together: from a worker process, or from the caller's own."""

import subprocess
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from agent.streams import printing_to_stderr
from envs.batch import EnvBatch
from envs.buffers import Buffers
from envs.protocol import GameSpec
from envs.worker import respond
from envs.workers.links import Reply, WorkerConnection


class WorkerShard(WorkerConnection):
    def __init__(
        self, games: range, channel: Connection, process: subprocess.Popen[bytes], timeout: float
    ) -> None:
        super().__init__(channel, process, timeout)
        self.games = games

    def close(self) -> None:
        self.channel.close()


class InlineShard:
    """Does a request when its answer is wanted. A game's errors reach the caller as they are."""

    def __init__(
        self, spec: GameSpec, seed: int, games: range, buffers: Buffers, drawable: bool
    ) -> None:
        self.games = games
        self._request: tuple[Any, ...] = ()
        with printing_to_stderr():
            self._batch = EnvBatch(spec, seed, games, buffers, drawable)

    def ask(self, *request: Any) -> None:
        self._request = request

    def answer(
        self, extra_seconds: float = 0.0, on_busy: Callable[[int], None] = lambda steps: None
    ) -> Reply:
        request, self._request = self._request, ()
        with printing_to_stderr():
            return respond(self._batch, request, lambda: None) if request else ({}, [])

    def close(self) -> None:
        with printing_to_stderr():
            self._batch.close()
