"""Fitting a saved agent to other games or other actions. Actions and games are matched by name."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from agent.config.learners import learner_of
from agent.config.settings import Config
from agent.errors import BadInput
from agent.interfaces import State
from agent.ops.statistics import Moments
from agent.storage.checkpoint import Checkpoint
from envs.names import resolve, title_of
from envs.protocol import Spaces


def transfer(
    donor: Checkpoint, config: Config, spaces: Spaces, fresh: State, note: Callable[[str], None]
) -> State:
    """A new policy's `fresh` state, with whatever fits copied in from the saved agent `donor`."""
    weights = _fitting_weights(donor, config, spaces, fresh["weights"])
    state = fresh | donor.policy | {"weights": fresh["weights"] | weights}
    if spaces.action_names != donor.spaces.action_names:
        # Drop the population of an ARS (random search) agent: it restarts from the main weights.
        state.pop("members", None)
    networks = donor.policy.get("networks", {})
    state["networks"] = {
        name: own | _same_shapes(networks.get(name, {}), own)
        for name, own in fresh.get("networks", {}).items()
    }
    afresh = [name.rpartition("/")[0] or name for name in fresh["weights"] if name not in weights]
    afresh += [name for name in state["networks"] if name not in networks]
    afresh += [f"the action {n}" for n in spaces.action_names if n not in donor.spaces.action_names]

    games = config.games
    if "statistics" in fresh:
        known = _statistics_by_game(donor) if spaces.frame_shape == donor.spaces.frame_shape else {}
        state["statistics"] = _statistics_for(games, known, Moments.empty(spaces.frame_shape))
        afresh += _lacking("the observation statistics", games, known)
    if "reward_scale" in fresh:
        same_transform = config.reward_transform == donor.config.reward_transform
        scales = (
            _reward_scales(donor) if same_transform and config.gamma == donor.config.gamma else {}
        )
        state["reward_scale"] = {
            name: np.array([scales.get(game, {}).get(name, 0.0) for game in games])
            for name in fresh["reward_scale"]
        }
        if config.reward_transform != "sign":  # clipped rewards need no scale
            afresh += _lacking("the rewards' scale", games, scales)
    if afresh or games != donor.config.games:
        note(
            f"loaded the agent of {donor.config.game_title}, with its actions matched by name. "
            f"Starting afresh: {', '.join(dict.fromkeys(afresh)) or 'nothing'}."
        )
    return state


def wrapper_states_for(games: list[str], agent: Checkpoint) -> tuple[str, ...]:
    """The agent's saved Gymnasium wrapper state for each of `games`; "" for a game new to it."""
    known = dict(zip(agent.config.games, agent.wrapper_states, strict=False))
    return tuple(known.get(game, "") for game in games)


def _statistics_by_game(agent: Checkpoint) -> dict[str, Moments]:
    saved, games = agent.policy["statistics"], agent.config.games
    if len(games) == 1:
        return {games[0]: Moments(**saved)}
    counts = np.broadcast_to(np.ravel(saved["count"]), len(games)).tolist()
    moments = map(Moments, counts, saved["mean"], saved["variance"])
    return dict(zip(games, moments, strict=True))


def _statistics_for(games: list[str], known: dict[str, Moments], unknown: Moments) -> State:
    each = [known.get(game, unknown) for game in games]
    if len(games) == 1:
        return dict(vars(each[0]))
    counts = np.reshape([own.count for own in each], (-1, *[1] * unknown.mean.ndim))
    mean, variance = (np.stack([vars(own)[key] for own in each]) for key in ("mean", "variance"))
    return {"count": counts, "mean": mean, "variance": variance}


def _reward_scales(agent: Checkpoint) -> dict[str, State]:
    saved = agent.policy.get("reward_scale", {})
    games = agent.config.games if saved else []
    return {game: {name: saved[name][row] for name in saved} for row, game in enumerate(games)}


def _lacking(what: str, games: list[str], known: State) -> list[str]:
    return [
        what if len(games) == 1 else f"{what} of {title_of(game)}"
        for game in games
        if game not in known
    ]


def _fitting_weights(donor: Checkpoint, config: Config, spaces: Spaces, fresh: State) -> State:
    """The weights of the saved agent `donor` that fit `spaces`.

    The columns for actions that `donor` lacks come from `fresh`, the new network's weights.
    """
    theirs, names = donor.policy["weights"], donor.spaces.action_names
    if spaces.action_names == names:
        return _same_shapes(theirs, fresh)
    # Find the weights that have a column per action: their shape changes if an action is added.
    with_one_more = dataclasses.replace(spaces, action_names=(*spaces.action_names, ""))
    wider = learner_of(config).build_graph(config, with_one_more).shapes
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
    """Adapt an agent to another game, without training. The agent must have all of its actions."""
    if lacking := [name for name in spaces.action_names if name not in agent.spaces.action_names]:
        raise BadInput(
            f"this agent plays {agent.config.game_title}, and lacks {config.game_title}'s "
            f"{', '.join(lacking)}. `train --load_path` can teach it."
        )
    shapes = learner_of(config).build_graph(config, spaces).shapes
    blank = {name: np.zeros(shape, "f4") for name, shape in shapes.items()}
    if len(weights := _fitting_weights(agent, config, spaces, blank)) < len(blank):
        raise BadInput(f"{config.alg}'s network fits only the actions that it was trained with.")
    policy = {key: part for key, part in agent.policy.items() if key != "members"}
    states = agent.wrapper_states[:1]
    if agent.spaces.own_actions:
        states = wrapper_states_for(config.games, agent)
        policy.pop("reward_scale", None)
        if own_scale := _reward_scales(agent).get(config.env):
            policy["reward_scale"] = {name: np.array([each]) for name, each in own_scale.items()}
        if "statistics" in policy:
            known = _statistics_by_game(agent)
            pooled = functools.reduce(Moments.merge, known.values())
            policy["statistics"] = _statistics_for(config.games, known, pooled)
    policy["weights"] = weights
    return dataclasses.replace(
        agent, config=config, spaces=spaces, policy=policy, wrapper_states=states
    )


def for_own_game(agent: Checkpoint, rom: str) -> Checkpoint:
    """Narrow an agent of several games to the game `rom`. Any other agent is returned as it is."""
    if not agent.spaces.own_actions or rom not in (roms := agent.config.games):
        return agent
    names = agent.spaces.own_actions[roms.index(rom)]
    spaces = dataclasses.replace(agent.spaces, action_names=names, own_actions=())
    return on_another_game(agent, dataclasses.replace(agent.config, env=rom), spaces)


def of_one_game(agent: Checkpoint, env: str | None) -> Checkpoint:
    """The agent for exactly one game. If the agent plays several, `env` must choose among them."""
    rom = resolve(env).game if env else agent.config.env
    agent = for_own_game(agent, rom)
    if rom != agent.config.env:
        raise BadInput(f"this agent plays {agent.config.game_title}, not {env}.")
    check_one_game(agent.config)
    return agent


def check_one_game(config: Config) -> None:
    if len(config.game_spec().games) > 1:
        raise BadInput(f"this takes one game at a time: choose env from {config.game_title}.")


def check_spaces(checkpoint: Checkpoint, spaces: Spaces) -> None:
    theirs, ours = (
        f"{each.num_actions} actions and observations of shape {each.observation_shape}"
        for each in (checkpoint.spaces, spaces)
    )
    if theirs != ours:
        raise BadInput(f"the agent in {checkpoint.path} has {theirs}, but the game has {ours}.")


def _same_shapes(theirs: State, ours: State) -> State:
    return {n: w for n, w in theirs.items() if n in ours and w.shape == ours[n].shape}
