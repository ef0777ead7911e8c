import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

from agent.ops.critics import CategoricalCritic, value_bins


def target_of(value, count=9, limit=24.0):
    """At uniform logits, the gradient of a cross-entropy is 1 / count less its target."""
    logits = tf.Variable(tf.zeros([1, 1, count]))
    with tf.GradientTape() as tape:
        loss = CategoricalCritic(None, logits, limit).loss(tf.constant([[value]]))
    return 1 / count - tape.gradient(loss, logits).numpy()[0, 0]


def test_bins_widen_with_the_value():
    assert value_bins(9, 24) == pytest.approx([-24, -15, -8, -3, 0, 3, 8, 15, 24])


@pytest.mark.parametrize(("value", "place"), [(0.0, 4), (-8.0, 2), (5.25, 5.5), (1e9, 8)])
def test_a_target_is_a_gaussian_over_the_bins_and_stays_inside_them(value, place):
    mass = np.diff(scipy.stats.norm(place, 0.75).cdf(np.arange(10) - 0.5))
    np.testing.assert_allclose(target_of(value), mass / mass.sum(), atol=1e-6)
