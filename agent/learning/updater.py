"""One gradient step: from a batch, through a loss, to new weights."""

from typing import NamedTuple, Protocol

import numpy as np

from agent.interfaces import Metrics, State, Stateful, Tensor, Weights
from agent.learning.batch import map_batch
from agent.learning.gradient import Loss, ShardedGradient
from agent.networks.network import Network
from envs.vector import split_evenly


class Optimizer(Stateful, Protocol):
    def step(self, gradients: list[Weights], learning_rate: float, batch: Tensor) -> Metrics:
        """The gradient is the sum of `gradients`, and came from `batch`."""


class Updater:
    """`loss(output, batch, **scalars)` returns named tensors, and "loss" is the one to descend.

    It is traced once, and sees a part of the batch at a time, so each term must be a mean over the
    steps, or a value [T, B] for each step. The latter are kept in `per_step`.
    """

    def __init__(self, network: Network, loss: Loss, optimizer: Optimizer) -> None:
        self._shards, self._optimizer = network.shards, optimizer
        self._gradient = ShardedGradient(network, loss)
        self.per_step: dict[str, np.ndarray] = {}

    def step(
        self,
        batch: NamedTuple,
        learning_rate: float,
        minibatch: np.ndarray | None = None,
        **scalars: Tensor,
    ) -> Metrics:
        """On all of `batch`, or on the sequences numbered in `minibatch`. Returns the terms."""
        batch = map_batch(batch, np.asarray, np.asarray)
        observations: np.ndarray = batch.observations  # type: ignore[attr-defined]
        activations = self._shards.take_activations(observations)
        parts: list[slice] | list[np.ndarray]
        if minibatch is None:
            parts = split_evenly(observations.shape[1], self._shards.count)
        else:
            parts, activations = (
                np.array_split(minibatch, min(self._shards.groups, len(minibatch))),
                (),
            )
        gradients, metrics, self.per_step = self._gradient(batch, parts, scalars, activations)
        return metrics | self._optimizer.step(gradients, learning_rate, batch)

    def term_names(self, batch: NamedTuple) -> list[str]:
        """The loss's own among what `step` would return for a batch like this one."""
        return self._gradient.term_names(batch)

    def get_state(self) -> State:
        return self._optimizer.get_state()

    def set_state(self, state: State) -> None:
        self._optimizer.set_state(state)
