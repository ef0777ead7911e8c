"""The arrays through which a batch of games and its player talk, in one block of memory."""

import math
import mmap
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from envs.protocol import Spaces

_ALIGNMENT = 64


@dataclass(frozen=True)
class Buffers:
    """One row a game. An *episode* is what the learner sees; it may be one life of a whole game."""

    game_ids: np.ndarray  # which of the run's games the row plays
    actions: np.ndarray
    observations: np.ndarray  # after an episode's end, already the next episode's first
    final_observations: np.ndarray  # the episode's last; valid where `truncated`
    rewards: np.ndarray  # for learning, so clipped and shaped as the run says
    terminated: np.ndarray  # the episode has no future
    truncated: np.ndarray  # the episode was cut off and its future still counts
    first: np.ndarray  # `observations` begins an episode
    episode_ended: np.ndarray
    capped: np.ndarray  # the game ended at a time limit
    scores: np.ndarray  # the raw whole-game score so far; the final one where `episode_ended`
    lengths: np.ndarray  # likewise, in agent steps
    info: np.ndarray  # a column for each logged key; NaN where the step gave no number

    def __getitem__(self, games: slice) -> "Buffers":
        return Buffers(**{name: array[games] for name, array in vars(self).items()})


class Group(Protocol):
    """Games that step together. Only one thread at a time may use a group."""

    envs: slice
    buffers: Buffers

    def step(self, actions: np.ndarray) -> None:
        """Afterwards `buffers` holds the results, until the next step."""

    def render(self) -> np.ndarray | None:
        """An RGB picture of the group's first game."""


def buffer_bytes(spaces: Spaces, count: int) -> int:
    return sum(_padded_bytes(*entry) for entry in _layout(spaces, count).values())


def map_buffers(spaces: Spaces, count: int, descriptor: int = -1) -> Buffers:
    """Lay the arrays over an open file of `buffer_bytes`, or over private memory."""
    memory = mmap.mmap(descriptor, buffer_bytes(spaces, count))
    arrays, offset = {}, 0
    for name, (shape, dtype) in _layout(spaces, count).items():
        arrays[name] = np.frombuffer(memory, dtype, math.prod(shape), offset).reshape(shape)
        offset += _padded_bytes(shape, dtype)
    return Buffers(**arrays)


def _layout(spaces: Spaces, count: int) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    observations = ((count, *spaces.observation_shape), spaces.observation_dtype)
    flags = ("terminated", "truncated", "first", "episode_ended", "capped")
    columns = {"game_ids": "i4", "actions": "i4", "rewards": "f4", "scores": "f8", "lengths": "i8"}
    columns |= dict.fromkeys(flags, "?")
    info = ((count, len(spaces.info_keys)), np.dtype("f8"))
    return {"info": info, "observations": observations, "final_observations": observations} | {
        name: ((count,), np.dtype(code)) for name, code in columns.items()
    }


def _padded_bytes(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return -(-math.prod(shape) * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
