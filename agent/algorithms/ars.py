"""Augmented random search (Mania et al. 2018), and with a population, DvD on top of it."""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.experience.noise_table import NoiseTable
from agent.experience.trials import Candidates, Trial, TrialSampler
from agent.interfaces import Metrics, State
from agent.networks.population import Population
from agent.ops.diversity import Bandit, log_diversity
from agent.ops.perceptron import Perceptron
from agent.ops.sampling import log_softmax
from agent.ops.schedules import schedule
from agent.ops.statistics import Moments
from agent.optimizers.adam import Adam
from envs.protocol import Spaces
from envs.seeds import Stream, generator

BEHAVIOUR_STATES = 20
_SIGNS = (1, -1)


def ascent(
    returns: np.ndarray, offsets: np.ndarray, table: NoiseTable, size: int, top: int
) -> np.ndarray:
    """sum((r+ - r-) delta) / (b sigma), over the b best pairs of `returns` [directions, 2]."""
    best = np.argsort(-returns.max(axis=1), kind="stable")[:top]
    kept = returns[best]
    if np.ptp(kept) == 0:
        return np.zeros(size)
    return table.weighted_sum(kept[:, 0] - kept[:, 1], offsets[best], size) / (top * kept.std())


def z_scores(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std() if np.ptp(values) else np.zeros(values.shape)


class ARS:
    def __init__(self, config: Config, spaces: Spaces, lanes: Lanes) -> None:
        self.policy, self._config = Population(config, spaces), config
        self._adam, self._bandit = Adam(np), Bandit()
        self._slots = self._adam.initial_slots({"members": self.policy.members})
        self._last_return = -math.inf  # the leader's
        self._arm = 0  # the bandit's last choice: 1 weighs diversity
        self._learning_rate = schedule(config.lrschedule, config.lr)

    def iterate(self, sampler: TrialSampler, progress: float) -> Metrics:
        config, policy, learning_rate = self._config, self.policy, self._learning_rate(progress)
        random = generator(config.seed, Stream.DIRECTIONS, sampler.steps)
        size, pairs = policy.members.shape[1], (config.population, config.directions)
        offsets, seeds = (
            sampler.table.draw_offsets(pairs, size, random),
            random.integers(2**31, size=pairs),
        )
        trials = [  # both of a pair play the same game
            Trial(pair[0], int(offsets[pair]), sign * config.noise_std, int(seeds[pair]))
            # Members take turns, so that the latest games logged are of all of them.
            for pair in sorted(np.ndindex(pairs), key=lambda pair: pair[1])
            for sign in _SIGNS
        ]
        results = sampler.episodes(Candidates(policy.members, policy.whitening), trials)

        def by_member(values: ArrayLike) -> np.ndarray:
            return np.reshape(values, (config.directions, config.population, 2)).swapaxes(0, 1)

        scores = returns = by_member([result.fitness for result in results])
        metrics = {
            "return_mean": returns.mean(),
            "return_max": returns.max(),
            "return_std": returns.std(),
        }

        if config.population > 1:
            chosen = random.permutation(len(results))[:BEHAVIOUR_STATES]
            states = np.stack([results[index].witness for index in chosen])
            current, varied = self._diversities(states, trials, sampler.table)
            weight = config.diversity * self._choose_arm(returns.mean(axis=(1, 2)), random)
            varied = by_member(varied)
            varied = np.exp(varied - varied.max(axis=(1, 2), keepdims=True))  # any scale will do
            both = zip(returns, varied, strict=True)
            scores = np.stack([(1 - weight) * z_scores(r) + weight * z_scores(d) for r, d in both])
            metrics |= {
                "log_diversity": current,
                "diversity_weight": weight,
                "leader": policy.leader,
            }

        top = config.top_directions or config.directions
        each = zip(scores, offsets, strict=True)
        self._step(
            np.stack([ascent(*own, sampler.table, size, top) for own in each]), learning_rate
        )
        if policy.moments:  # frozen until now
            policy.moments = functools.reduce(
                Moments.merge, (r.moments for r in results), policy.moments
            )
        return {name: float(value) for name, value in metrics.items()} | {
            "learning_rate": learning_rate
        }

    def _diversities(
        self, states: np.ndarray, trials: list[Trial], table: NoiseTable
    ) -> tuple[float, np.ndarray]:
        """In logarithms: the population's, and what each trial's policy would make it."""
        members, shapes, whitening = self.policy.members, self.policy.shapes, self.policy.whitening

        def behaviour(vector: np.ndarray) -> np.ndarray:
            return np.exp(log_softmax(Perceptron(vector, shapes, whitening).logits(states)))

        current, varied = np.stack([behaviour(member) for member in members]), []
        for member, offset, scale, _ in trials:
            changed = current.copy()
            changed[member] = behaviour(table.perturbed(members[member], offset, scale))
            varied.append(log_diversity(changed))
        return log_diversity(current), np.array(varied)

    def _choose_arm(self, returns: np.ndarray, random: np.random.Generator) -> int:
        """The last choice succeeded if the best member has improved since."""
        if math.isfinite(self._last_return):
            self._bandit.record(self._arm, returns.max() > self._last_return)
        self.policy.leader, self._last_return = int(returns.argmax()), float(returns.max())
        self._arm = self._bandit.choose(random)
        return self._arm

    def _step(self, ascents: np.ndarray, learning_rate: float) -> None:
        members, ascents = self.policy.members, ascents.astype(np.float32)
        if self._config.optimizer == "plain":
            self.policy.members = members + learning_rate * ascents
            return
        weights, self._slots = self._adam.step(
            {"members": members}, {"members": -ascents}, self._slots, learning_rate
        )
        self.policy.members = weights["members"]

    def schedules(self, progress: float) -> Metrics:
        return {"learning_rate": self._learning_rate(progress)}

    def get_state(self) -> State:
        return {
            "optimizer": dict(self._slots),
            "bandit": self._bandit.get_state(),
            "arm": self._arm,
            "last_return": str(self._last_return),  # JSON has no infinity
        }

    def set_state(self, state: State) -> None:
        self._slots = dict(state["optimizer"])
        self._bandit.set_state(state["bandit"])
        self._arm, self._last_return = state["arm"], float(state["last_return"])


build = ARS
