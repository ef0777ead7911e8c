"""Any discrete-action Gymnasium environment as a `Game`."""

import contextlib
import sys
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.errors import BadInput
from envs.protocol import GameSpec, Outcome
from envs.toy import TOY_TASKS

MAX_ACTIONS = 4096
_SMALLEST_PICTURE = 16  # a smaller uint8 grid is more likely a board than an image


class GymnasiumGame:
    def __init__(self, spec: GameSpec, drawable: bool = False) -> None:
        self._max_steps = spec.max_frames
        self._env = env = _make(spec.game, drawable)
        actions, observations = env.action_space, env.observation_space
        if not isinstance(actions, spaces.Discrete) or actions.n > MAX_ACTIONS:
            raise BadInput(
                f"{spec.game} has the action space {actions}; "
                f"only a discrete one of up to {MAX_ACTIONS} actions can be learned."
            )
        if not observations.is_np_flattenable:
            raise BadInput(f"{spec.game} has observations of no fixed size: {observations}.")
        self._first_action = int(actions.start)
        self._pixels = _is_picture(observations)
        self.action_names = tuple(str(self._first_action + i) for i in range(actions.n))
        self.frame_shape: tuple[int, ...] = (
            tuple(observations.shape or ()) if self._pixels else (spaces.flatdim(observations),)
        )
        if self.frame_shape[2:] == (1,):
            self.frame_shape = self.frame_shape[:2]
        self.score = 0.0

    def reset(self, seed: int) -> None:
        self._observation, _ = self._env.reset(seed=seed)
        self._steps = 0
        self.score = 0.0

    def step(self, action: int) -> Outcome:
        self._observation, reward, over, cut, _ = self._env.step(self._first_action + action)
        self._steps += 1
        self.score += float(reward)
        capped = (cut or self._steps >= self._max_steps) and not over
        return Outcome(float(reward), False, bool(over), bool(capped))

    def observe(self, out: np.ndarray) -> None:
        if self._pixels:
            out[:] = np.reshape(self._observation, out.shape)
        else:
            out[:] = spaces.flatten(self._env.observation_space, self._observation)

    def render(self) -> np.ndarray | None:
        if self._env.render_mode == "rgb_array":
            with contextlib.suppress(gymnasium.error.DependencyNotInstalled):
                return np.asarray(self._env.render(), np.uint8)
        return None

    def close(self) -> None:
        self._env.close()


def _make(env_id: str, drawable: bool) -> gymnasium.Env[Any, Any]:
    if env_id in TOY_TASKS:
        return TOY_TASKS[env_id]()
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(sys.stderr):
            env = gymnasium.make(env_id, disable_env_checker=True)
            if drawable and "rgb_array" in env.metadata.get("render_modes", ()):
                env.close()
                env = gymnasium.make(env_id, disable_env_checker=True, render_mode="rgb_array")
            return env
    except Exception as error:  # somebody else's constructor may raise anything
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise BadInput(f"Gymnasium cannot make {env_id!r}: {reason}") from error


def _is_picture(space: spaces.Space[Any]) -> bool:
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and len(space.shape) >= 2
        and space.shape[2:] in ((), (1,), (3,))
        and min(space.shape[:2]) >= _SMALLEST_PICTURE
    )
