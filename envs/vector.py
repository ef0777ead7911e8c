"""A run's games, spread over worker processes, with their frames in shared memory.

The games are cut twice: into *groups*, which the player steps as units, and among *workers*.
Each piece of both cuts, a *shard*, has a channel of its own, so every group can be driven by its
own thread, and the number of workers changes nothing but speed. A game that no other process
could import has its shards in this one.
"""

import dataclasses
import itertools
import subprocess
from collections.abc import Sequence
from multiprocessing import Pipe
from typing import Any

import numpy as np

from agent.processes import reap, spawn
from envs.buffers import Buffers, buffer_bytes, map_buffers
from envs.protocol import GameSpec, Spaces
from envs.recordings import (
    OnRestore,
    Recording,
    RestoreProgress,
    pack_recordings,
    restore_buffers,
    unpack_recordings,
)
from envs.workers.links import nameless_file
from envs.workers.shards import InlineShard, WorkerShard

_STARTUP_SECONDS_A_GAME = 5


def split_evenly(count: int, parts: int) -> list[slice]:
    """Cut range(count) into at most `parts` runs, none empty, whose sizes differ by at most one."""
    parts = min(parts, count)
    edges = [count * part // parts for part in range(parts + 1)]
    return [slice(*pair) for pair in itertools.pairwise(edges)]


class EnvGroup:
    """A `Group` whose games are in shards."""

    def __init__(
        self, games: slice, buffers: Buffers, shards: Sequence[WorkerShard | InlineShard]
    ) -> None:
        self.envs, self.buffers, self._shards = games, buffers, shards

    def step(self, actions: np.ndarray) -> None:
        self.buffers.actions[:] = actions
        for shard in self._shards:
            shard.ask("step")
        for shard in self._shards:
            shard.answer()

    def start_evaluation(self, seed: int, wrapper_state: str) -> None:
        """Replace the group's first game by the one that `seed` names, with frozen wrappers."""
        self._shards[0].ask("start_evaluation", 0, seed, wrapper_state)
        self._shards[0].answer()

    def render(self) -> np.ndarray | None:
        self._shards[0].ask("render", 0)
        return next(iter(self._shards[0].answer()[1]), None)


class VectorEnv:
    """Starts its workers and returns at once; `wait_until_ready` before any other use."""

    def __init__(
        self,
        spec: GameSpec,
        spaces: Spaces,
        *,
        count: int,
        groups: int,
        workers: int,
        seed: int,
        timeout: float = 60.0,
        drawable: bool = False,
    ) -> None:
        self.spaces, self.count = spaces, count
        self._timeout = timeout
        self._shards: list[WorkerShard | InlineShard] = []
        self._processes: list[subprocess.Popen[bytes]] = []
        group_cuts = split_evenly(count, groups)
        if spec.importable:
            setup = {"spec": dataclasses.asdict(spec), "seed": seed, "drawable": drawable}
            self.buffers = self._start_workers(workers, group_cuts, setup)
        else:
            self.buffers = map_buffers(spaces, count)
            for cut in group_cuts:
                games = range(count)[cut]
                self._shards.append(InlineShard(spec, seed, games, self.buffers[cut], drawable))
        self.groups = [
            EnvGroup(
                cut,
                self.buffers[cut],
                [shard for shard in self._shards if cut.start <= shard.games.start < cut.stop],
            )
            for cut in group_cuts
        ]

    def _start_workers(self, workers: int, groups: list[slice], setup: dict[str, Any]) -> Buffers:
        setup = setup | {"spaces": vars(self.spaces), "count": self.count}
        with nameless_file() as memory:
            memory.truncate(buffer_bytes(self.spaces, self.count))
            for own in split_evenly(self.count, workers):
                pieces = [range(max(own.start, g.start), min(own.stop, g.stop)) for g in groups]
                self._start_worker([piece for piece in pieces if piece], memory.fileno(), setup)
            return map_buffers(self.spaces, self.count, memory.fileno())

    def _start_worker(self, pieces: list[range], memory: int, setup: dict[str, Any]) -> None:
        ours, theirs = zip(*(Pipe() for _ in pieces), strict=True)
        descriptors = [end.fileno() for end in theirs]
        shards = [
            (fd, games.start, games.stop) for fd, games in zip(descriptors, pieces, strict=True)
        ]
        process = spawn(
            "envs.worker",
            [memory, *descriptors],
            setup | {"memory": memory, "shards": shards},
        )
        self._processes.append(process)
        for games, our_end, their_end in zip(pieces, ours, theirs, strict=True):
            their_end.close()
            self._shards.append(WorkerShard(games, our_end, process, self._timeout))

    def wait_until_ready(self) -> None:
        for shard in self._shards:
            shard.answer(_STARTUP_SECONDS_A_GAME * (1 + len(shard.games)))

    def get_state(self) -> dict[str, Any]:
        recordings = []
        for shard in self._shards:
            for row in range(len(shard.games)):
                shard.ask("record", row)
                recordings.append(Recording(*shard.answer()[0]["recording"]))
        return pack_recordings(recordings, self.buffers.observations, self.buffers.first)

    def set_state(self, state: dict[str, Any], on_restore: OnRestore = lambda *_: None) -> int:
        """Replay every game. Returns how many did not repeat themselves and were started afresh."""
        recordings, restored = unpack_recordings(state), np.zeros(self.count, bool)
        progress = RestoreProgress(recordings, on_restore)
        for row in range(max(len(shard.games) for shard in self._shards)):
            busy = {shard.games[row]: shard for shard in self._shards if row < len(shard.games)}
            for game, shard in busy.items():
                shard.ask("replay", row, recordings[game])
            for game, shard in busy.items():
                restored[game] = shard.answer(on_busy=progress.playing)[0]["restored"]
                progress.finished(recordings[game])
        return restore_buffers(self.buffers, state, restored)

    def close(self) -> None:
        for shard in self._shards:
            shard.close()
        for process in self._processes:
            reap(process)
