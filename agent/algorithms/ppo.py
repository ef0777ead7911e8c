"""Proximal policy optimisation (Schulman et al. 2017), as in baselines' ppo2."""

import functools
import math
import statistics

import numpy as np
import tensorflow as tf

from agent.algorithms.batches import Batch
from agent.algorithms.collector import Collector
from agent.algorithms.gradients import SharedGradient
from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.interfaces import Metrics, Sampler, State, Tensor, Weights
from agent.networks.actor_critic import Output
from agent.networks.policy import NetworkPolicy
from agent.ops import losses
from agent.ops.schedules import InverseLinearTimeDecay, schedule
from agent.ops.statistics import explained_variance, standardize
from agent.optimizers.adam import Adam
from agent.optimizers.descent import Descent
from agent.optimizers.first_order import HastenedLayer
from agent.optimizers.soap import RotatedAdam, Soap
from envs.protocol import Spaces
from envs.seeds import Stream, generator

_SMALLEST_VALUE_UNIT = 0.03  # rollouts without a reward must not blow small errors up


def value_unit(advantages: np.ndarray) -> float:
    """The size of the critic's errors. In this unit, `vf_coef` means the same in every game."""
    return math.sqrt(np.mean(np.square(advantages, dtype=float)) + _SMALLEST_VALUE_UNIT**2)


def ppo_loss(
    config: Config, output: Output, batch: Batch, unit: Tensor = 1.0, ent_share: Tensor = 1.0
) -> dict[str, Tensor]:
    clip = config.cliprange
    log_policy = tf.nn.log_softmax(output.logits)
    log_ratios = losses.pick(log_policy - batch.old_log_policy, batch.actions)
    ratios = tf.exp(log_ratios)
    policy_loss = tf.reduce_mean(losses.clipped_surrogate_loss(ratios, batch.advantages, clip))
    if config.clip_value:
        errors = losses.clipped_squared_error(output.values, batch.old_values, batch.returns, clip)
    else:
        errors = tf.square(batch.returns - output.values)
    value_loss = 0.5 * tf.reduce_mean(errors)
    policy_entropy = tf.reduce_mean(losses.entropy(log_policy))
    value_weight, entropy_weight = config.vf_coef / unit**2, config.ent_coef * ent_share
    return {
        "loss": policy_loss + value_weight * value_loss - entropy_weight * policy_entropy,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "policy_entropy": policy_entropy,
        "approxkl": 0.5 * tf.reduce_mean(tf.square(log_ratios)),
        "clipfrac": tf.reduce_mean(tf.cast(tf.abs(ratios - 1) > clip, tf.float32)),
    }


def _descent(config: Config, weights: Weights, shares: int) -> Descent:
    adam = RotatedAdam.of(config.epsilon) if config.soap else Adam(tf, config.epsilon)
    optimizer = HastenedLayer(adam, "policy", config.policy_lr_factor)
    if config.soap:
        return Soap(weights, optimizer, config.max_grad_norm, shares, config.soap_interval)
    return Descent(weights, optimizer, config.max_grad_norm, shares)


class PPO:
    def __init__(self, config: Config, spaces: Spaces, lanes: Lanes) -> None:
        self.policy, self._config = NetworkPolicy(config, spaces), config
        network = self.policy.network
        sequences = config.num_env * (1 if network.memory_size else config.nsteps)
        self._shares = min(config.group_count, sequences // config.nminibatches)
        self._collector = Collector(self.policy, config, lanes)
        # These two are set in each iteration, so they need no saving.
        self._value_unit, self._ent_share = tf.Variable(1.0), tf.Variable(1.0)
        loss = functools.partial(ppo_loss, config, unit=self._value_unit, ent_share=self._ent_share)
        self._gradient = SharedGradient(network, loss, lanes)
        self._descent = _descent(config, network.weights, self._shares)
        self._learning_rate = schedule(config.lrschedule, config.lr)

    def iterate(self, sampler: Sampler, progress: float) -> Metrics:
        config, learning_rate, history = self._config, self._learning_rate(progress), []
        random = generator(config.seed, Stream.MINIBATCHES, sampler.steps)
        if config.anneal_entropy:
            self._ent_share.assign(InverseLinearTimeDecay(1.0)(progress))
        with self._collector.collect(sampler) as (_, batch):
            if config.standardize_values:
                self._value_unit.assign(value_unit(batch.advantages))
            if not self.policy.network.memory_size:  # with memory, a minibatch is whole sequences
                batch = batch.as_single_steps()
            for _ in range(config.noptepochs):
                for chosen in np.split(random.permutation(len(batch.memory)), config.nminibatches):
                    history.append(self._learn(batch, chosen, learning_rate))
        return {name: statistics.fmean(each[name] for each in history) for name in history[0]} | {
            "explained_variance": explained_variance(batch.old_values, batch.returns),
            "learning_rate": learning_rate,
        }

    def _learn(self, batch: Batch, chosen: np.ndarray, learning_rate: float) -> Metrics:
        if self._config.standardize_advantages:
            advantages = batch.advantages.copy()
            advantages[:, chosen] = standardize(advantages[:, chosen])
            batch = batch._replace(advantages=advantages)
        gradients, metrics = self._gradient(batch, np.array_split(chosen, self._shares))
        return metrics | self._descent.step(gradients, learning_rate)

    def schedules(self, progress: float) -> Metrics:
        share = InverseLinearTimeDecay(1.0)(progress) if self._config.anneal_entropy else 1.0
        return {
            "learning_rate": self._learning_rate(progress),
            "ent_coef": share * self._config.ent_coef,
        }

    def get_state(self) -> State:
        return {"optimizer": self._descent.get_state()}

    def set_state(self, state: State) -> None:
        self._descent.set_state(state["optimizer"])


build = PPO
