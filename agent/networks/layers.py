"""Convolutions and dense layers, as pure functions of their weights."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from agent.interfaces import LayerTrace, Tensor

Activation = Callable[[Tensor], Tensor]


def ortho_init(shape: tuple[int, ...], gain: float, generator: np.random.Generator) -> np.ndarray:
    """A kernel whose [inputs, outputs] matrix is `gain` times orthonormal on its short side."""
    inputs, outputs = math.prod(shape[:-1]), shape[-1]
    tall = generator.standard_normal((max(inputs, outputs), min(inputs, outputs)))
    q, r = np.linalg.qr(tall)
    q *= np.sign(np.diag(r))  # makes the draw uniform over orthogonal matrices
    return (gain * (q if inputs >= outputs else q.T)).reshape(shape).astype(np.float32)


def conv(
    inputs: Tensor,
    kernel: Tensor,
    bias: Tensor,
    stride: int | tuple[int, int] = 1,
    activation: Activation = tf.identity,
) -> tuple[Tensor, LayerTrace]:
    """An unpadded convolution of [B, H, W, C] by a kernel [height, width, C, filters]."""
    strides = (stride, stride) if isinstance(stride, int) else stride
    preactivations = tf.nn.bias_add(tf.nn.conv2d(inputs, kernel, strides, "VALID"), bias)
    return activation(preactivations), LayerTrace(inputs, preactivations, strides)


def fc(
    inputs: Tensor, kernel: Tensor, bias: Tensor, activation: Activation = tf.identity
) -> tuple[Tensor, LayerTrace]:
    """A dense layer on all but the first axis of `inputs`."""
    inputs = tf.reshape(inputs, [-1, kernel.shape[0]])
    preactivations = tf.nn.bias_add(tf.matmul(inputs, kernel), bias)
    return activation(preactivations), LayerTrace(inputs, preactivations, (1, 1))


def layer_norm(values: Tensor) -> Tensor:
    """To mean 0 and variance 1 along the last axis (Ba et al. 2016)."""
    centred = values - tf.reduce_mean(values, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
    return centred * tf.math.rsqrt(variance + 1e-5)


def normalized(activation: Activation) -> Activation:
    return lambda preactivations: activation(layer_norm(preactivations))


def max_pool(images: Tensor, side: int) -> Tensor:
    return images if side == 1 else tf.nn.max_pool2d(images, side, side, "VALID")


def remembered_relu(outputs: Tensor) -> Activation:
    """A ReLU that is told its `outputs`, from an earlier pass with the same weights.

    Gradients flow as usual, but nothing needs the layer's forward product, so TensorFlow prunes it.
    """

    @tf.custom_gradient
    def activation(_: Tensor) -> tuple[Tensor, Activation]:
        return tf.identity(outputs), lambda upstream: tf.raw_ops.ReluGrad(
            gradients=upstream, features=outputs
        )

    return activation
