"""K-FAC on a network with heads: the optimiser of ACKTR (Wu et al. 2017)."""

import math
import time

import numpy as np

from agent.backend.compilation import compiled, floats
from agent.backend.lazy import tf
from agent.backend.stopwatch import Phase, timed
from agent.experience.rollout import Rollout
from agent.interfaces import Metrics, State, Tensor, Weights
from agent.networks.network import Network, Output
from agent.ops.critics import sampled_categorical_loss, sampled_gaussian_loss
from agent.ops.statistics import error_scale
from agent.optimizers.kfac.factors import measure_factors
from agent.optimizers.kfac.steps import KFAC, KFACSettings
from agent.seeds import Stream, generator


def _integers(*shape: int | None) -> Tensor:
    return tf.TensorSpec(shape, tf.int32)


class NaturalGradient:
    """Measures the network's curvature on each batch, and has K-FAC take the step."""

    def __init__(self, network: Network, settings: KFACSettings, seed: int) -> None:
        self._network, self._settings, self._seed = network, settings, seed
        self._kfac = KFAC(network.weights, settings, network.pool)
        inputs, seeds = {"observations": network.observation_spec(None, None)}, _integers(3, 2)
        inputs |= {"game_ids": _integers(None, None)} if network.spaces.own_actions else {}
        self._input_names = list(inputs)
        self._factors = compiled(self._measure_factors, inputs, seeds, floats())

    @timed(Phase.CURVATURE)
    def step(self, gradients: list[Weights], learning_rate: float, batch: Rollout) -> Metrics:
        started, settings = time.perf_counter(), self._settings
        if self._kfac.wants_factors:
            steps = batch.as_single_steps()
            random = generator(self._seed, Stream.CURVATURE, self._kfac.updates)
            shards = self._sample(steps.actions.size, random, settings.samples)
            seeds = random.integers(2**31, size=(len(shards), 3, 2), dtype=np.int32)
            scaled = settings.standard_value_errors and steps.returns is not None
            unit = np.float32(error_scale(steps.returns - steps.values) if scaled else 1)
            jobs = [(self._inputs(steps, s), seeds[i], unit) for i, s in enumerate(shards)]
            self._kfac.absorb(self._network.pool.map(lambda job: self._factors(*job), jobs))
        metrics = self._kfac.step(gradients, learning_rate)
        metrics["kfac_seconds"] = time.perf_counter() - started
        return metrics

    def _inputs(self, steps: Rollout, chosen: np.ndarray) -> dict[str, np.ndarray]:
        return {name: getattr(steps, name)[:, chosen] for name in self._input_names}

    def _sample(self, steps: int, random: np.random.Generator, count: int) -> list[np.ndarray]:
        """Choose about `count` of the `steps` at random, split equally between the threads."""
        order, shards = random.permutation(steps), min(self._network.shard_count, steps)
        size = min(math.ceil(count / shards), steps // shards)
        return [order[i * size : (i + 1) * size] for i in range(shards)]

    def _measure_factors(self, inputs: Tensor, seeds: Tensor, unit: Tensor) -> Weights:
        with tf.GradientTape() as tape:
            output = self._network(**inputs, traces=True)
            loss = self._sampled_loss(output, seeds, unit)
        derivatives = tape.gradient(
            loss,
            {layer: trace.preactivations for layer, trace in output.traces.items()},
            unconnected_gradients="zero",
        )
        patches = math.ceil(self._settings.patches / self._network.shard_count)
        return measure_factors(self._network.weights, output.traces, derivatives, patches, seeds[2])

    def _sampled_loss(self, output: Output, seeds: Tensor, unit: Tensor) -> Tensor:
        """A loss on targets drawn from the network's outputs. Its gradients give the Fisher matrix.

        A head that a user added is treated as a Gaussian's mean. If it were left out, its Fisher
        matrix would be 0, and K-FAC would take huge steps on its weights.
        """
        heads, loss = dict(output.heads), 0.0
        if "logits" not in heads and output.features is not None:
            heads["features"] = output.features
        for index, (name, head) in enumerate(heads.items()):
            if name == "logits":
                loss += sampled_categorical_loss(head, seeds[0])
            elif name == "value":
                loss += self._settings.value_weight * output.critic.sampled_loss(seeds[1], unit)
            elif name != "value_logits":
                seed = tf.random.experimental.stateless_fold_in(seeds[1], index)
                loss += sampled_gaussian_loss(head, seed) / math.sqrt(math.prod(head.shape[2:]))
        return loss

    def get_state(self) -> State:
        return self._kfac.get_state()

    def set_state(self, state: State) -> None:
        self._kfac.set_state(state)
