"""Starting a new run from a saved agent: the settings that it brings, and the weights that fit."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from agent.config.learners import graph_of
from agent.config.protocols import PROTOCOLS
from agent.config.settings import Config
from agent.interfaces import State
from agent.ops.statistics import Moments
from agent.storage.checkpoint import Checkpoint
from envs.errors import BadInput
from envs.games import describe
from envs.names import resolve
from envs.plugins import is_named
from envs.protocol import Spaces

_RULES = (*PROTOCOLS["baselines"], "flicker", "mode", "difficulty", "clip_rewards")


def starting_from(
    donor: Checkpoint, config: Config, note: Callable[[str], None]
) -> tuple[Config, Spaces]:
    """What was not given is as the agent had it: its network, and on its own game, its rules."""
    theirs, declared = donor.config, config.declared()
    if config.model != theirs.model:
        raise BadInput(
            f"the agent in {donor.path} was trained by {theirs.alg}, "
            f"whose weights {config.alg} cannot use."
        )
    saved, given = theirs.saved_settings(donor.spaces.pixels), set(config.given)
    given |= PROTOCOLS[config.protocol].keys() if config.protocol else set()
    shapes = [name for name in declared if declared[name].shapes and config.offers(name)]
    wanted: dict[str, Any] = {name: getattr(theirs, name, None) for name in shapes}
    if config.env == theirs.env:
        wanted |= {name: saved[name] for name in _RULES if name in saved}
        wanted |= config.for_fine_tuning(annealed=theirs.lrschedule != "constant")
    own = {
        name: value
        for name, value in wanted.items()
        if name not in given and hasattr(theirs, name) and is_named(str(value))
    }
    adapted = dataclasses.replace(config, **own)
    spaces = describe(adapted.game_spec())
    used = [name for name in wanted if adapted.uses(name, spaces.pixels)]
    if needed := [
        n for n in shapes if n in used and n in saved and getattr(adapted, n) != saved[n]
    ]:
        raise BadInput(f"the agent in {donor.path} needs {_flags(theirs, needed)}.")
    if spaces.pixels != donor.spaces.pixels:
        raise BadInput(
            f"the agent in {donor.path} sees observations of shape {donor.spaces.observation_shape}"
            f", and {config.game_title} gives {spaces.observation_shape}."
        )
    if changed := [name for name in used if getattr(adapted, name) != getattr(config, name)]:
        note(f"to go on from the loaded agent, the run has {_flags(adapted, changed)}.")
    return adapted, spaces


def transfer(
    donor: Checkpoint, config: Config, spaces: Spaces, fresh: State, note: Callable[[str], None]
) -> State:
    """The `fresh` state of a policy, with all of the donor's that fits."""
    weights = fitting_weights(donor, config, spaces, fresh["weights"])
    state = fresh | {"weights": fresh["weights"] | weights}
    state.pop("members", None)  # each then starts as the leader
    same_game = (config.env, spaces) == (donor.config.env, donor.spaces)
    if same_game:
        state = fresh | donor.policy | {"weights": state["weights"]}
    elif config.env == donor.config.env and spaces.frame_shape == donor.spaces.frame_shape:
        state |= {key: donor.policy[key] for key in ("statistics",) if key in donor.policy}
    networks = donor.policy.get("networks", {})
    state["networks"] = {
        name: own | _same_shapes(networks.get(name, {}), own)
        for name, own in fresh.get("networks", {}).items()
    }
    afresh = [
        *dict.fromkeys(n.rpartition("/")[0] or n for n in fresh["weights"] if n not in weights)
    ]
    afresh += [name for name in state["networks"] if name not in networks]
    afresh += [f"the action {n}" for n in spaces.action_names if n not in donor.spaces.action_names]
    if "statistics" in fresh and state["statistics"] is fresh["statistics"]:
        afresh.append("the observation statistics")
    if afresh or not same_game:
        note(
            f"loaded the agent of {donor.config.game_title}, with its actions matched by name. "
            f"Starting afresh: {', '.join(afresh) or 'nothing'}."
        )
    return state


def fitting_weights(donor: Checkpoint, config: Config, spaces: Spaces, fresh: State) -> State:
    """Those of the donor's that a network on `spaces` can use. A new action's are from `fresh`."""
    theirs, names = donor.policy["weights"], donor.spaces.action_names
    if spaces.action_names == names:
        return _same_shapes(theirs, fresh)
    with_one_more = dataclasses.replace(spaces, action_names=(*spaces.action_names, ""))
    wider = graph_of(config, with_one_more).shapes
    by_action = [name for name in fresh if wider[name] != fresh[name].shape]
    weights = _same_shapes(theirs, {n: w for n, w in fresh.items() if n not in by_action})
    for name in by_action:
        *rows, columns = fresh[name].shape
        if columns == spaces.num_actions and np.shape(theirs.get(name)) == (*rows, len(names)):
            weights[name] = fresh[name].copy()
            for column, action in enumerate(spaces.action_names):
                if action in names:
                    weights[name][..., column] = theirs[name][..., names.index(action)]
    return weights


def on_another_game(agent: Checkpoint, config: Config, spaces: Spaces) -> Checkpoint:
    """The agent as it is, to play a game whose actions it has."""
    if lacking := [name for name in spaces.action_names if name not in agent.spaces.action_names]:
        raise BadInput(
            f"this agent plays {agent.config.game_title}, and lacks {config.game_title}'s "
            f"{', '.join(lacking)}. `train --load_path` can teach it."
        )
    blank = {name: np.zeros(shape, "f4") for name, shape in graph_of(config, spaces).shapes.items()}
    if len(weights := fitting_weights(agent, config, spaces, blank)) < len(blank):
        raise BadInput(f"{config.alg}'s network fits only the actions that it was trained with.")
    policy = {key: part for key, part in agent.policy.items() if key != "members"}
    if agent.spaces.own_actions and (saved := policy.get("statistics")):
        pairs = zip(saved["mean"], saved["variance"], strict=True)
        moments = [Moments(saved["count"], *pair) for pair in pairs]
        own = dict(zip(agent.config.env.split("+"), moments, strict=True)).get(config.env)
        policy["statistics"] = vars(own or functools.reduce(Moments.merge, moments))
    return dataclasses.replace(
        agent, config=config, spaces=spaces, policy=policy | {"weights": weights}
    )


def for_own_game(agent: Checkpoint, rom: str) -> Checkpoint:
    """If that is one of its several games, an agent of that game alone. Else the agent."""
    if not agent.spaces.own_actions or rom not in (roms := agent.config.env.split("+")):
        return agent
    names = agent.spaces.own_actions[roms.index(rom)]
    spaces = dataclasses.replace(agent.spaces, action_names=names, own_actions=())
    return on_another_game(agent, dataclasses.replace(agent.config, env=rom), spaces)


def of_one_game(agent: Checkpoint, env: str | None) -> Checkpoint:
    """For a use that needs one. `env` is the user's choice among an agent's several."""
    rom = resolve(env).game if env else agent.config.env
    agent = for_own_game(agent, rom)
    if rom != agent.config.env:
        raise BadInput(f"this agent plays {agent.config.game_title}, not {env}.")
    check_one_game(agent.config)
    return agent


def check_one_game(config: Config) -> None:
    if len(config.game_spec().games) > 1:
        raise BadInput(f"this takes one game at a time: choose env from {config.game_title}.")


def _same_shapes(theirs: State, ours: State) -> State:
    return {n: w for n, w in theirs.items() if n in ours and w.shape == ours[n].shape}


def _flags(config: Config, names: list[str]) -> str:
    values = {name: getattr(config, name) for name in names}
    return " ".join(
        f"no --{name}" if value is None else f"--{name} {_text(value)}"
        for name, value in values.items()
    )


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
