"""Games as a Minari data set, written a few steps at a time."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import DATASET_ID_RE
from minari.storage import get_dataset_path

from agent.training.playthrough import Moment
from envs.errors import BadInput

_STEPS_AT_ONCE = 128


def check_new(name: str) -> None:
    match = DATASET_ID_RE.fullmatch(name)
    if not match or not match["version"] or len(name) > 200:
        raise BadInput(f"{name[:60]!r} is no Minari id: write one such as pong/agent-v0.")
    if (path := get_dataset_path(name)).exists():
        raise BadInput(f"the data set {name} is already in {path}: give another --dataset.")


class DatasetWriter:
    """`frame_of` gives what is stored of each moment."""

    def __init__(
        self, name: str, actions: int, frame_of: Callable[[Moment], np.ndarray], facts: Any
    ) -> None:
        self._name, self._actions, self._frame_of, self._facts = name, actions, frame_of, facts
        self._storage: Any = None
        self.path, self.scores, self.steps = get_dataset_path(name), list[float](), 0

    def add_episode(self, moments: Iterator[Moment]) -> None:
        """One that ends before its game does counts as truncated."""
        if not (start := next(moments, None)) or not (following := next(moments, None)):
            return
        stored, score, steps = [start], 0.0, 0
        while following:
            chunk = [following, *itertools.islice(moments, _STEPS_AT_ONCE - 1)]
            following, stored = next(moments, None), stored + chunk
            frames = np.stack([self._frame_of(each) for each in stored])
            ends = np.arange(len(chunk)) == (-1 if following else len(chunk) - 1)
            self._write(
                EpisodeBuffer(
                    id=len(self.scores),
                    observations=frames,
                    actions=[each.action for each in chunk],
                    rewards=np.diff([score, *(each.score for each in chunk)]).tolist(),
                    terminations=(ends & chunk[-1].over).tolist(),
                    truncations=(ends & (not chunk[-1].over)).tolist(),
                    infos={"first": [each.first for each in stored]},
                ),
                frames[0],
            )
            stored, score, steps = [], chunk[-1].score, steps + len(chunk)
            self._storage.update_episode_metadata([{"total_steps": steps}], [len(self.scores)])
        self.scores.append(score)
        self.steps += steps

    def _write(self, part: EpisodeBuffer, frame: np.ndarray) -> None:
        if not self._storage:
            low, high = (0, 255) if frame.dtype == np.uint8 else (-np.inf, np.inf)
            with warnings.catch_warnings(action="ignore"):  # that it names no author
                self._storage = minari.create_dataset_from_buffers(
                    self._name,
                    [],
                    action_space=gymnasium.spaces.Discrete(self._actions),
                    observation_space=gymnasium.spaces.Box(
                        low, high, frame.shape, frame.dtype.type
                    ),
                    jpeg_encoding=False,
                ).storage
            self._storage.update_metadata(self._facts)
        self._storage.update_episodes([part])
