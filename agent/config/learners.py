"""The name table. Each learner has agent/algorithms/NAME.py and agent/presets/NAME.toml."""

from typing import NamedTuple

from agent.config.schema import Setting


class Learner(NamedTuple):
    model: str  # what acts: "actor_critic", "q_network", "feudal" or "perceptron"
    traits: tuple[str, ...] = ()  # the groups of settings that it reads; see `only` in settings.py
    recurrent: bool = False  # whether its --network may have an LSTM

    @property
    def unrolls(self) -> bool:
        """It learns by gradients from rollouts, not from the returns of whole games."""
        return self.model != "perceptron"


_POLICY_GRADIENT = ("advantages", "first_order")

LEARNERS = {
    "a2c": Learner("actor_critic", (*_POLICY_GRADIENT, "batches", "rmsprop"), recurrent=True),
    "acktr": Learner("actor_critic", ("advantages", "batches")),
    "ppo": Learner("actor_critic", (*_POLICY_GRADIENT, "batches"), recurrent=True),
    "dqn": Learner("q_network", ("first_order",)),
    "feudal": Learner("feudal", (*_POLICY_GRADIENT, "rmsprop")),
    "meta": Learner("actor_critic", (*_POLICY_GRADIENT, "rmsprop")),
    "ars": Learner("perceptron"),
}
ALGORITHMS = tuple(LEARNERS)
ALGORITHM_ALIASES = {"ppo2": "ppo", "deepq": "dqn"}
GAME_TRAITS = {"atari": "Atari games", "pixels": "games with frames"}


def traits_of(alg: str) -> set[str]:
    learner = LEARNERS[alg]
    return {alg, *learner.traits, *["rollouts"] * learner.unrolls}


def learners_using(declared: Setting) -> list[str]:
    needed = set(declared.only) - set(GAME_TRAITS)
    return [alg for alg in ALGORITHMS if needed <= traits_of(alg)]


def audience(declared: Setting) -> str:
    """Whom a setting is for, in words."""
    users = learners_using(declared)
    learners = [] if len(users) == len(ALGORITHMS) else [", ".join(users or declared.only)]
    return " on ".join(learners + [GAME_TRAITS[n] for n in declared.only if n in GAME_TRAITS])
