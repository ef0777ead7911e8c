import numpy as np
import pytest
import tensorflow as tf

from agent.algorithms.feudal import closeness, reward_for_closeness
from agent.ops.geometry import correlation, cosine


def gradient(function, a, b):
    a = tf.constant(a)
    with tf.GradientTape() as tape:
        tape.watch(a)
        value = function(a, tf.constant(b))
    return tape.gradient(value, a).numpy()


def test_the_cosine_of_short_vectors():
    assert float(cosine(tf.constant([0.01, 0]), tf.constant([0.01, 0]))) == pytest.approx(1)
    assert float(cosine(tf.constant([3.0, 4]), tf.constant([-1.0, 0]))) == pytest.approx(-0.6)


def test_the_cosine_does_not_reward_length():
    assert gradient(cosine, [1.0, 0], [1.0, 0]).tolist() == [0, 0]


@pytest.mark.parametrize("function", [cosine, closeness])
@pytest.mark.parametrize("b", [[1.0, 0], [0.0, 0]])
def test_gradients_at_zero_are_finite(function, b):
    assert np.isfinite(gradient(function, [0.0, 0], b)).all()


def test_correlation_is_along_each_row():
    found = correlation(tf.constant([[0.0, 1], [10, 11]]), tf.constant([[1.0, 0], [11, 10]]))
    assert found.numpy() == pytest.approx([-1, -1])


def test_a_goal_at_zero_can_be_reached():
    states, goals = tf.constant([[0.0], [5], [1], [1]]), tf.constant([[0.0], [5], [3], [-1]])
    assert reward_for_closeness(states, goals).numpy() == pytest.approx([2, 2, 0.5, 0], abs=1e-4)
