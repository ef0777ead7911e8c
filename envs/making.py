"""Making an environment from a `GameSpec`, and checking that it works before a run starts."""

import contextlib
import dataclasses
import functools
from traceback import walk_tb
from typing import Any

import numpy as np

from agent.errors import BadInput, EnvFailure, user_traceback
from agent.seeds import Stream, generator
from agent.streams import printing_to_stderr
from envs.info import as_number, look_up
from envs.protocol import Environment, GameSpec, Spaces, StepResult

_GYMNASIUM_API = (
    "Gymnasium's reset(seed, options) returns (observation, info), its step (observation, reward, "
    "terminated, truncated, info), and each observation fits observation_space."
)


def make_environment(spec: GameSpec, drawable: bool = False) -> Environment:
    from envs.atari import AtariEnvironment

    env: Environment
    if spec.plain_atari:
        env = AtariEnvironment(spec, drawable)
    else:
        from envs.gymnasium_adapter import GymnasiumEnvironment

        env = GymnasiumEnvironment(spec, drawable)
    return _Flickering(env, spec.flicker) if spec.flicker else env


class _Flickering:
    """Blanks frames at random, so that the agent needs memory (Hausknecht and Stone 2015).

    Which frames are blank depends only on the seed and the step, so an episode can be replayed.
    """

    def __init__(self, env: Environment, chance: float) -> None:
        self._env, self._chance = env, chance

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, seed: int) -> None:
        self._env.reset(seed)
        self._random = generator(seed, Stream.FLICKER)
        self._blank = self._random.random() < self._chance

    def step(self, action: int) -> StepResult:
        self._blank = self._random.random() < self._chance
        return self._env.step(action)

    def observe(self, out: np.ndarray) -> None:
        if self._blank:
            out[:] = 0
        else:
            self._env.observe(out)


def describe(spec: GameSpec) -> Spaces:
    """Make an environment to find its observations and actions. Raises `BadInput` if it fails."""
    if len(spec.games) > 1:
        return _describe_several(spec)
    if spec.plain_atari:
        return _describe_atari(spec)
    from envs.registry import check_factory

    without_flicker = dataclasses.replace(spec, flicker=0.0)  # a blank frame could hide a fault
    try:
        with printing_to_stderr():
            check_factory(spec.game)
            with contextlib.closing(make_environment(without_flicker)) as env:
                _try_a_step(spec, env)
                return env.spaces
    except BadInput:
        raise
    except EnvFailure as error:
        raise BadInput(str(error)) from None
    except Exception as error:
        raise BadInput(f"{spec.label} {_explain(error)}") from error


def _describe_several(spec: GameSpec) -> Spaces:
    """The `Spaces` of an agent that plays several games. It has every action that any game has."""
    if spec.mode is not None or spec.difficulty is not None:
        raise BadInput("each game numbers its own modes and difficulties: give one game for those.")
    each = [describe(game) for game in spec.games]
    for game, spaces in zip(spec.games, each, strict=True):
        if spaces.observation_shape != each[0].observation_shape:
            raise BadInput(
                f"{spec.games[0].label} and {game.label} cannot share a network: one shows "
                f"{each[0].observation_shape} and the other {spaces.observation_shape}."
            )
    own = tuple(spaces.action_names for spaces in each)
    names = tuple(dict.fromkeys(name for actions in own for name in actions))
    return dataclasses.replace(each[0], action_names=names, own_actions=own)


# Only Atari games without wrappers are cached, since a notebook may redefine a user's code.
@functools.lru_cache(maxsize=1024)
def _describe_atari(spec: GameSpec) -> Spaces:
    env = make_environment(spec)
    if unknown := [key for key in spec.info_keys if key not in env.info]:
        raise BadInput(
            f"log_info: an Atari game has {', '.join(env.info)}, not {unknown[0]}. "
            "A --wrapper can add more."
        )
    return env.spaces


def _try_a_step(spec: GameSpec, env: Environment) -> None:
    frame = np.zeros(env.frame_shape, env.spaces.observation_dtype)
    env.wrappers.set_state(env.wrappers.get_state())
    env.reset(0)
    env.observe(frame)
    env.step(0)
    env.observe(frame)
    env.wrappers.get_state()
    for key in spec.info_keys:
        if (value := look_up(env.info, key)) is not None and as_number(value) is None:
            raise BadInput(
                f"log_info: {key} is a {type(value).__name__} in the info of {spec.label}. "
                "Name a single number; a.b reaches into a dictionary."
            )


def _explain(error: Exception) -> str:
    """Say why an environment failed: its own code raised an error, or it broke Gymnasium's API."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    if all(module.partition(".")[0] in ("envs", "gymnasium", "numpy") for module in modules):
        reason = str(error).partition("\n")[0]
        return f"does not follow Gymnasium's interface ({reason}).\n{_GYMNASIUM_API}"
    return f"failed:\n{user_traceback(error)}"
