"""The LSTM core, with optional layer normalisation (Ba et al. 2016)."""

import numpy as np
import tensorflow as tf

from agent.interfaces import Tensor, Weights
from agent.networks.layers import ortho_init


def lstm_weights(
    inputs: int, units: int, layer_norm: bool, generator: np.random.Generator
) -> dict[str, np.ndarray]:
    weights = {
        "lstm/input_kernel": ortho_init((inputs, 4 * units), 1.0, generator),
        "lstm/hidden_kernel": ortho_init((units, 4 * units), 1.0, generator),
        "lstm/bias": np.zeros(4 * units, np.float32),
    }
    if layer_norm:
        for part, width in (("input", 4 * units), ("hidden", 4 * units), ("cell", units)):
            weights[f"lstm/{part}_gain"] = np.ones(width, np.float32)
            weights[f"lstm/{part}_shift"] = np.zeros(width, np.float32)
    return weights


def lstm(inputs: Tensor, memory: Tensor, first: Tensor, weights: Weights) -> tuple[Tensor, Tensor]:
    """Unroll over `inputs` [T, B, F]. `memory` [B, 2 units] is cleared wherever `first` [T, B].

    Returns the outputs [T, B, units] and the memory afterwards.
    """

    def normalize(values: Tensor, part: str) -> Tensor:
        if f"lstm/{part}_gain" not in weights:
            return values
        mean, variance = tf.nn.moments(values, [-1], keepdims=True)
        scale = weights[f"lstm/{part}_gain"] * tf.math.rsqrt(variance + 1e-5)
        return (values - mean) * scale + weights[f"lstm/{part}_shift"]

    def step(memory: Tensor, now: tuple[Tensor, Tensor]) -> Tensor:
        drive, keep = now
        cell, hidden = tf.split(memory * keep, 2, axis=-1)
        gates = drive + normalize(hidden @ weights["lstm/hidden_kernel"], "hidden")
        write, retain, read, candidate = tf.split(gates, 4, axis=-1)
        cell = tf.sigmoid(retain) * cell + tf.sigmoid(write) * tf.tanh(candidate)
        hidden = tf.sigmoid(read) * tf.tanh(normalize(cell, "cell"))
        return tf.concat([cell, hidden], axis=-1)

    drives = normalize(inputs @ weights["lstm/input_kernel"], "input") + weights["lstm/bias"]
    memories = tf.scan(step, (drives, 1 - tf.cast(first, inputs.dtype)[..., None]), memory)
    return tf.split(memories, 2, axis=-1)[1], memories[-1]
