"""Whole games, step by step in this process, by an agent or by a person."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agent.experience.sampler import check_rewards
from agent.interfaces import Policy, Spectator, StepView
from agent.seeds import Stream, derive_seed, generator
from envs.making import describe
from envs.protocol import GameSpec

if TYPE_CHECKING:
    from envs.view import AgentView


class Moment(NamedTuple):
    """A game after its start or after a step."""

    observation: np.ndarray
    first: bool  # of the learner's episode, which may be a life
    score: float
    action: int | None = None  # the one that led here
    over: bool = False
    capped: bool = False


def game_for_a_person(spec: GameSpec) -> GameSpec:
    """A person who lets go of the joystick does nothing, which a few games' own actions lack."""
    names = describe(spec).action_names
    return (
        replace(spec, full_action_space=True) if "FIRE" in names and "NOOP" not in names else spec
    )


def episode_seed(seed: int, episode: int) -> int:
    return derive_seed(seed, Stream.EVALUATION_EPISODES, episode)


def play_through(
    env: "AgentView",
    policy: Policy,
    seed: int,
    episode: int,
    greedy: bool = False,
    random_share: float = 0.0,
    person: Spectator | None = None,
) -> Iterator[Moment]:
    """The game that `evaluate` plays as this episode."""
    observation, info = env.reset(seed=episode_seed(seed, episode))
    random = generator(seed, Stream.EVALUATION_ACTIONS, episode)
    now, memory = Moment(observation, True, 0.0), policy.initial_memory(1)
    act = policy.snapshot().act
    yield now
    while not (now.over or now.capped):
        draws = None if greedy else random.random(1)
        decision = act(observation[None], memory, np.array([now.first]), draws)
        action, log_policy = int(decision.actions[0]), decision.log_policy[0]
        if person:
            picture = env.render()
            view = StepView(picture, observation, memory[0], action, log_policy, 0.0, now.score)
            action = person.show(view) or 0
        if random_share and random.random() < random_share:
            action = int(random.integers(len(log_policy)))
        observation, _, over, capped, info = env.step(action + env.spaces.first_action)
        check_rewards([info["raw_score"]])
        memory = decision.memory
        now = Moment(observation, info["first"], info["raw_score"], action, over, capped)
        yield now
