"""Measuring the Kronecker factors of the Fisher matrix.

A layer's block of that matrix is approximately the Kronecker product A (x) G (Martens and Grosse
2015). A is the second moment of the layer's inputs, with a 1 appended for the bias. G is that of
the derivatives of a sampled loss with respect to the layer's pre-activations. For a convolution
with T positions, A = T E[patch patch'] (Grosse and Martens 2016). For the gains and shifts of a
normalisation layer, we use the diagonal of the Fisher matrix.
"""

from agent.backend.lazy import tf
from agent.interfaces import LayerTrace, Tensor, Weights


def measure_factors(
    weights: Weights,
    traces: dict[str, LayerTrace],
    derivatives: dict[str, Tensor],
    patches: int | None,
    seed: Tensor,
) -> Weights:
    """Returns each layer's two Kronecker factors, as "LAYER/inputs" and "LAYER/outputs".

    A normalisation layer gets the Fisher matrix's diagonal instead, under each weight's name.
    `derivatives` are those of a loss on sampled targets, with respect to the pre-activations.
    To save time, a convolution's input factor uses only `patches` random windows (all if None).
    """
    factors = {}
    for index, (layer, trace) in enumerate(traces.items()):
        rows, positions, derivative = trace.inputs, 1, derivatives[layer]
        if f"{layer}/gain" in weights:
            factors[f"{layer}/gain"] = _diagonal(derivative * trace.inputs)
            factors[f"{layer}/shift"] = _diagonal(derivative)
            continue
        if rows.shape.rank == 4:
            positions = trace.preactivations.shape[1] * trace.preactivations.shape[2]
            layer_seed = tf.random.experimental.stateless_fold_in(seed, index)
            rows = _patches(trace, weights[f"{layer}/kernel"].shape, patches, layer_seed)
        factors[f"{layer}/inputs"] = _second_moment(
            tf.pad(rows, [[0, 0], [0, 1]], constant_values=1), positions
        )
        factors[f"{layer}/outputs"] = _second_moment(
            tf.reshape(derivative, [-1, derivative.shape[-1]]), 1
        )
    return factors


def _diagonal(by_position: Tensor) -> Tensor:
    """The Fisher matrix's diagonal: the mean square of the samples' gradients.

    A sample's gradient is the sum of `by_position` over its pixels.
    """
    gradients = tf.reduce_sum(by_position, axis=list(range(1, by_position.shape.rank - 1)))
    return tf.reduce_mean(tf.square(gradients), axis=0)


def _second_moment(rows: Tensor, scale: int) -> Tensor:
    count = tf.cast(tf.shape(rows)[0], rows.dtype)
    return tf.matmul(rows * (scale / count), rows, transpose_a=True)


def _patches(trace: LayerTrace, kernel_shape: Tensor, count: int | None, seed: Tensor) -> Tensor:
    """`count` random input windows of a convolution (all if None), each flattened into a row."""
    kernel_height, kernel_width, channels, _ = kernel_shape
    _, height, width, _ = trace.inputs.shape
    _, down, across, _ = trace.preactivations.shape
    total = tf.shape(trace.inputs)[0] * down * across
    if count is None:
        chosen = tf.range(total)
    else:
        chosen = tf.random.stateless_uniform([count], seed, 0, total, tf.int32)
    image, row, column = chosen // (down * across), chosen // across % down, chosen % across
    corners = (image * height + row * trace.stride[0]) * width + column * trace.stride[1]
    offsets = [y * width + x for y in range(kernel_height) for x in range(kernel_width)]
    pixels = tf.gather(tf.reshape(trace.inputs, [-1, channels]), corners[:, None] + offsets)
    return tf.reshape(pixels, [-1, len(offsets) * channels])
