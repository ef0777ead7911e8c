"""A torso, an optional recurrent core, and a head each for the policy and the value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from agent.config.architectures import VALUE_TOWER, Architecture
from agent.interfaces import LayerTrace, Tensor, Weights
from agent.networks.layers import fc
from agent.networks.network import Layers, Network, initial_weights
from agent.networks.recurrent import lstm, lstm_weights
from envs.protocol import Spaces


class Output(NamedTuple):
    logits: Tensor  # [T, B, A]
    values: Tensor  # [T, B]
    memory: Tensor  # [B, M], after the last step
    activations: list[Tensor]  # [T B, ...] each; what `remembered` accepts
    traces: dict[str, LayerTrace]  # by layer


class ActorCritic(Network):
    def __init__(
        self,
        architecture: Architecture,
        spaces: Spaces,
        generator: np.random.Generator,
        standardize: bool = False,
    ) -> None:
        super().__init__(architecture, spaces, standardize)
        self.memory_size = 2 * architecture.lstm_units
        if architecture.activation == "relu":  # the others are too cheap to be worth keeping
            sizes = architecture.torso_sizes(spaces).values()
            self.activation_shapes = tuple(size.output_shape for size in sizes)

        torso_width = architecture.torso_width(spaces)
        width = architecture.lstm_units or torso_width
        layers: Layers = {}
        for prefix in ("", VALUE_TOWER)[: architecture.towers]:
            layers |= self._torso_layers(prefix)
        layers["policy"] = ((width, spaces.num_actions), 0.01)
        layers["value"] = ((width, 1), architecture.value_gain)
        initial = initial_weights(layers, generator)
        if self.memory_size:
            initial |= lstm_weights(torso_width, width, architecture.layer_norm, generator)
        self._create(initial)

    def __call__(
        self,
        observations: Tensor,
        memory: Tensor,
        first: Tensor,
        weights: Weights | None = None,
        remembered: Sequence[Tensor] = (),
    ) -> Output:
        """Unroll over observations [T, B, ...], on the network's own weights or supplied ones.

        `remembered` are the activations of an earlier pass on the same observations and weights.
        """
        weights = weights or self.weights
        steps, batch = tf.shape(observations)[0], tf.shape(observations)[1]
        inputs = self._scale(observations)
        for_policy, activations, traces = self._run_torso(inputs, weights, "", remembered)
        for_value = for_policy
        if self._architecture.towers == 2:
            for_value, _, value_traces = self._run_torso(inputs, weights, VALUE_TOWER)
            traces |= value_traces
        if self.memory_size:
            sequences = tf.reshape(for_policy, [steps, batch, for_policy.shape[-1]])
            for_policy, memory = lstm(sequences, memory, first, weights)
            for_value = for_policy
        logits, traces["policy"] = fc(for_policy, weights["policy/kernel"], weights["policy/bias"])
        values, traces["value"] = fc(for_value, weights["value/kernel"], weights["value/bias"])
        logits, values = self._read_out(logits, values)
        return Output(
            tf.reshape(logits, [steps, batch, self.spaces.num_actions]),
            tf.reshape(values, [steps, batch]),
            memory,
            activations if self.activation_shapes else [],
            traces,
        )

    def _read_out(self, logits: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        return logits, values


class QNetwork(ActorCritic):
    """Its logits are action values, and its value is their maximum."""

    def __init__(self, *arguments: Any, dueling: bool) -> None:
        super().__init__(*arguments)
        self._dueling = dueling

    def _read_out(self, logits: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if self._dueling:  # Wang et al. 2016, equation 9
            logits = values + logits - tf.reduce_mean(logits, axis=-1, keepdims=True)
        return logits, tf.reduce_max(logits, axis=-1)
