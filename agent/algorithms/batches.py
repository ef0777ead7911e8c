"""What a loss is taken over: a rollout as it was played, or with its returns worked out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from agent.interfaces import Rollout, Tensor
from agent.networks.network import Network
from agent.ops.compilation import floats
from agent.ops.returns import bootstrap_time_limits, generalized_advantages
from agent.ops.statistics import standardize


class Batch(NamedTuple):
    """B sequences of T steps."""

    observations: Tensor  # [T, B, ...]
    first: Tensor  # [T, B]
    actions: Tensor  # [T, B]
    old_log_policy: Tensor  # [T, B, A]
    old_values: Tensor  # [T, B]
    returns: Tensor  # [T, B]
    advantages: Tensor  # [T, B]
    memory: Tensor  # [B, M]

    @staticmethod
    def signature(network: Network) -> "Batch":
        return Batch(
            network.observation_spec(None, None),
            tf.TensorSpec([None, None], tf.bool),
            tf.TensorSpec([None, None], tf.int32),
            floats(None, None, network.spaces.num_actions),
            floats(None, None),
            floats(None, None),
            floats(None, None),
            floats(None, network.memory_size),
        )

    def through(self, network: Any, remembered: Sequence[Tensor] = ()) -> Any:
        return network(self.observations, self.memory, self.first, None, remembered)

    def sequences(self, chosen: slice | np.ndarray) -> "Batch":
        return Batch._make([*(field[:, chosen] for field in self[:-1]), self.memory[chosen]])

    def as_single_steps(self) -> "Batch":
        """T B sequences of one step, which is all the same to a feed-forward network."""
        fields = (field.reshape(1, -1, *field.shape[2:]) for field in self[:-1])
        return Batch._make([*fields, np.zeros((self.actions.size, 0), np.float32)])

    def with_standard_advantages(self) -> "Batch":
        return self._replace(advantages=standardize(self.advantages))


class Trajectory(NamedTuple):
    """For a learner that works out its returns inside its loss. See `Rollout` for the fields."""

    observations: Tensor  # [T+1, B, ...]
    first: Tensor
    values: Tensor
    actions: Tensor  # [T, B]
    log_policy: Tensor
    rewards: Tensor
    terminated: Tensor
    truncated: Tensor
    final_values: Tensor
    initial_memory: Tensor  # [B, M]

    @staticmethod
    def of(rollout: Rollout) -> "Trajectory":
        return Trajectory._make(getattr(rollout, name) for name in Trajectory._fields)

    @staticmethod
    def signature(network: Network) -> "Trajectory":
        batch = Batch.signature(network)
        flags, numbers = batch.first, batch.returns
        return Trajectory(
            *(batch.observations, flags, numbers, batch.actions, batch.old_log_policy),
            *(numbers, flags, flags, numbers, batch.memory),
        )

    def sequences(self, chosen: slice | np.ndarray) -> "Trajectory":
        fields = (field[:, chosen] for field in self[:-1])
        return Trajectory._make([*fields, self.initial_memory[chosen]])

    def advantages(self, gamma: Tensor, lam: Tensor) -> Tensor:
        rewards = bootstrap_time_limits(self.rewards, self.truncated, self.final_values, gamma)
        dones = self.terminated | self.truncated
        return generalized_advantages(rewards, dones, self.values, gamma, lam)

    def batch(self, advantages: Tensor) -> Batch:
        return Batch(
            observations=self.observations[:-1],
            first=self.first[:-1],
            actions=self.actions,
            old_log_policy=self.log_policy,
            old_values=self.values[:-1],
            returns=advantages + self.values[:-1],
            advantages=advantages,
            memory=self.initial_memory,
        )
