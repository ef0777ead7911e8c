"""Playing one episode in this process and yielding each step, for `record` and `play`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agent.display.viewer import Quit
from agent.experience.sampler import check_rewards
from agent.interfaces import Policy, Spectator, StepView
from agent.playing.evaluation import episode_seed
from agent.playing.loading import Player
from agent.seeds import Stream, generator
from envs.making import describe
from envs.view import AgentView


class Moment(NamedTuple):
    """The state of an episode after the reset or after a step."""

    observation: np.ndarray
    first: bool  # whether a recurrent policy forgets here: at the start, or after a lost life
    score: float
    action: int | None = None  # the action that led here
    terminated: bool = False
    ended: bool = False  # terminated, or truncated by the frame cap


def with_noop_action(person: Player) -> Player:
    """Use the full action set if the game lacks NOOP (do nothing), needed when no key is held."""
    if "NOOP" in person.spaces.action_names or "FIRE" not in person.spaces.action_names:
        return person
    config = replace(person.config, full_action_space=True)
    return Player(config, describe(config.game_spec()))


def play_step_by_step(
    env: AgentView,
    policy: Policy,
    seed: int,
    episode: int,
    greedy: bool = False,
    random_share: float = 0.0,
    person: Spectator | None = None,
) -> Iterator[Moment]:
    """Play one episode, seeded as `evaluate` seeds episode number `episode`, and yield each step.

    With `person`, a human chooses the actions, and can quit before the episode ends.
    """
    observation, info = env.reset(seed=episode_seed(seed, episode))
    random = generator(seed, Stream.EVALUATION_ACTIONS, episode)
    memory, act = policy.initial_memory(1), policy.snapshot().act
    yield (now := Moment(observation, True, 0.0))
    while not now.ended:
        draws = None if greedy else random.random(1)
        decision = act(observation[None], memory, np.array([now.first]), draws)
        action, log_policy = int(decision.actions[0]), decision.log_policy[0]
        if person:
            picture = env.render()
            view = StepView(picture, observation, memory[0], action, log_policy, 0.0, now.score)
            try:
                action = person.show(view) or 0
            except Quit:
                return
        if random_share and random.random() < random_share:
            action = int(random.integers(len(log_policy)))
        observation, _, over, capped, info = env.step(action + env.spaces.first_action)
        check_rewards([score := info["raw_score"]])
        memory = decision.memory
        yield (now := Moment(observation, info["first"], score, action, over, over or capped))
