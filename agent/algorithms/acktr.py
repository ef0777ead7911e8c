"""ACKTR (Wu et al. 2017): A2C's loss under K-FAC."""

import math
import time

import numpy as np
import tensorflow as tf

from agent.algorithms.a2c import A2C
from agent.algorithms.batches import Batch
from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.interfaces import Metrics, State, Tensor, Weights
from agent.networks.actor_critic import ActorCritic
from agent.networks.policy import NetworkPolicy
from agent.ops.compilation import compiled
from agent.ops.losses import kl_divergence
from agent.ops.stopwatch import Phase, timed
from agent.optimizers.curvature import (
    measure_factors,
    sampled_categorical_loss,
    sampled_gaussian_loss,
)
from agent.optimizers.kfac import KFAC, KFACSettings
from envs.protocol import Spaces
from envs.seeds import Stream, generator

_KL_SAMPLES = 32


class NaturalGradient:
    """Feeds K-FAC the curvature of an actor-critic, and measures how far each step moved it."""

    def __init__(self, network: ActorCritic, config: Config, lanes: Lanes) -> None:
        self._network, self._config, self._lanes = network, config, lanes
        self._shares = config.group_count
        settings = KFACSettings(
            clip=config.kfac_clip,
            damping=config.kfac_damping,
            momentum=config.kfac_momentum,
            decay=config.kfac_decay,
            stats_interval=config.kfac_stats_interval,
            inverse_interval=config.kfac_inverse_interval,
        )
        self._kfac = KFAC(network.weights, settings, self._shares)
        batch = Batch.signature(network)
        self._factors = compiled(self._measure_factors, batch, tf.TensorSpec([3, 2], tf.int32))
        self._divergence = compiled(self._measure_divergence, batch)

    @timed(Phase.CURVATURE)
    def step(self, gradients: list[Weights], learning_rate: float, batch: Batch) -> Metrics:
        started = time.perf_counter()
        steps = batch.as_single_steps()
        random = generator(self._config.seed, Stream.CURVATURE, self._kfac.updates)
        if self._kfac.wants_factors:
            shares = self._sample(steps, self._config.kfac_samples, random)
            seeds = random.integers(2**31, size=(self._shares, 3, 2), dtype=np.int32)
            jobs = list(zip(shares, seeds, strict=True))
            self._kfac.absorb(self._lanes.map(lambda job: self._factors(*job), jobs))
        metrics = self._kfac.step(gradients, learning_rate)
        seconds = time.perf_counter() - started
        divergences = self._lanes.map(self._divergence, self._sample(steps, _KL_SAMPLES, random))
        return metrics | {"kl": float(np.mean(divergences)), "kfac_seconds": seconds}

    def _sample(self, steps: Batch, count: int, random: np.random.Generator) -> list[Batch]:
        """Equal shares of `count` steps, or of all there are."""
        order = random.permutation(steps.actions.size)
        size = min(math.ceil(count / self._shares), len(order) // self._shares)
        return [steps.sequences(order[i * size : (i + 1) * size]) for i in range(self._shares)]

    def _measure_factors(self, batch: Batch, seeds: Tensor) -> Weights:
        with tf.GradientTape() as tape:
            output = self._network(batch.observations, batch.memory, batch.first)
            loss = sampled_categorical_loss(output.logits, seeds[0])
            loss += self._config.vf_fisher_coef * sampled_gaussian_loss(output.values, seeds[1])
        derivatives = tape.gradient(
            loss, {layer: trace.preactivations for layer, trace in output.traces.items()}
        )
        patches = math.ceil(self._config.kfac_patches / self._shares)
        return measure_factors(self._network.weights, output.traces, derivatives, patches, seeds[2])

    def _measure_divergence(self, batch: Batch) -> Tensor:
        logits = self._network(batch.observations, batch.memory, batch.first).logits
        # In float32 the rounding of a log-probability is as large as a small step's divergence.
        old, new = (
            tf.nn.log_softmax(tf.cast(each, tf.float64)) for each in (batch.old_log_policy, logits)
        )
        return tf.reduce_mean(kl_divergence(old, new))

    def get_state(self) -> State:
        return self._kfac.get_state()

    def set_state(self, state: State) -> None:
        self._kfac.set_state(state)


def build(config: Config, spaces: Spaces, lanes: Lanes) -> A2C:
    policy = NetworkPolicy(config, spaces)
    return A2C(policy, NaturalGradient(policy.network, config, lanes), config, lanes)
