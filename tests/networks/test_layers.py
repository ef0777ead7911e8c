import numpy as np
import pytest
import tensorflow as tf

from agent.networks.graph import noisy_specs
from agent.networks.layers import conv, factorised_noise, fc, initial_weights, noisy_fc, ortho_init


@pytest.mark.parametrize("shape", [(20, 5), (5, 20), (3, 3, 4, 8), (1, 1, 2, 8)])
def test_ortho_init_is_orthogonal_on_the_short_side_and_repeatable(shape):
    kernel = ortho_init(shape, 3.0, np.random.default_rng(0))
    matrix = kernel.reshape(-1, shape[-1])
    gram = matrix.T @ matrix if len(matrix) >= shape[-1] else matrix @ matrix.T
    np.testing.assert_allclose(gram, 9 * np.eye(len(gram)), atol=1e-5)
    np.testing.assert_array_equal(kernel, ortho_init(shape, 3.0, np.random.default_rng(0)))


def test_conv_takes_pairs():
    image = tf.reshape(tf.range(12.0), (1, 3, 4, 1))
    output, _ = conv(image, tf.ones((2, 1, 1, 1)), tf.zeros(1), stride=(1, 3))
    assert output.numpy()[0, ..., 0].tolist() == [[4, 10], [12, 18]]


def test_fc_flattens():
    output, trace = fc(tf.ones((1, 2, 2)), tf.ones((4, 1)), tf.constant([0.5]))
    assert output.numpy().tolist() == [[4.5]]
    assert trace.inputs.shape == (1, 4)


def test_a_noisy_layer_starts_as_published():
    weights = initial_weights(noisy_specs("fc", 100, 400, 0.5), np.random.default_rng(0))
    for part in ("kernel", "bias"):
        mean = weights[f"fc/{part}"]
        assert [mean.min(), mean.max()] == pytest.approx([-0.1, 0.1], abs=0.002)
        assert weights[f"fc/{part}_sigma"] == pytest.approx(0.05)


def test_a_noisy_layer_equals_a_plain_one_with_perturbed_weights():
    random = np.random.default_rng(0)
    specs = noisy_specs("fc", 3, 2, 0.5)
    weights = {name: random.standard_normal(spec.shape, "f4") for name, spec in specs.items()}
    inputs, before, after = (random.standard_normal((4, n), "f4") for n in (3, 3, 2))
    expected = [
        x @ (weights["fc/kernel"] + weights["fc/kernel_sigma"] * np.outer(p, q))
        + (weights["fc/bias"] + weights["fc/bias_sigma"] * q)
        for x, p, q in zip(inputs, before, after, strict=True)
    ]
    assert np.allclose(noisy_fc(inputs, weights, "fc", [before, after]), expected, atol=1e-5)
    plain = inputs @ weights["fc/kernel"] + weights["fc/bias"]
    assert np.allclose(noisy_fc(inputs, weights, "fc", []), plain, atol=1e-5)


def test_factorised_noise_is_the_signed_root_of_a_normal_number():
    noise = factorised_noise((100,), np.random.default_rng(0))
    normal = np.random.default_rng(0).standard_normal(100, "f4")
    assert noise * np.abs(noise) == pytest.approx(normal, abs=1e-6)


def test_the_gradient_of_a_1x1_convolution_with_a_stride_sums_the_pixels_that_it_reads():
    random = np.random.default_rng(0)
    for _ in range(60):  # TensorFlow's own gradient is wrong for about one shape in ten
        stride, shape = int(random.integers(2, 4)), random.integers([2, 2, 1], [24, 24, 7])
        inputs = random.normal(size=(4, *shape)).astype(np.float32)
        kernel = tf.Variable(tf.ones([1, 1, shape[-1], 64]))
        with tf.GradientTape() as tape:
            outputs, _ = conv(tf.constant(inputs), kernel, tf.zeros(64), stride, "same")
        expected = inputs[:, ::stride, ::stride].sum(axis=(0, 1, 2))
        np.testing.assert_allclose(tape.gradient(outputs, kernel)[0, 0, :, 0], expected, atol=1e-3)
