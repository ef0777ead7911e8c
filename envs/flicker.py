"""A game whose frames go blank at random, so that it takes memory (Hausknecht and Stone 2015)."""

from typing import Any

import numpy as np

from agent.seeds import Stream, generator
from envs.protocol import Environment, StepResult


class Flickering:
    """Which frames are blank depends on the game's seed and the step, so it can be replayed."""

    def __init__(self, game: Environment, chance: float) -> None:
        self._game, self._chance = game, chance
        self.spaces, self.frame_shape = game.spaces, game.frame_shape
        self.action_names, self.wrappers = game.action_names, game.wrappers
        self.render, self.close, self.console = game.render, game.close, game.console

    @property
    def score(self) -> float:
        return self._game.score

    @property
    def reward_sum(self) -> float:
        return self._game.reward_sum

    @property
    def info(self) -> dict[str, Any]:
        return self._game.info

    def reset(self, seed: int) -> None:
        self._game.reset(seed)
        self._random = generator(seed, Stream.FLICKER)
        self._blank = self._random.random() < self._chance

    def step(self, action: int) -> StepResult:
        self._blank = self._random.random() < self._chance
        return self._game.step(action)

    def observe(self, out: np.ndarray) -> None:
        if self._blank:
            out[:] = 0
        else:
            self._game.observe(out)
