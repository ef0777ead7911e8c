"""K-FAC on an actor-critic: the optimiser of ACKTR (Wu et al. 2017)."""

import functools
import math
import time
from collections.abc import Callable

import numpy as np

from agent.backend.compilation import compiled, floats
from agent.backend.lazy import tf
from agent.backend.stopwatch import Phase, timed
from agent.interfaces import Metrics, State, Tensor, Weights
from agent.learning.batch import Batch
from agent.learning.settings import OptimizerSettings
from agent.networks.network import Network
from agent.ops.critics import sampled_categorical_loss
from agent.ops.losses import kl_divergence
from agent.optimizers.curvature import measure_factors
from agent.optimizers.kfac import KFAC, KFACSettings
from envs.seeds import Stream, generator

_KL_SAMPLES = 32


class NaturalGradient:
    """Feeds K-FAC the network's curvature, and measures how far each step moved the policy."""

    def __init__(self, config: OptimizerSettings, network: Network) -> None:
        self._network, self._config, self._shards = network, config, network.shards
        settings = KFACSettings(
            clip=config.kfac_clip,
            clip_rate=config.lr if config.anneal_kfac_clip else None,
            damping=config.kfac_damping,
            momentum=config.kfac_momentum,
            decay=config.kfac_decay,
            stats_interval=config.kfac_stats_interval,
            inverse_interval=config.kfac_inverse_interval,
        )
        self._kfac = KFAC(network.weights, settings)
        observations, seeds = network.observation_spec(None, None), tf.TensorSpec([3, 2], tf.int32)
        log_policy = floats(None, None, network.spaces.num_actions)
        self._factors = compiled(self._measure_factors, observations, seeds, floats())
        self._divergence = compiled(self._measure_divergence, observations, log_policy)

    @timed(Phase.CURVATURE)
    def step(self, gradients: list[Weights], learning_rate: float, batch: Batch) -> Metrics:
        started, steps = time.perf_counter(), batch.as_single_steps()
        random = generator(self._config.seed, Stream.CURVATURE, self._kfac.updates)
        sample = functools.partial(self._sample, steps.actions.size, random)
        if self._kfac.wants_factors:
            shards = sample(self._config.kfac_samples)
            seeds = random.integers(2**31, size=(len(shards), 3, 2), dtype=np.int32)
            errors = steps._replace(advantages=steps.returns - steps.old_values)
            unit = np.float32(self._config.value_unit(errors))
            jobs = [(steps.observations[:, s], seeds[i], unit) for i, s in enumerate(shards)]
            self._kfac.absorb(self._each(self._factors, jobs))
        metrics = self._kfac.step(gradients, learning_rate)
        seconds = time.perf_counter() - started
        pairs = [
            (steps.observations[:, s], steps.old_log_policy[:, s]) for s in sample(_KL_SAMPLES)
        ]
        divergence = float(np.mean(self._each(self._divergence, pairs)))
        return metrics | {"kl": divergence, "kfac_seconds": seconds}

    def _each(self, function: Callable[..., Tensor], jobs: list[Tensor]) -> list[Tensor]:
        return self._shards.map(lambda arguments: function(*arguments), jobs)

    def _sample(self, steps: int, random: np.random.Generator, count: int) -> list[np.ndarray]:
        """Equal shards of `count` steps, or of all there are."""
        order, shards = random.permutation(steps), min(self._shards.groups, steps)
        size = min(math.ceil(count / shards), steps // shards)
        return [order[i * size : (i + 1) * size] for i in range(shards)]

    def _measure_factors(self, observations: Tensor, seeds: Tensor, unit: Tensor) -> Weights:
        with tf.GradientTape() as tape:
            output = self._network(observations)
            loss = sampled_categorical_loss(output.logits, seeds[0])
            loss += self._config.vf_fisher_coef * output.critic.sampled_loss(seeds[1], unit)
        derivatives = tape.gradient(
            loss,
            {layer: trace.preactivations for layer, trace in output.traces.items()},
            unconnected_gradients="zero",
        )
        patches = math.ceil(self._config.kfac_patches / self._shards.groups)
        return measure_factors(self._network.weights, output.traces, derivatives, patches, seeds[2])

    def _measure_divergence(self, observations: Tensor, old_log_policy: Tensor) -> Tensor:
        logits = self._network(observations).logits
        # In float32 the rounding of a log-probability is as large as a small step's divergence.
        old, new = (
            tf.nn.log_softmax(tf.cast(each, tf.float64)) for each in (old_log_policy, logits)
        )
        return tf.reduce_mean(kl_divergence(old, new))

    def get_state(self) -> State:
        return self._kfac.get_state()

    def set_state(self, state: State) -> None:
        self._kfac.set_state(state)
