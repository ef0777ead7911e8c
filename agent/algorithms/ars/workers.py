"""Playing ARS's trials (one episode each) on Ray, or in local processes that run `serve`."""

import contextlib
import dataclasses
import mmap
import queue
import subprocess
from collections.abc import Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from agent.algorithms.ars.population import Whitening
from agent.algorithms.ars.trials import Candidates, Trial, TrialPlayer, TrialResult, TrialSampler
from agent.backend.threads import ThreadPool
from agent.errors import error_report
from agent.experience.ray.pool import RayPool
from agent.interfaces import FinishedEpisode
from agent.networks.graph import Graph
from agent.ops.statistics import Moments
from agent.processes import (
    WorkerConnection,
    enter_child,
    nameless_file,
    pulse,
    reap,
    receive,
    send,
    spawn,
)
from agent.streams import printing_to_stderr
from envs.protocol import GameSpec

_STARTUP_SECONDS = 10


class RemoteTrials(TrialSampler):
    def __init__(self, pool: RayPool) -> None:
        super().__init__()
        self._pool = pool

    def _play(self, candidates: Candidates, trials: Sequence[Trial]) -> list[TrialResult]:
        shared = self._pool.share(candidates)
        return self._pool.map("play", len(trials), lambda job, _: (shared, trials[job]), False)


class LocalTrials(TrialSampler):
    """Plays trials (one episode each) in local processes, and returns the results in trial order.

    An environment that a worker cannot import, such as a notebook's, is played in this process.
    """

    def __init__(
        self, spec: GameSpec, graph: Graph, noise: np.ndarray, workers: int, timeout: float
    ) -> None:
        super().__init__()
        self._threads = ThreadPool(workers)
        self._links: list[WorkerConnection] = []
        self._processes: list[subprocess.Popen[bytes]] = []
        self._own_player: TrialPlayer | None = None
        if spec.importable:
            self._start_workers(spec, graph, noise, workers, timeout)
        else:
            with printing_to_stderr():
                self._own_player = TrialPlayer(spec, graph, noise, lambda: None)

    def _start_workers(
        self, spec: GameSpec, graph: Graph, noise: np.ndarray, workers: int, timeout: float
    ) -> None:
        with nameless_file() as memory:
            memory.write(noise.data)
            memory.flush()
            setup = {"spec": dataclasses.asdict(spec), "graph": graph, "noise": memory.fileno()}
            for _ in range(workers):
                ours, theirs = Pipe()
                with theirs:
                    own = setup | {"channel": theirs.fileno()}
                    self._processes.append(spawn(__name__, [memory.fileno(), theirs.fileno()], own))
                self._links.append(WorkerConnection(ours, self._processes[-1], timeout))

    def _play(self, candidates: Candidates, trials: Sequence[Trial]) -> list[TrialResult]:
        if self._own_player:
            with printing_to_stderr():
                return [self._own_player.play(candidates, trial) for trial in trials]
        waiting: queue.SimpleQueue[int] = queue.SimpleQueue()
        results: dict[int, TrialResult] = {}
        for index in range(len(trials)):
            waiting.put(index)

        def work(link: WorkerConnection) -> None:
            arrays = [candidates.members, *(candidates.whitening or ())]
            link.ask("candidates", candidates.wrapper_state, arrays=arrays)
            link.answer(_STARTUP_SECONDS)
            with contextlib.suppress(queue.Empty):
                while True:
                    index = waiting.get_nowait()
                    link.ask("play", trials[index])
                    reply, (mean, variance, sample) = link.answer()
                    episode = FinishedEpisode(*reply["episode"])
                    moments = Moments(episode.length, mean, variance)
                    results[index] = TrialResult(
                        reply["fitness"], episode, moments, sample, reply["info"], reply["wrappers"]
                    )

        self._threads.map(work, self._links)
        return [results[index] for index in range(len(trials))]

    def close(self) -> None:
        self._threads.close()
        if self._own_player:
            with printing_to_stderr():
                self._own_player.close()
        for link in self._links:
            link.close()
        for process in self._processes:
            reap(process)


def serve(setup: dict[str, Any]) -> None:
    channel = Connection(setup["channel"])
    try:
        noise = np.frombuffer(mmap.mmap(setup["noise"], 0, prot=mmap.PROT_READ), np.float32)
        spec, beat = GameSpec(**setup["spec"]), pulse(channel, [channel])
        player = TrialPlayer(spec, Graph.from_json(setup["graph"]), noise, beat)
        while True:
            match receive(channel):
                case ["candidates", wrapper_state], [members, *whitening]:
                    # Copy the received arrays: misaligned memory would slow NumPy down.
                    whitening = [array.copy() for array in whitening]
                    candidates = Candidates(
                        members, Whitening(*whitening) if whitening else None, wrapper_state
                    )
                    send(channel, {})
                case ["play", trial], _:
                    result = player.play(candidates, Trial(*trial))
                    fitness, episode, moments, sample, info, wrappers = result
                    reply = {
                        "fitness": fitness,
                        "episode": episode,
                        "info": info,
                        "wrappers": wrappers,
                    }
                    send(channel, reply, moments.mean, moments.variance, sample)
    except Exception as error:  # the environment raised, or the parent closed the channel
        with contextlib.suppress(OSError):
            send(channel, {"error": error_report(error)})


if __name__ == "__main__":
    serve(enter_child())
