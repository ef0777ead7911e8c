"""A network's work in shards: parts of a batch that go through it side by side."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from agent.backend.threads import ThreadPool
from agent.interfaces import Rollout, Tensor, Weights

Job = TypeVar("Job")
Result = TypeVar("Result")


class Shards:
    """How a network's batches are cut, and on which threads the parts run."""

    def __init__(self, count: int, groups: int) -> None:
        self.count = count  # of a batch that is large enough
        self.groups = groups  # of a rollout, which may have fewer games than that
        self.pool = ThreadPool()
        self.latest: Rollout | None = None  # played with the weights as they still are

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        return self.pool.map(function, jobs)

    def take_activations(self, observations: Tensor) -> Sequence[Sequence[Sequence[Tensor]]]:
        """Those from acting, by shard, step and layer, if they are of these very observations.

        They can be taken only once, since the step that uses them changes the weights.
        """
        rollout, self.latest = self.latest, None
        if rollout is None or not isinstance(observations, np.ndarray):
            return ()
        same = observations.__array_interface__ == rollout.observations[:-1].__array_interface__
        return rollout.activations if same else ()


def add_up(shards: Sequence[Weights]) -> Weights:
    """In a fixed order, so that rounding is repeatable; `tf.add_n` does not promise one."""
    return {name: sum((shard[name] for shard in shards[1:]), shards[0][name]) for name in shards[0]}
