import numpy as np
import pytest
import tensorflow as tf

from agent.ops import losses


def test_distribution_terms():
    p, q = tf.math.log([[0.5, 0.5]]), tf.math.log([[0.25, 0.75]])
    assert losses.entropy(p).numpy() == pytest.approx([np.log(2)])
    assert losses.pick(q, [1]).numpy() == pytest.approx([np.log(0.75)])
    assert losses.kl_divergence(p, q).numpy() == pytest.approx([0.143841], abs=1e-6)


def test_the_surrogate_clips_gains_but_not_losses():
    ratios, advantages = tf.constant([1.5, 0.5, 1.5, 0.5]), tf.constant([1.0, 1.0, -1.0, -1.0])
    loss = losses.clipped_surrogate_loss(ratios, advantages, 0.1)
    assert loss.numpy() == pytest.approx([-1.1, -0.5, 1.5, 0.9])


def test_the_value_error_is_the_larger_of_clipped_and_unclipped():
    errors = losses.clipped_squared_error(tf.constant([1.0, -1.0]), 0.0, 1.0, 0.1)
    assert errors.numpy() == pytest.approx([0.81, 4])


def test_huber_loss():
    assert losses.huber_loss(tf.constant([0.5, 3, -3])).numpy().tolist() == [0.125, 2.5, 2.5]
