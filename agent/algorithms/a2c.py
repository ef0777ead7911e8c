"""Advantage actor-critic (Mnih et al. 2016), in its synchronous form (Wu et al. 2017)."""

import functools
from typing import Protocol

import tensorflow as tf

from agent.algorithms.batches import Batch
from agent.algorithms.collector import Collector
from agent.algorithms.gradients import SharedGradient
from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.interfaces import Metrics, Sampler, State, Stateful, Tensor, Weights
from agent.networks.actor_critic import Output
from agent.networks.policy import NetworkPolicy
from agent.ops.losses import entropy, pick
from agent.ops.schedules import schedule
from agent.ops.statistics import explained_variance
from agent.optimizers.descent import Descent
from agent.optimizers.first_order import RMSProp
from envs.protocol import Spaces


class Coefficients(Protocol):
    @property
    def vf_coef(self) -> Tensor: ...

    @property
    def ent_coef(self) -> Tensor: ...


def a2c_loss(config: Coefficients, output: Output, batch: Batch) -> dict[str, Tensor]:
    log_policy = tf.nn.log_softmax(output.logits)
    policy_loss = -tf.reduce_mean(batch.advantages * pick(log_policy, batch.actions))
    value_loss = tf.reduce_mean(tf.square(batch.returns - output.values))
    policy_entropy = tf.reduce_mean(entropy(log_policy))
    return {
        "loss": policy_loss + config.vf_coef * value_loss - config.ent_coef * policy_entropy,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "policy_entropy": policy_entropy,
    }


class Stepper(Stateful, Protocol):
    def step(self, gradients: list[Weights], learning_rate: float, batch: Batch) -> Metrics: ...


class A2C:
    """One step on each rollout. The stepper makes it A2C proper or ACKTR."""

    def __init__(
        self, policy: NetworkPolicy, stepper: Stepper, config: Config, lanes: Lanes
    ) -> None:
        self.policy, self._stepper, self._config = policy, stepper, config
        self._collector = Collector(policy, config, lanes)
        loss = functools.partial(a2c_loss, config)
        self._gradient = SharedGradient(policy.network, loss, lanes, remembering=True)
        self._learning_rate = schedule(config.lrschedule, config.lr)

    def iterate(self, sampler: Sampler, progress: float) -> Metrics:
        learning_rate = self._learning_rate(progress)
        with self._collector.collect(sampler, keep_activations=True) as (rollout, batch):
            if self._config.standardize_advantages:
                batch = batch.with_standard_advantages()
            gradients, metrics = self._gradient(batch, rollout.groups, rollout.activations)
            metrics |= self._stepper.step(gradients, learning_rate, batch)
        return metrics | {
            "explained_variance": explained_variance(batch.old_values, batch.returns),
            "learning_rate": learning_rate,
        }

    def schedules(self, progress: float) -> Metrics:
        return {"learning_rate": self._learning_rate(progress)}

    def get_state(self) -> State:
        return {"optimizer": self._stepper.get_state()}

    def set_state(self, state: State) -> None:
        self._stepper.set_state(state["optimizer"])


def build(config: Config, spaces: Spaces, lanes: Lanes) -> A2C:
    policy = NetworkPolicy(config, spaces)
    optimizer = RMSProp(config.alpha, config.epsilon)
    descent = Descent(policy.network.weights, optimizer, config.max_grad_norm, config.group_count)
    return A2C(policy, descent, config, lanes)
