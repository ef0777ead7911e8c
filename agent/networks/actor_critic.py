"""A torso, an optional recurrent core, and a head each for the policy and the value."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from agent.config.architectures import VALUE_TOWER, Architecture
from agent.interfaces import LayerTrace, State, Tensor, Weights
from agent.networks.layers import conv, fc, ortho_init, remembered_relu
from agent.networks.recurrent import lstm, lstm_weights
from agent.networks.standardizer import Standardizer
from envs.protocol import Spaces


class Output(NamedTuple):
    logits: Tensor  # [T, B, A]
    values: Tensor  # [T, B]
    memory: Tensor  # [B, M], after the last step
    activations: list[Tensor]  # [T B, ...] each; what `remembered` accepts
    traces: dict[str, LayerTrace]  # by layer


class ActorCritic(tf.Module):
    def __init__(
        self,
        architecture: Architecture,
        spaces: Spaces,
        generator: np.random.Generator,
        standardize: bool = False,
    ) -> None:
        super().__init__()
        self.spaces, self._architecture = spaces, architecture
        self.memory_size = 2 * architecture.lstm_units
        self.standardizer = Standardizer(spaces) if standardize else None
        sizes = architecture.torso_sizes(spaces)
        self._torso = tuple(sizes)
        self.activation_shapes: list[tuple[int, ...]] = []
        if architecture.activation == "relu":  # the others are too cheap to be worth keeping
            self.activation_shapes = [size.output_shape for size in sizes.values()]

        initial = {}
        torso_width = sizes[self._torso[-1]].fan_out
        width = architecture.lstm_units or torso_width
        layers = {
            prefix + name: (size.kernel_shape, math.sqrt(2))
            for prefix in ("", VALUE_TOWER)[: architecture.towers]
            for name, size in sizes.items()
        }
        layers |= {"policy": ((width, spaces.num_actions), 0.01), "value": ((width, 1), 1.0)}
        for name, (shape, gain) in layers.items():
            initial[f"{name}/kernel"] = ortho_init(shape, gain, generator)
            initial[f"{name}/bias"] = np.zeros(shape[-1], np.float32)
        if self.memory_size:
            initial |= lstm_weights(torso_width, width, architecture.layer_norm, generator)
        self._variables = tuple((name, tf.Variable(value)) for name, value in initial.items())

    @property
    def weights(self) -> Weights:
        return dict(self._variables)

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
        inputs = self._scale(tf.reshape(observations, [-1, *self.spaces.observation_shape]))
        activations, traces = self._run_torso("", inputs, weights, remembered)
        for_policy = for_value = activations[-1]
        if self._architecture.towers == 2:
            (*_, for_value), value_traces = self._run_torso(VALUE_TOWER, inputs, weights, ())
            traces |= value_traces
        if self.memory_size:
            sequences = tf.reshape(for_policy, [steps, batch, for_policy.shape[-1]])
            for_policy, memory = lstm(sequences, memory, first, weights)
            for_value = for_policy
        logits, traces["policy"] = fc(for_policy, weights["policy/kernel"], weights["policy/bias"])
        values, traces["value"] = fc(for_value, weights["value/kernel"], weights["value/bias"])
        return Output(
            tf.reshape(logits, [steps, batch, self.spaces.num_actions]),
            tf.reshape(values, [steps, batch]),
            memory,
            activations if self.activation_shapes else [],
            traces,
        )

    def _run_torso(
        self, prefix: str, hidden: Tensor, weights: Weights, remembered: Sequence[Tensor]
    ) -> tuple[list[Tensor], dict[str, LayerTrace]]:
        strides = [convolution.stride for convolution in self._architecture.convolutions]
        activation = getattr(tf.nn, self._architecture.activation)
        activations, traces = [], {}
        for index, name in enumerate(prefix + layer for layer in self._torso):
            if remembered:
                activation = remembered_relu(remembered[index])
            kernel, bias = weights[f"{name}/kernel"], weights[f"{name}/bias"]
            if index < len(strides):
                hidden, traces[name] = conv(hidden, kernel, bias, strides[index], activation)
            else:
                hidden, traces[name] = fc(hidden, kernel, bias, activation)
            activations.append(hidden)
        return activations, traces

    def _scale(self, observations: Tensor) -> Tensor:
        if self.standardizer:
            return self.standardizer(observations)
        if self.spaces.pixels:
            return tf.cast(observations, tf.float32) * (1 / 255)
        return observations

    def observation_spec(self, *leading: int | None) -> tf.TensorSpec:
        shape = (*leading, *self.spaces.observation_shape)
        return tf.TensorSpec(shape, self.spaces.observation_dtype)

    def get_state(self) -> State:
        state: State = {"weights": {name: variable.numpy() for name, variable in self._variables}}
        if self.standardizer:
            state["statistics"] = self.standardizer.get_state()
        return state

    def set_state(self, state: State) -> None:
        for name, variable in self._variables:
            variable.assign(state["weights"][name])
        if self.standardizer:
            self.standardizer.set_state(state["statistics"])
