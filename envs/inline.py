"""Some of a run's games, played in the caller's own process as one `Group`."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from agent.streams import printing_to_stderr
from envs.batch import EnvBatch
from envs.buffers import map_buffers
from envs.protocol import GameSpec, Spaces
from envs.recordings import (
    OnRestore,
    Recording,
    RestoreProgress,
    pack_recordings,
    restore_buffers,
    unpack_recordings,
)


class InlineGames:
    """They take the same course as these `slots` of `VectorEnv`, and are saved the same way."""

    def __init__(
        self,
        spec: GameSpec,
        spaces: Spaces,
        slots: range,
        seed: int,
        drawable: bool = False,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        self.spaces, self.count, self.envs = spaces, len(slots), slice(0, len(slots))
        self.buffers, self.groups = map_buffers(spaces, self.count), [self]
        self._on_step = on_step
        self._guarded = contextlib.nullcontext if spec.plain_atari else printing_to_stderr
        with self._guarded():
            self._batch = EnvBatch(spec, seed, slots, self.buffers, drawable)

    def step(self, actions: np.ndarray) -> None:
        self.buffers.actions[:] = actions
        with self._guarded():
            self._batch.step()
        self._on_step()

    def render(self) -> np.ndarray | None:
        with self._guarded():
            return self._batch.render(0)

    def recordings(self) -> list[Recording]:
        return [self._batch.record(row) for row in range(self.count)]

    def get_state(self) -> dict[str, Any]:
        return pack_recordings(self.recordings(), self.buffers.observations, self.buffers.first)

    def set_state(self, state: dict[str, Any], on_restore: OnRestore = lambda *_: None) -> int:
        recordings, restored = unpack_recordings(state), np.zeros(self.count, bool)
        progress = RestoreProgress(recordings, on_restore)
        for row, recording in enumerate(recordings):
            with self._guarded():
                restored[row] = self._batch.replay(row, recording, self._on_step)
            progress.finished(recording)
        return restore_buffers(self.buffers, state, restored)
