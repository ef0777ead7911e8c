"""An environment that gives observations and rewards in the form that `record` stores them.

Each data set stores the name `DatasetEnv` and its arguments, for Minari's `recover_environment`.
Renaming any of them would break existing data sets.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.preprocess import resize
from envs.protocol import GameSpec
from envs.view import AgentView


class DatasetEnv(gymnasium.Env[np.ndarray, Any]):
    """A game as a data set stores it: rewards are unclipped, and actions are numbered from 0.

    On Atari an observation is one screen, resized to `frame_size` squared (0 keeps its size).
    Elsewhere it is what the agent observes. `game` holds the fields of a `GameSpec`.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        game: dict[str, Any],
        wrapper_state: str,
        frame_size: int,
        color: bool,
        render_mode: str | None = None,
    ) -> None:
        self.game = spec = GameSpec(**game)
        self.view = AgentView(spec, "rgb_array" if spec.atari else render_mode, wrapper_state)
        self.metadata, self.render_mode = self.view.metadata, render_mode
        self._frame_size, self._color = frame_size, color
        self.action_space = spaces.Discrete(self.view.spaces.num_actions)
        self.observation_space = self.view.observation_space
        if spec.atari:
            self.observation_space = spaces.Box(0, 255, self._screen().shape, np.uint8)

    def frame(self, observation: np.ndarray) -> np.ndarray:
        """What the data set stores for the current step, given the agent's `observation`."""
        return self._screen() if self.view.console else observation

    def _screen(self) -> np.ndarray:
        assert self.view.console
        screen = self.view.console.screen(self._color)
        return resize(screen[None], self._frame_size)[0] if self._frame_size else screen

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self.view.reset(seed=seed)
        self._score = 0.0
        return self.frame(observation), info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, _, over, capped, info = self.view.step(action + self.view.spaces.first_action)
        reward, self._score = info["raw_score"] - self._score, info["raw_score"]
        return self.frame(observation), reward, over, capped, info

    def render(self) -> Any:
        return self.view.render() if self.render_mode else None

    def close(self) -> None:
        self.view.close()
