"""The arrays that carry actions to environments and results back, in one block of memory."""

import math
import mmap
from dataclasses import dataclass

import numpy as np

from envs.protocol import Spaces

_ALIGNMENT = 64


@dataclass(frozen=True)
class Buffers:
    """The actions and results of one step. Each array has one row for each environment.

    An episode runs from a reset to game over or the frame cap. With `terminal_on_life_loss`, the
    learner also treats each lost life as an ending: `terminated` and `first` show that, and
    `episode_ended` does not.
    """

    game_ids: np.ndarray  # which of the run's games the environment plays
    actions: np.ndarray
    observations: np.ndarray  # when an episode ends, the first observation of the next episode
    final_observations: np.ndarray  # an ended episode's last observation, for bootstrapping
    rewards: np.ndarray  # for learning, so after reward clipping and any wrappers
    terminated: np.ndarray  # the step reached a terminal state, so do not bootstrap from it
    truncated: np.ndarray  # cut off by a time limit: bootstrap from `final_observations`
    first: np.ndarray  # the observation is the first after a reset, a termination or a truncation
    episode_ended: np.ndarray
    capped: np.ndarray  # the episode ended at a time limit
    scores: np.ndarray  # the episode's raw score so far, or its final score if it just ended
    lengths: np.ndarray  # the episode's agent steps so far, or its total if it just ended
    info: np.ndarray  # a column for each key named by --log_info; NaN if the step gave no number

    def __getitem__(self, rows: slice) -> "Buffers":
        return Buffers(**{name: array[rows] for name, array in vars(self).items()})


def buffer_bytes(spaces: Spaces, count: int) -> int:
    return sum(_padded_bytes(*entry) for entry in _layout(spaces, count).values())


def map_buffers(spaces: Spaces, count: int, descriptor: int = -1) -> Buffers:
    """Map the arrays onto the open file `descriptor` (`buffer_bytes` long), or onto new memory."""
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
    return math.ceil(math.prod(shape) * dtype.itemsize / _ALIGNMENT) * _ALIGNMENT
