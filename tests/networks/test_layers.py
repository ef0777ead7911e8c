import numpy as np
import pytest
import tensorflow as tf

from agent.networks.layers import conv, fc, ortho_init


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
