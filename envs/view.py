"""A `gymnasium.Env` that gives a policy exactly the observations that it had in training."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from agent.errors import BadInput
from envs.atari import AtariEnvironment
from envs.making import make_environment
from envs.preprocess import advance_observations, clear_older_frames
from envs.protocol import GameSpec


class AgentView(gymnasium.Env[np.ndarray, Any]):
    """A game as the agent saw it in training. An episode lasts until all lives are lost.

    Rewards come after clipping and wrappers, and `info["raw_score"]` is the true score so far.
    `info["first"]` is true when a recurrent policy must clear its memory: after a reset, and after
    a lost life if training treated lost lives as terminal.
    """

    def __init__(
        self, spec: GameSpec, render_mode: str | None = None, wrapper_state: str = ""
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise BadInput(f"render_mode = {render_mode!r}: expected 'rgb_array' or None.")
        self._wrapper_state = wrapper_state
        self._spec, self._env = spec, make_environment(spec, drawable=render_mode is not None)
        fps = 60 / spec.frame_skip if spec.atari else 30
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": fps}
        self.render_mode = render_mode
        self.spaces = own = self._env.spaces
        low, high = (0, 255) if own.pixels else (-np.inf, np.inf)
        dtype = own.observation_dtype.type
        self.observation_space = spaces.Box(low, high, own.observation_shape, dtype)
        self.action_space = spaces.Discrete(own.num_actions, start=own.first_action)
        self._frames = np.zeros((1, *self._env.frame_shape), dtype)
        self._observations = np.zeros((1, *own.observation_shape), dtype)
        self._playing = False

    @property
    def console(self) -> AtariEnvironment | None:
        return self._env.console

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.wrappers.set_state(self._wrapper_state, frozen=True)
        self._env.reset(int(self.np_random.integers(2**31)) if seed is None else seed)
        self._observations[:], self._playing = 0, True
        return self._observe(first=True)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._playing:
            raise gymnasium.error.ResetNeeded("call reset() to begin an episode")
        if not self.action_space.contains(action):
            raise BadInput(f"the action {action!r} is not in {self.action_space}.")
        reward, life_lost, over, capped = self._env.step(int(action) - self.spaces.first_action)
        self._playing = not (over or capped)
        first = life_lost and self._spec.terminal_on_life_loss and self._playing
        observation, info = self._observe(first)
        return observation, float(reward), over, capped, info

    def _observe(self, first: bool) -> tuple[np.ndarray, dict[str, Any]]:
        self._env.observe(self._frames[0])
        advance_observations(self._observations, self._frames, self.spaces)
        if first:
            clear_older_frames(self._observations[0], self.spaces)
        info = {**(self._env.info or {}), "raw_score": self._env.score, "first": first}
        return self._observations[0].copy(), info

    def render(self) -> Any:
        return self._env.render() if self.render_mode else None

    def close(self) -> None:
        """Close and delete the environment: ale-py warns of a leak if one exists at exit."""
        if env := vars(self).pop("_env", None):
            env.close()
