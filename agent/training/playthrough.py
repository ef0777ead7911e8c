"""Whole games, step by step in this process, by an agent or by a person."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from agent.interfaces import Policy, Spectator, StepView
from envs.seeds import Stream, derive_seed, generator

if TYPE_CHECKING:
    import gymnasium


class Moment(NamedTuple):
    """A game after its start or after a step."""

    picture: np.ndarray | None  # RGB
    observation: np.ndarray
    first: bool  # of the learner's episode, which may be a life
    score: float
    action: int | None = None  # the one that led here
    over: bool = False
    capped: bool = False


def play_through(
    env: "gymnasium.Env[np.ndarray, Any]",
    policy: Policy,
    seed: int,
    episode: int,
    greedy: bool = False,
    random_share: float = 0.0,
    person: Spectator | None = None,
) -> Iterator[Moment]:
    """The game that `evaluate` plays as this episode. `env` is a `gymnasium_view`."""
    observation, info = env.reset(seed=derive_seed(seed, Stream.EVALUATION_GAMES, episode))
    random = generator(seed, Stream.EVALUATION_ACTIONS, episode)
    picture: Any = env.render()
    now, memory = Moment(picture, observation, True, 0.0), policy.initial_memory(1)
    yield now
    while not (now.over or now.capped):
        draws = None if greedy else random.random(1)
        decision = policy.act(observation[None], memory, np.array([now.first]), draws)
        action, log_policy = int(decision.actions[0]), decision.log_policy[0]
        if person:
            view = StepView(now.picture, observation, memory[0], action, log_policy, 0.0, now.score)
            action = person.show(view) or 0
        if random_share and random.random() < random_share:
            action = int(random.integers(len(log_policy)))
        observation, _, over, capped, info = env.step(action + env.action_space.start)  # type: ignore[attr-defined]
        picture, memory = env.render(), decision.memory
        now = Moment(picture, observation, info["first"], info["raw_score"], action, over, capped)
        yield now
