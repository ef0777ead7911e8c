import numpy as np
import pytest
import tensorflow as tf

from agent.optimizers.first_order import FirstOrder
from agent.optimizers.rules import Adam, RMSProp, clip_by_global_norm, clip_by_module
from envs.errors import NotFinite


def first_move(optimizer, gradient, learning_rate):
    weights = {"w": tf.constant(0.0, tf.float64)}
    gradients = {"w": tf.constant(gradient, tf.float64)}
    moved, _ = optimizer.step(weights, gradients, optimizer.initial_slots(weights), learning_rate)
    return -float(moved["w"])


def test_clipping_reports_the_norm_before():
    clipped, norm = clip_by_global_norm([tf.constant(3.0), tf.constant(4.0)], 1.0)
    assert [*map(float, clipped), float(norm)] == pytest.approx([0.6, 0.8, 5])


@pytest.mark.parametrize("gradient", [0.0, 0.5])
def test_small_gradients_are_left_alone(gradient):
    assert float(clip_by_global_norm([tf.constant(gradient)], 1.0)[0][0]) == gradient


def test_groups_clipped_jointly_each_get_their_own_back():
    groups = [[tf.constant(1.0)] * 2, [tf.constant(x) for x in (1.0, 2.0, 3.0)]]
    clipped, _ = clip_by_global_norm(groups, 2.0)
    assert tf.nest.map_structure(float, clipped) == [[0.5, 0.5], [0.5, 1, 1.5]]


def test_modules_are_clipped_apart_and_the_rest_together():
    gradients = {"a/w": 3.0, "b/w": 4.0, "manager/w": 10.0, "worker/w": 0.5}
    clipped = clip_by_module(
        tf.nest.map_structure(tf.constant, gradients), 1, ["manager", "worker"]
    )
    assert [float(clipped[name]) for name in gradients] == pytest.approx([0.6, 0.8, 1, 0.5])


def test_rmsprop_starts_its_mean_square_at_one():
    assert first_move(RMSProp(0.99, 1e-5), 1.0, 0.1) == pytest.approx(0.0999995, abs=1e-9)


def test_adam_keeps_epsilon_outside_the_root():
    assert first_move(Adam(1e-8), 1e-5, 1e-3) == pytest.approx(1e-3 / 1.001)


def test_a_step_can_be_differentiated():
    gradient, weights = tf.Variable(0.0), {"w": tf.constant(0.0)}
    optimizer = RMSProp(0.75, 0.25)
    with tf.GradientTape() as tape:
        moved, _ = optimizer.step(weights, {"w": gradient}, optimizer.initial_slots(weights), 0.1)
    assert float(tape.gradient(moved["w"], gradient)) == pytest.approx(-0.1)


def test_compiled_descent_equals_adam_written_out():
    random = np.random.default_rng(0)
    weights = {"w": tf.Variable(tf.zeros(5))}
    descent = FirstOrder(weights, Adam(1e-5), max_grad_norm=1.0)
    expected, mean, square = np.zeros((3, 5))
    for count in range(1, 6):
        shards = random.normal(size=(2, 5)).astype(np.float32)
        norm = np.linalg.norm(shards.sum(0))
        assert descent.step([{"w": s} for s in shards], 0.01)["grad_norm"] == pytest.approx(norm)
        gradient = shards.sum(0) / max(norm, 1)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected -= 0.01 * mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.999**count)) + 1e-5)
    np.testing.assert_allclose(weights["w"], expected, atol=1e-6)


def test_a_gradient_that_is_not_finite_is_an_error():
    descent = FirstOrder({"w": tf.Variable(0.0)}, RMSProp(), 1.0)
    with pytest.raises(NotFinite):
        descent.step([{"w": np.float32("inf")}], 0.1)
