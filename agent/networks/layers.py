"""Convolutions and dense layers, as pure functions of their weights."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from agent.backend.lazy import tf
from agent.interfaces import LayerTrace, Tensor, Weights
from agent.networks.graph import NORM_EPSILON, WeightSpec, same_padding


def ortho_init(shape: tuple[int, ...], gain: float, generator: np.random.Generator) -> np.ndarray:
    """Random weights: as a matrix [inputs, outputs], they are orthogonal times `gain`."""
    inputs, outputs = math.prod(shape[:-1]), shape[-1]
    tall = generator.standard_normal((max(inputs, outputs), min(inputs, outputs)))
    q, r = np.linalg.qr(tall)
    q *= np.sign(np.diag(r))  # makes the draw uniform over orthogonal matrices
    return (gain * (q if inputs >= outputs else q.T)).reshape(shape).astype(np.float32)


def initial_weights(
    specs: Mapping[str, WeightSpec], generator: np.random.Generator
) -> dict[str, np.ndarray]:
    def draw(spec: WeightSpec) -> np.ndarray:
        if spec.uniform:
            return generator.uniform(-spec.scale, spec.scale, spec.shape).astype(np.float32)
        if spec.orthogonal:
            return ortho_init(spec.shape, spec.scale, generator)
        return np.full(spec.shape, spec.scale, np.float32)

    return {name: draw(spec) for name, spec in specs.items()}


def conv(
    inputs: Tensor,
    kernel: Tensor,
    bias: Tensor,
    stride: int | tuple[int, int] = 1,
    padding: str = "valid",
) -> tuple[Tensor, LayerTrace]:
    """A convolution of [B, H, W, C] by a kernel [height, width, C, filters]."""
    strides = (stride, stride) if isinstance(stride, int) else stride
    if tuple(kernel.shape[:2]) == (1, 1):
        # On processors without AVX-512, TensorFlow's gradient of a 1x1 convolution with a stride
        # can be wrong, or crash. Picking the pixels first gives the same result safely.
        inputs, strides = inputs[:, :: strides[0], :: strides[1]], (1, 1)
    preactivations = tf.nn.bias_add(tf.nn.conv2d(inputs, kernel, strides, padding.upper()), bias)
    # K-FAC needs the padded inputs. TensorFlow drops this step from graphs that do not use it.
    if padding == "same":
        margins = map(same_padding, inputs.shape[1:3], kernel.shape[:2], strides)
        inputs = tf.pad(inputs, [(0, 0), *margins, (0, 0)])
    return preactivations, LayerTrace(inputs, preactivations, strides)


def fc(inputs: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor, LayerTrace]:
    """A dense layer on all but the first axis of `inputs`."""
    inputs = tf.reshape(inputs, [-1, kernel.shape[0]])
    preactivations = tf.nn.bias_add(tf.matmul(inputs, kernel), bias)
    return preactivations, LayerTrace(inputs, preactivations, (1, 1))


def noisy_fc(inputs: Tensor, weights: Weights, layer: str, noise: Sequence[Tensor]) -> Tensor:
    """A dense layer whose weights are perturbed by factorised noise (Fortunato et al. 2018).

    `noise` is a pair: p [N, inputs] and q [N, outputs]. The weight from input i to output j is
    kernel[i, j] + kernel_sigma[i, j] p[i] q[j], and the bias is bias[j] + bias_sigma[j] q[j].
    Scaling the inputs by p and the outputs by q gives that, without a matrix for each of the N.
    Without `noise`, the layer uses its mean weights.
    """
    mean, trace = fc(inputs, weights[f"{layer}/kernel"], weights[f"{layer}/bias"])
    if not noise:
        return mean
    sigmas = weights[f"{layer}/kernel_sigma"], weights[f"{layer}/bias_sigma"]
    return mean + noise[1] * fc(trace.inputs * noise[0], *sigmas)[0]


def factorised_noise(shape: tuple[int, ...], generator: np.random.Generator) -> np.ndarray:
    """Noise for `noisy_fc`: the signed square roots of standard normal numbers."""
    normal = generator.standard_normal(shape, np.float32)
    return np.copysign(np.sqrt(np.abs(normal)), normal)


def dense(inputs: Tensor, weights: Weights, layer: str) -> Tensor:
    """A linear layer on the last axis."""
    return inputs @ weights[f"{layer}/kernel"] + weights[f"{layer}/bias"]


def layer_norm(values: Tensor) -> Tensor:
    """Normalise to mean 0 and variance 1 along the last axis (Ba et al. 2016)."""
    centred = values - tf.reduce_mean(values, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
    return centred * tf.math.rsqrt(variance + NORM_EPSILON)
