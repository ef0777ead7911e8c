"""Playing the next rollout while the updates run."""

from collections.abc import Callable
from typing import Any

from agent.backend.threads import ThreadPool
from agent.backend.variables import assign
from agent.experience.rollout import Rollout
from agent.interfaces import Metrics, Plan, Sampler
from agent.networks.policy import NetworkPolicy


class Overlap:
    """Plays a rollout while the learner does its gradient updates, on a copy of the old weights.

    Playing and learning then share nothing that changes, so the result does not depend on which
    is faster. Both finish within the iteration, so a checkpoint never has to save work in progress.
    """

    def __init__(self, policy: NetworkPolicy, threads: int) -> None:
        self._network, self._player = policy.network, policy.with_own_weights()
        # Playing occupies the sampler's threads throughout, so give the updates a separate pool.
        self._network.pool, self._pair = (
            ThreadPool(self._network.pool.count),
            ThreadPool(min(2, threads)),
        )
        self.metrics: Metrics = {}  # of the latest updates

    def play(self, sampler: Sampler, plan: Plan, update: Callable[[], Metrics]) -> Rollout | None:
        assign(self._player.network.weights, self._network.weights)
        jobs: list[Callable[[], Any]] = [update, lambda: sampler.collect(self._player, plan)]
        self.metrics, played = self._pair.map(lambda job: job(), jobs)
        return played
