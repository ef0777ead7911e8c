"""What lies beneath a user's wrappers: an environment that counts the raw score, then clips."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.atari import AtariEnvironment
from envs.preprocess import resize
from envs.protocol import GameSpec

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class ScoredEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Any Gymnasium environment, with its own spaces."""

    def __init__(self, env: gymnasium.Env[Any, Any], clip_rewards: bool) -> None:
        super().__init__(env)
        self._clip_rewards = clip_rewards
        self.raw_score, self.lives_lost, self.resets = 0.0, 0, 0

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self.raw_score, self.resets = 0.0, self.resets + 1
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Step:
        observation, raw, terminated, truncated, info = self.env.step(action)
        reward = float(raw)
        self.raw_score += reward
        reward = float(np.sign(reward)) if self._clip_rewards else reward
        return observation, reward, terminated, truncated, info


class AtariEnv(gymnasium.Env[np.ndarray, Any]):
    """A whole Atari game under its protocol. It shows one resized frame, or the scaled RAM."""

    def __init__(self, spec: GameSpec, drawable: bool = False) -> None:
        self.console, self._spec = AtariEnvironment(spec, drawable), spec
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 60 / spec.frame_skip}
        self.render_mode = "rgb_array" if drawable else None
        self.action_space = spaces.Discrete(self.console.spaces.num_actions)
        self.observation_space = (
            spaces.Box(0, 1, self.console.frame_shape, np.float32)
            if spec.ram
            else spaces.Box(
                0, 255, (*[spec.frame_size] * 2, *self.console.frame_shape[2:]), np.uint8
            )
        )
        self.ale = self.console.ale  # where wrappers written for ale-py's environment look for it
        self.lives_lost = self.resets = 0

    @property
    def raw_score(self) -> float:
        return self.console.score

    def get_action_meanings(self) -> list[str]:
        return list(self.console.spaces.action_names)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.resets += 1
        self.console.reset(int(self.np_random.integers(2**31)) if seed is None else seed)
        return self._observe(), self.console.info

    def step(self, action: Any) -> Step:
        if not 0 <= action < self.console.spaces.num_actions:
            raise ValueError(f"the action {action} is not in {self.action_space}")
        reward, life_lost, game_over, capped = self.console.step(int(action))
        self.lives_lost += life_lost
        return self._observe(), float(reward), game_over, capped, self.console.info

    def _observe(self) -> np.ndarray:
        frame = np.empty(self.console.frame_shape, self.observation_space.dtype)
        self.console.observe(frame)
        return frame if self._spec.ram else resize(frame[None], self._spec.frame_size)[0]

    def render(self) -> Any:
        return self.console.render()
