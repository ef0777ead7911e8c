"""From games to the batches that a loss is taken over: the collecting half of an iteration."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.experience.random_policy import RandomPolicy
from agent.interfaces import Rollout, Sampler, Tensor
from agent.networks.actor_critic import ActorCritic
from agent.networks.policy import NetworkPolicy
from agent.ops.compilation import compiled, floats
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
    def signature(network: ActorCritic) -> "Batch":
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

    def sequences(self, chosen: slice | np.ndarray) -> "Batch":
        return Batch._make([*(field[:, chosen] for field in self[:-1]), self.memory[chosen]])

    def as_single_steps(self) -> "Batch":
        """T B sequences of one step, which is all the same to a feed-forward network."""
        fields = (field.reshape(1, -1, *field.shape[2:]) for field in self[:-1])
        return Batch._make([*fields, np.zeros((self.actions.size, 0), np.float32)])

    def with_standard_advantages(self) -> "Batch":
        return self._replace(advantages=standardize(self.advantages))


class Collector:
    """Plays a rollout with the current policy and attaches its returns and advantages."""

    def __init__(self, policy: NetworkPolicy, config: Config, lanes: Lanes) -> None:
        self._policy, self._config, self._lanes = policy, config, lanes
        self._standardizer = policy.network.standardizer

        def advantages(rewards: Tensor, ends: Tensor, values: Tensor, final: Tensor) -> Tensor:
            terminated, truncated = tf.unstack(ends)
            rewards = bootstrap_time_limits(rewards, truncated, final, config.gamma)
            dones = terminated | truncated
            return generalized_advantages(rewards, dones, values, config.gamma, config.lam)

        step, ends = floats(None, None), tf.TensorSpec([2, None, None], tf.bool)
        self._advantages = compiled(advantages, step, ends, step, step)

    @contextlib.contextmanager
    def collect(
        self, sampler: Sampler, keep_activations: bool = False
    ) -> Iterator[tuple[Rollout, Batch]]:
        """Learn inside the block: observation statistics stay frozen until it ends."""
        if self._standardizer and sampler.steps == 0:
            self._warm_up(sampler)
        rollout = sampler.unroll(self._policy, self._config.nsteps, keep_activations)
        ends = np.stack([rollout.terminated, rollout.truncated])
        advantages = self._advantages(
            rollout.rewards, ends, rollout.values, rollout.final_values
        ).numpy()
        values = rollout.values[:-1]
        yield (
            rollout,
            Batch(
                observations=rollout.observations[:-1],
                first=rollout.first[:-1],
                actions=rollout.actions,
                old_log_policy=rollout.log_policy,
                old_values=values,
                returns=advantages + values,
                advantages=advantages,
                memory=rollout.initial_memory,
            ),
        )
        self._observe(rollout)

    def _warm_up(self, sampler: Sampler) -> None:
        config, random = self._config, RandomPolicy(self._policy.network.spaces.num_actions)
        steps = math.ceil(min(config.observation_warmup, config.num_timesteps) / config.num_env)
        for start in range(0, steps, config.nsteps):
            self._observe(sampler.unroll(random, min(config.nsteps, steps - start)))

    def _observe(self, rollout: Rollout) -> None:
        if standardizer := self._standardizer:
            parts = [rollout.observations[:-1, games] for games in rollout.groups]
            first, *others = self._lanes.map(standardizer.measure, parts)
            for moments in others:
                first = first.merge(moments)
            standardizer.absorb(first)
