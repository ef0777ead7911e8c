"""A Gymnasium environment with discrete actions, or any game under wrappers, as a `Environment`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

from agent.errors import BadInput, EnvFailure
from envs.layouts import ObservationReader, is_image
from envs.protocol import GameSpec, Spaces, StepResult
from envs.registry import Env, apply_wrapper, make_gymnasium_env
from envs.scored import AtariEnv, ScoredEnv
from envs.wrapper_state import StatefulWrappers

MAX_ACTIONS = 4096


class GymnasiumEnvironment:
    def __init__(self, spec: GameSpec, drawable: bool = False) -> None:
        self._spec = spec
        self._base = (
            AtariEnv(spec, drawable)
            if spec.atari
            else ScoredEnv(make_gymnasium_env(spec.game, drawable), spec.clip_rewards)
        )
        self.console = self._base.console if isinstance(self._base, AtariEnv) else None
        env: Env = self._base
        for wrapper in spec.wrappers:
            env = apply_wrapper(wrapper, env)
        self._env, self.wrappers = env, StatefulWrappers(reversed(list(_layers(env))))
        self.action_names = self._name_actions()
        self._reader = ObservationReader(
            spec.label, env.observation_space, spec.observation_layout, _stacks_frames(env)
        )
        if self._reader.layout == "vector" and not spec.observation_layout:
            self._check_no_image_is_lost()
        self.frame_shape = self._reader.frame_shape
        self.spaces = Spaces.of(spec, self.frame_shape, self.action_names, self._reader.layout)
        self._first_action = self.spaces.first_action
        self.info: dict[str, Any] = {}
        self.reward_sum = 0.0

    def _check_no_image_is_lost(self) -> None:
        """An unbounded table is a vector, unless it was an image before the wrappers."""
        before, after = self._base.observation_space, self._env.observation_space
        if is_image(before) and after.shape == before.shape:
            raise BadInput(
                f"{self._spec.label} gives frames whose values are no longer an image's. Use "
                "--standardize_observations instead, or give --observation_layout vector."
            )

    def _name_actions(self) -> tuple[str, ...]:
        actions = self._env.action_space
        if not isinstance(actions, spaces.Discrete) or actions.n > MAX_ACTIONS:
            raise BadInput(
                f"{self._spec.label} has the action space {actions}; only a discrete one of up to "
                f"{MAX_ACTIONS} actions can be learned. Give a --wrapper that makes it one."
            )
        remapped = any(isinstance(each, gymnasium.ActionWrapper) for each in _layers(self._env))
        if isinstance(self._base, AtariEnv) and actions == self._base.action_space and not remapped:
            return tuple(self._base.get_action_meanings())
        return tuple(str(int(actions.start) + index) for index in range(actions.n))

    @property
    def score(self) -> float:
        return self._base.raw_score

    def reset(self, seed: int) -> None:
        resets = self._base.resets
        if self._spec.wrappers:  # one that drops the seed must still give this seed's game
            self._base.np_random = np.random.default_rng(seed)
        self._observation, self.info = self._env.reset(seed=seed)
        if self._base.resets == resets:
            raise BadInput(
                f"{self._spec.label}: a wrapper's reset did not reset the game, so scores would "
                "run together. For lives as episodes, use --terminal_on_life_loss instead."
            )
        self._steps, self.reward_sum = 0, 0.0

    def step(self, action: int) -> StepResult:
        lives_lost = self._base.lives_lost
        step = self._env.step(self._first_action + action)
        self._observation, reward, over, cut, self.info = step
        self._steps += 1
        self.reward_sum += float(reward)
        capped = (cut or self._steps >= self._spec.max_frames) and not over
        return StepResult(
            float(reward), self._base.lives_lost > lives_lost, bool(over), bool(capped)
        )

    def observe(self, out: np.ndarray) -> None:
        values = self._reader.read(self._observation)
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            raise EnvFailure(
                f"{self._spec.label} gave an observation that holds {values[~finite][0]}: "
                "mend the game, or its wrappers."
            )
        out[:] = values

    def render(self) -> np.ndarray | None:
        if self._env.render_mode == "rgb_array":
            with contextlib.suppress(gymnasium.error.DependencyNotInstalled):
                picture: Any = self._env.render()
                return None if picture is None else self._as_rgb(np.atleast_3d(picture))
        return None

    def _as_rgb(self, picture: np.ndarray) -> np.ndarray:
        numeric = picture.dtype.kind in "biuf"
        if not (numeric and picture.size and picture.shape[2:] in ((1,), (3,), (4,))):
            raise EnvFailure(
                f"{self._spec.label} drew a picture of {picture.dtype} {picture.shape}. "
                "Its render() must give rows and columns of grey, RGB or RGBA pixels."
            )
        picture = picture.repeat(3, axis=2) if picture.shape[2] == 1 else picture[..., :3]
        if picture.dtype.kind in "bf" and picture.max() <= 1:
            picture = np.rint(255 * picture)
        return picture.clip(0, 255).astype(np.uint8, order="C")

    def close(self) -> None:
        self._env.close()


def _layers(env: Env) -> Iterator[Env]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _stacks_frames(env: Env) -> bool:
    """Whether the first axis is that of Gymnasium's own stack, which may be three frames deep."""
    sizes = [(each.stack_size,) for each in _layers(env) if isinstance(each, FrameStackObservation)]
    return (env.observation_space.shape or ())[:1] in sizes
