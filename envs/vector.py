"""A run's games, spread over worker processes, with their frames in shared memory.

The games are cut twice: into *groups*, which the player steps as units, and among *workers*.
Each piece of both cuts, a *shard*, has a channel of its own, so every group can be driven by its
own thread, and the number of workers changes nothing but speed.
"""

import dataclasses
import itertools
import subprocess
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from envs.buffers import Buffers, buffer_bytes, map_buffers
from envs.links import Link, nameless_file
from envs.processes import reap, spawn
from envs.protocol import GameSpec, Spaces
from envs.recordings import Recording, pack_games, restore_buffers, unpack_games

_STARTUP_SECONDS_A_GAME = 5


def split_evenly(count: int, parts: int) -> list[slice]:
    """Cut range(count) into at most `parts` runs, none empty, whose sizes differ by at most one."""
    parts = min(parts, count)
    edges = [count * part // parts for part in range(parts + 1)]
    return [slice(*pair) for pair in itertools.pairwise(edges)]


class _Shard(Link):
    def __init__(
        self, games: range, channel: Connection, process: subprocess.Popen[bytes], timeout: float
    ) -> None:
        super().__init__(channel, process, timeout)
        self.games = games


class GameGroup:
    """A `Group` whose games are in worker processes."""

    def __init__(self, games: slice, buffers: Buffers, shards: list[_Shard]) -> None:
        self.games, self.buffers, self._shards = games, buffers, shards

    def step(self, actions: np.ndarray) -> None:
        self.buffers.actions[:] = actions
        for shard in self._shards:
            shard.ask("step")
        for shard in self._shards:
            shard.answer()

    def start(self, seed: int) -> None:
        """Replace the group's first game by the one that `seed` names."""
        self._shards[0].ask("start", 0, seed)
        self._shards[0].answer()

    def render(self) -> np.ndarray | None:
        self._shards[0].ask("render", 0)
        return next(iter(self._shards[0].answer()[1]), None)


class VectorGames:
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
        self._shards: list[_Shard] = []
        self._processes: list[subprocess.Popen[bytes]] = []
        group_cuts = split_evenly(count, groups)
        setup = {
            "spec": dataclasses.asdict(spec),
            "observation_shape": spaces.observation_shape,
            "count": count,
            "seed": seed,
            "drawable": drawable,
        }
        with nameless_file() as memory:
            memory.truncate(buffer_bytes(spaces, count))
            self.buffers = map_buffers(spaces, count, memory.fileno())
            for own in split_evenly(count, workers):
                pieces = [range(max(own.start, g.start), min(own.stop, g.stop)) for g in group_cuts]
                self._start_worker([piece for piece in pieces if piece], memory.fileno(), setup)
        self.groups = [
            GameGroup(
                cut,
                self.buffers[cut],
                [shard for shard in self._shards if cut.start <= shard.games.start < cut.stop],
            )
            for cut in group_cuts
        ]

    def _start_worker(self, pieces: list[range], memory: int, setup: dict[str, Any]) -> None:
        ours, theirs = zip(*(Pipe() for _ in pieces), strict=True)
        descriptors = [end.fileno() for end in theirs]
        shards = [
            (fd, games.start, games.stop) for fd, games in zip(descriptors, pieces, strict=True)
        ]
        process = spawn(
            "envs.worker", [memory, *descriptors], setup | {"memory": memory, "shards": shards}
        )
        self._processes.append(process)
        for games, our_end, their_end in zip(pieces, ours, theirs, strict=True):
            their_end.close()
            self._shards.append(_Shard(games, our_end, process, self._timeout))

    def wait_until_ready(self) -> None:
        for shard in self._shards:
            shard.answer(_STARTUP_SECONDS_A_GAME * (1 + len(shard.games)))

    def get_state(self) -> dict[str, Any]:
        recordings = []
        for shard in self._shards:
            for row in range(len(shard.games)):
                shard.ask("record", row)
                recordings.append(Recording(*shard.answer()[0]["recording"]))
        return pack_games(recordings, self.buffers.observations, self.buffers.first)

    def set_state(self, state: dict[str, Any]) -> int:
        """Replay every game. Returns how many did not repeat themselves and were started afresh."""
        recordings, restored = unpack_games(state), np.zeros(self.count, bool)
        for row in range(max(len(shard.games) for shard in self._shards)):
            busy = {shard.games[row]: shard for shard in self._shards if row < len(shard.games)}
            for game, shard in busy.items():
                shard.ask("replay", row, recordings[game])
            for game, shard in busy.items():
                restored[game] = shard.answer()[0]["restored"]
        return restore_buffers(self.buffers, state, restored)

    def close(self) -> None:
        for shard in self._shards:
            shard.channel.close()
        for process in self._processes:
            reap(process)
