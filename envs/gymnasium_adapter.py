"""Our `Environment` interface for a Gymnasium environment, or for an Atari game with wrappers.

The user's wrappers go around `ScoredEnv` or `AtariEnv`. Those two classes count the raw score and
clip the rewards before any wrapper runs, so that no wrapper can change a reported score.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

from agent.errors import BadInput, EnvFailure
from envs.atari import AtariEnvironment
from envs.layouts import ObservationReader, is_image
from envs.preprocess import resize
from envs.protocol import GameSpec, Spaces, StepResult
from envs.registry import Env, apply_wrapper, make_gymnasium_env
from envs.wrapper_state import StatefulWrappers

MAX_ACTIONS = 4096

Step = tuple[Any, float, bool, bool, dict[str, Any]]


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
        """Refuse wrappers that rescale an image so that we would mistake it for a vector."""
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
        if self._spec.wrappers:  # in case a wrapper does not pass the seed on
            self._base.np_random = np.random.default_rng(seed)
        self._observation, self.info = self._env.reset(seed=seed)
        if self._base.resets == resets:
            raise BadInput(
                f"{self._spec.label}: a wrapper's reset did not reset the environment, so "
                "scores would add up across episodes. To end an episode at each lost life, use "
                "--terminal_on_life_loss instead."
            )
        self._steps, self.reward_sum = 0, 0.0

    def step(self, action: int) -> StepResult:
        lives_lost = self._base.lives_lost
        step = self._env.step(self._first_action + action)
        self._observation, reward, over, cut, self.info = step
        self._steps += 1
        self.reward_sum += float(reward)
        capped = (cut or self._steps >= self._spec.max_frames) and not over
        life_lost = self._base.lives_lost > lives_lost
        return StepResult(float(reward), life_lost, bool(over), bool(capped))

    def observe(self, out: np.ndarray) -> None:
        values = self._reader.read(self._observation)
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            raise EnvFailure(
                f"{self._spec.label} gave an observation that holds {values[~finite][0]}: "
                "fix the environment or its wrappers."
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
    """Whether the first axis comes from `FrameStackObservation`. 3 frames could pass for RGB."""
    sizes = [(each.stack_size,) for each in _layers(env) if isinstance(each, FrameStackObservation)]
    return (env.observation_space.shape or ())[:1] in sizes


class ScoredEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Counts a Gymnasium environment's raw score, and then clips its rewards if asked to."""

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
    """An Atari game as a `gymnasium.Env`, for wrapping. It observes one resized frame, or RAM."""

    def __init__(self, spec: GameSpec, drawable: bool = False) -> None:
        self.console, self._spec = AtariEnvironment(spec, drawable), spec
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 60 / spec.frame_skip}
        self.render_mode = "rgb_array" if drawable else None
        self.action_space = spaces.Discrete(self.console.spaces.num_actions)
        if spec.ram:
            self.observation_space = spaces.Box(0, 1, self.console.frame_shape, np.float32)
        else:
            shape = spec.frame_size, spec.frame_size, *self.console.frame_shape[2:]
            self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        self.ale = self.console.ale  # wrappers written for ale-py expect `env.unwrapped.ale`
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
