"""Some of a run's games, played in the caller's own process as one `Group`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from envs.batch import GameBatch
from envs.buffers import map_buffers
from envs.protocol import GameSpec, Spaces
from envs.recordings import Recording, pack_games, restore_buffers, unpack_games


class InlineGames:
    """They take the same course as these `slots` of `VectorGames`, and are saved the same way."""

    def __init__(
        self,
        spec: GameSpec,
        spaces: Spaces,
        slots: range,
        seed: int,
        drawable: bool = False,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        self.spaces, self.count, self.games = spaces, len(slots), slice(0, len(slots))
        self.buffers, self.groups = map_buffers(spaces, self.count), [self]
        self._batch, self._on_step = GameBatch(spec, seed, slots, self.buffers, drawable), on_step

    def step(self, actions: np.ndarray) -> None:
        self.buffers.actions[:] = actions
        self._batch.step()
        self._on_step()

    def render(self) -> np.ndarray | None:
        return self._batch.render(0)

    def recordings(self) -> list[Recording]:
        return [self._batch.record(row) for row in range(self.count)]

    def get_state(self) -> dict[str, Any]:
        return pack_games(self.recordings(), self.buffers.observations, self.buffers.first)

    def set_state(self, state: dict[str, Any]) -> int:
        games = enumerate(unpack_games(state))
        replayed = [self._batch.replay(row, recording, self._on_step) for row, recording in games]
        return restore_buffers(self.buffers, state, np.array(replayed))
