"""What every network has: named weights, scaling of observations, and a torso."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from agent.config.architectures import Architecture
from agent.interfaces import LayerTrace, State, Tensor, Weights
from agent.networks.layers import conv, fc, max_pool, normalized, ortho_init, remembered_relu
from agent.networks.standardizer import Standardizer
from envs.protocol import Spaces

Layers = dict[str, tuple[tuple[int, ...], float]]  # by name: the kernel's shape, and its gain


def initial_weights(layers: Layers, generator: np.random.Generator) -> dict[str, np.ndarray]:
    weights = {}
    for name, (shape, gain) in layers.items():
        weights[f"{name}/kernel"] = ortho_init(shape, gain, generator)
        weights[f"{name}/bias"] = np.zeros(shape[-1], np.float32)
    return weights


def dense(inputs: Tensor, weights: Weights, layer: str) -> Tensor:
    """A linear layer on the last axis."""
    return inputs @ weights[f"{layer}/kernel"] + weights[f"{layer}/bias"]


class Network(tf.Module):
    memory_size = 0  # the width of its recurrent state
    noise_size = 0  # and of the noise that it can be given to explore with
    activation_shapes: Sequence[tuple[int, ...]] = ()  # of what a backward pass can reuse
    # From an observation and the memory after it, what the network is after, as a grey frame.
    draw_goal: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def __init__(self, architecture: Architecture, spaces: Spaces, standardize: bool) -> None:
        super().__init__()
        self.spaces, self._architecture = spaces, architecture
        self.standardizer = Standardizer(spaces) if standardize else None
        self._torso = tuple(architecture.torso_sizes(spaces))

    def __call__(self, observations: Tensor, memory: Tensor, first: Tensor) -> Any:
        """Unroll over [T, B, ...]. The result has `logits`, `values`, `memory`, `activations`."""
        raise NotImplementedError

    def _torso_layers(self, prefix: str = "") -> Layers:
        sizes = self._architecture.torso_sizes(self.spaces)
        return {prefix + name: (size.kernel_shape, math.sqrt(2)) for name, size in sizes.items()}

    def _create(self, initial: Mapping[str, np.ndarray]) -> None:
        self._variables = tuple((name, tf.Variable(value)) for name, value in initial.items())

    @property
    def weights(self) -> Weights:
        return dict(self._variables)

    def _scale(self, observations: Tensor) -> Tensor:
        """[T, B, ...] as the torso's input, [T B, ...]."""
        observations = tf.reshape(observations, [-1, *self.spaces.observation_shape])
        if self.standardizer:
            return self.standardizer(observations)
        if self.spaces.pixels:
            return tf.cast(observations, tf.float32) * (1 / 255)
        return observations

    def _run_torso(
        self, hidden: Tensor, weights: Weights, prefix: str = "", remembered: Sequence[Tensor] = ()
    ) -> tuple[Tensor, list[Tensor], dict[str, LayerTrace]]:
        """Its output, every layer's, and their traces."""
        convolutions, dense_norm = self._architecture.convolutions, self._architecture.dense_norm
        activation = getattr(tf.nn, self._architecture.activation)
        activations, traces = [], {}
        for index, name in enumerate(prefix + layer for layer in self._torso):
            if remembered:
                activation = remembered_relu(remembered[index])
            kernel, bias = weights[f"{name}/kernel"], weights[f"{name}/bias"]
            if index < len(convolutions):
                *_, stride, pool = convolutions[index]
                output, traces[name] = conv(hidden, kernel, bias, stride, activation)
                hidden = max_pool(output, pool)
            else:
                finish = normalized(activation) if dense_norm else activation
                output, traces[name] = fc(hidden, kernel, bias, finish)
                hidden = output
            activations.append(output)
        return hidden, activations, traces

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
