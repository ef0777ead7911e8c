"""Playing the next rollout while the updates run."""

from collections.abc import Callable
from typing import Any

from agent.backend.threads import ThreadPool
from agent.backend.variables import assign
from agent.experience.rollout import Rollout
from agent.interfaces import Metrics, Plan, Sampler
from agent.networks.policy import NetworkPolicy


class Overlap:
    """Plays a rollout during the updates, on a copy of the weights from before those updates.

    Playing and learning then share nothing that changes, so the result does not depend on which
    is faster. Both finish within the iteration, so a checkpoint has nothing more to save.
    """

    def __init__(self, policy: NetworkPolicy, threads: int, has_window: bool) -> None:
        self._network, self._player = policy.network, policy.with_own_weights()
        self._has_window = has_window
        # The sampler's threads are busy for a whole rollout, so the updates need their own.
        self._network.pool, self._pair = (
            ThreadPool(self._network.pool.count),
            ThreadPool(min(2, threads)),
        )
        self.metrics: Metrics = {}  # of the latest updates

    def play(self, sampler: Sampler, plan: Plan, update: Callable[[], Metrics]) -> Rollout | None:
        assign(self._player.network.weights, self._network.weights)
        jobs: list[Callable[[], Any]] = [update, lambda: sampler.collect(self._player, plan)]
        # The first job runs on the main thread. An open window needs that thread, so play first.
        order = -1 if self._has_window else 1
        self.metrics, played = self._pair.map(lambda job: job(), jobs[::order])[::order]
        return played
