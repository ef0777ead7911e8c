import numpy as np
import pytest
import tensorflow as tf

from agent.interfaces import LayerTrace
from agent.networks.layers import conv, fc
from agent.ops.critics import sampled_categorical_loss, sampled_gaussian_loss
from agent.optimizers.kfac.factors import measure_factors

SEED = tf.constant([1, 2])


def normal(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), tf.float32)


def block(trace, kernel, derivatives, patches=None):
    factors = measure_factors({"l/kernel": kernel}, {"l": trace}, {"l": derivatives}, patches, SEED)
    return np.kron(factors["l/inputs"], factors["l/outputs"])


def test_factors_give_the_exact_fisher_of_a_softmax_that_ignores_its_input():
    """K-FAC is exact when derivatives are independent of inputs: F = E[xx'] (x) (diag p - pp')."""
    p, inputs = np.array([0.2, 0.3, 0.5], np.float32), normal(200_000, 2) + 1
    kernel, bias = tf.Variable(tf.zeros((2, 3))), tf.Variable(np.log(p))
    with tf.GradientTape() as tape:
        logits, trace = fc(inputs, kernel, bias)
        loss = sampled_categorical_loss(logits, SEED)
    found = block(trace, kernel, tape.gradient(loss, trace.preactivations))

    extended, exact = np.pad(inputs, [(0, 0), (0, 1)], constant_values=1).astype(float), 0
    for action in range(3):
        scores = np.einsum("bi,o->bio", extended, np.eye(3)[action] - p).reshape(len(extended), -1)
        exact += p[action] * scores.T @ scores / len(scores)
    np.testing.assert_allclose(found, exact, atol=0.005)


def test_the_value_has_a_curvature_of_four():
    values = tf.Variable(normal(100_000))
    with tf.GradientTape() as tape:
        loss = sampled_gaussian_loss(values, SEED)
    assert np.mean(tape.gradient(loss, values) ** 2) == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize("patches", [None, 50_000])
def test_conv_scaling_matches_per_sample_gradients(patches):
    """With derivatives independent across positions, the block is the per-sample covariance."""
    count, stride = 20_000, (2, 1)
    images = normal(count, 5, 4, 2) + normal(1, 5, 4, 2, seed=1)
    kernel, bias = normal(3, 2, 2, 2, seed=2), tf.zeros(2)
    _, trace = conv(images, kernel, bias, stride)
    derivatives = normal(count, 2, 3, 2, seed=3) * [1, 2]

    def one_gradient(sample):
        with tf.GradientTape() as tape:
            tape.watch([kernel, bias])
            loss = tf.reduce_sum(conv(sample[0][None], kernel, bias, stride)[0] * sample[1])
        return tf.concat([tf.reshape(g, [-1]) for g in tape.gradient(loss, [kernel, bias])], 0)

    gradients = np.zeros((count, 13, 2))
    for row, column in np.ndindex(2, 3):
        patch = images[:, 2 * row : 2 * row + 3, column : column + 2].numpy().reshape(count, -1)
        patch = np.pad(patch, [(0, 0), (0, 1)], constant_values=1)
        gradients += np.einsum("bi,bo->bio", patch, derivatives[:, row, column])
    gradients = gradients.reshape(count, -1)
    np.testing.assert_allclose(gradients[0], one_gradient((images[0], derivatives[0])), atol=1e-4)

    exact = gradients.T @ gradients / count
    error = np.linalg.norm(block(trace, kernel, derivatives, patches) - exact)
    assert error / np.linalg.norm(exact) < 0.05


@pytest.mark.parametrize("stride", [1, 2])
def test_a_padded_convolutions_patches_are_tensorflows_own(stride):
    images, kernel = normal(3, 5, 4, 2) + 1, normal(4, 4, 2, 3)
    output, trace = conv(images, kernel, tf.zeros(3), stride, padding="same")
    found = measure_factors({"l/kernel": kernel}, {"l": trace}, {"l": output}, None, SEED)
    patches = tf.image.extract_patches(
        images, [1, 4, 4, 1], [1, stride, stride, 1], [1] * 4, "SAME"
    )
    rows = np.pad(patches.numpy().reshape(-1, 32), [(0, 0), (0, 1)], constant_values=1)
    np.testing.assert_allclose(found["l/inputs"], rows.T @ rows / 3, atol=1e-4)


@pytest.mark.parametrize("shape", [(6, 3), (6, 2, 2, 3)])
def test_a_normalisations_diagonal_is_the_mean_square_of_per_sample_gradients(shape):
    inputs, derivatives = normal(*shape), normal(*shape, seed=1)
    weights = {"n/gain": tf.Variable(tf.ones(3)), "n/shift": tf.Variable(tf.zeros(3))}
    squares = dict.fromkeys(weights, 0)
    for sample, derivative in zip(inputs, derivatives, strict=True):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((sample * weights["n/gain"] + weights["n/shift"]) * derivative)
        for name, gradient in tape.gradient(loss, weights).items():
            squares[name] += gradient**2 / 6
    trace = LayerTrace(inputs, None, (1, 1))
    for name, found in measure_factors(
        weights, {"n": trace}, {"n": derivatives}, None, SEED
    ).items():
        np.testing.assert_allclose(found, squares[name], rtol=1e-5)
