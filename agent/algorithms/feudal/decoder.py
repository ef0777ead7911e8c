"""From latent states back to frames: the second half of a variational autoencoder."""

import math

from agent.backend.lazy import tf
from agent.interfaces import Tensor, Weights
from agent.networks.builder import RELU_GAIN
from agent.networks.graph import WeightSpec, layer_specs
from agent.networks.layers import dense
from envs.protocol import Spaces

_CHANNELS, _KERNEL = (16, 16, 1), 4  # each transposed convolution doubles the side
_INITIAL_LOG_DEVIATION = -2.0


def decoder_specs(latent: int, spaces: Spaces) -> dict[str, WeightSpec]:
    return (
        layer_specs("decoder/deviation", (latent, latent), 0.01)
        | layer_specs("decoder/fc", (latent, _first_side(spaces) ** 2 * _CHANNELS[0]), RELU_GAIN)
        | layer_specs("decoder/up1", (_KERNEL, _KERNEL, *_CHANNELS[:2]), RELU_GAIN)
        | layer_specs("decoder/up2", (_KERNEL, _KERNEL, *_CHANNELS[1:]), 1.0)
    )


def decode(states: Tensor, weights: Weights, spaces: Spaces) -> Tensor:
    """[N, D] to frames [N, H, W, 1], on the scale of the torso's input."""
    side = _first_side(spaces)
    hidden = tf.reshape(dense(states, weights, "decoder/fc"), [-1, side, side, _CHANNELS[0]])
    for layer, channels in zip(("decoder/up1", "decoder/up2"), _CHANNELS[1:], strict=True):
        side *= 2
        kernel = tf.transpose(weights[f"{layer}/kernel"], [0, 1, 3, 2])
        shape = [tf.shape(states)[0], side, side, channels]
        hidden = tf.nn.conv2d_transpose(tf.nn.leaky_relu(hidden), kernel, shape, 2)
        hidden += weights[f"{layer}/bias"]
    return hidden[:, : spaces.frame_shape[0], : spaces.frame_shape[1]]


def decoder_loss(
    states: Tensor, frames: Tensor, weights: Weights, spaces: Spaces, normal: Tensor
) -> tuple[Tensor, Tensor]:
    """The negative evidence bound a pixel (Kingma and Welling 2014), and the frames as decoded.

    `states` are the posterior's means, and `normal` is standard noise of their shape.
    """
    log_deviation = dense(states, weights, "decoder/deviation") + _INITIAL_LOG_DEVIATION
    deviation = tf.exp(log_deviation)
    decoded = decode(states + deviation * normal, weights, spaces)
    errors = tf.square(decoded - frames)
    divergence = 0.5 * (tf.square(states) + tf.square(deviation) - 1) - log_deviation
    pixels = math.prod(spaces.frame_shape[:2])
    # A pixel's likelihood is a Gaussian as wide as a tenth of the frames' own spread.
    variance = 0.01 * tf.stop_gradient(tf.math.reduce_variance(frames)) + 1e-6
    bound = tf.reduce_sum(errors, [1, 2, 3]) / (2 * variance) + tf.reduce_sum(divergence, axis=1)
    return tf.reduce_mean(bound) / pixels, decoded


def _first_side(spaces: Spaces) -> int:
    return math.ceil(spaces.frame_shape[0] / 4)
