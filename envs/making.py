"""Making a game from its specification, and trying it out before a run depends on it."""

import contextlib
import dataclasses
import functools
from traceback import walk_tb

import numpy as np

from agent.errors import BadInput, EnvFailure, user_traceback
from agent.streams import printing_to_stderr
from envs.flicker import Flickering
from envs.info import as_number, look_up
from envs.protocol import Environment, GameSpec, Spaces

_GYMNASIUM_API = (
    "Gymnasium's reset(seed, options) returns (observation, info), its step (observation, reward, "
    "terminated, truncated, info), and each observation fits observation_space."
)


def make_environment(spec: GameSpec, drawable: bool = False) -> Environment:
    game = _steady_game(spec, drawable)
    return Flickering(game, spec.flicker) if spec.flicker else game


def _steady_game(spec: GameSpec, drawable: bool) -> Environment:
    if spec.plain_atari:
        from envs.atari import AtariEnvironment

        return AtariEnvironment(spec, drawable)
    from envs.gymnasium_adapter import GymnasiumEnvironment

    return GymnasiumEnvironment(spec, drawable)


def describe(spec: GameSpec) -> Spaces:
    """Load the game once to learn what an agent sees and may do. Refuses one that cannot run."""
    if len(spec.games) > 1:
        return _describe_several(spec)
    if spec.plain_atari:
        return _describe_atari(spec)
    from envs.registry import check_factory

    try:
        with printing_to_stderr():
            check_factory(spec.game)
            with contextlib.closing(_steady_game(spec, drawable=False)) as game:
                _try_a_step(spec, game)
                return game.spaces
    except BadInput:
        raise
    except EnvFailure as error:
        raise BadInput(str(error)) from None
    except Exception as error:
        raise BadInput(f"{spec.label} {_explain(error)}") from error


def _describe_several(spec: GameSpec) -> Spaces:
    """The agent has the actions of all, and in each game takes only that game's."""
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


@functools.lru_cache(maxsize=1024)  # a user's code is not cached: a notebook may redefine it
def _describe_atari(spec: GameSpec) -> Spaces:
    game = make_environment(spec)
    if unknown := [key for key in spec.info_keys if key not in game.info]:
        raise BadInput(
            f"log_info: an Atari game has {', '.join(game.info)}, not {unknown[0]}. "
            "A --wrapper can add more."
        )
    return game.spaces


def _try_a_step(spec: GameSpec, game: Environment) -> None:
    frame = np.zeros(game.frame_shape, game.spaces.observation_dtype)
    game.wrappers.set_state(game.wrappers.get_state())
    game.reset(0)
    game.observe(frame)
    game.step(0)
    game.observe(frame)
    game.wrappers.get_state()
    for key in spec.info_keys:
        if (value := look_up(game.info, key)) is not None and as_number(value) is None:
            raise BadInput(
                f"log_info: {key} is a {type(value).__name__} in the info of {spec.label}. "
                "Name a single number; a.b reaches into a dictionary."
            )


def _explain(error: Exception) -> str:
    """If only libraries were running, they tripped over something that the environment gave."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    if all(module.partition(".")[0] in ("envs", "gymnasium", "numpy") for module in modules):
        reason = str(error).partition("\n")[0]
        return f"does not follow Gymnasium's interface ({reason}).\n{_GYMNASIUM_API}"
    return f"failed:\n{user_traceback(error)}"
