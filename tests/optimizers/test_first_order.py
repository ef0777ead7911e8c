import numpy as np
import pytest
import tensorflow as tf

from agent.errors import NotFinite
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.links import Adam, Average, Chain, Clip, LayerRate, RMSProp, WeightDecay


def first_move(optimizer, gradient, learning_rate):
    weights = {"w": tf.constant(0.0, tf.float64)}
    gradients = {"w": tf.constant(gradient, tf.float64)}
    moved, _ = optimizer.step(weights, gradients, optimizer.initial_slots(weights), learning_rate)
    return -float(moved["w"])


@pytest.mark.parametrize("gradient", [0.0, 0.5])
def test_small_gradients_are_left_alone(gradient):
    assert first_move(Clip(1.0), gradient, 1) == gradient


def test_modules_are_clipped_apart_and_the_rest_together():
    gradients = {"a/w": 3.0, "b/w": 4.0, "manager/w": 10.0, "worker/w": 0.5}
    clip = Clip(1, ["manager", "worker"])
    clipped, _ = clip.transform(tf.nest.map_structure(tf.constant, gradients))
    assert [float(clipped[name]) for name in gradients] == pytest.approx([0.6, 0.8, 1, 0.5])


def test_weight_decay_after_adam_shrinks_kernels_whatever_the_gradients_size():
    weights = {"l/kernel": tf.Variable([[2.0]]), "l/bias": tf.Variable([2.0])}
    gradients = {"l/kernel": np.float32([[7]]), "l/bias": np.float32([7])}
    FirstOrder(weights, Chain(Adam(), WeightDecay(0.5)), 1e9).step([gradients], 0.1)
    assert [w.numpy().item() for w in weights.values()] == pytest.approx([1.8, 1.9], abs=1e-5)


def test_a_layer_at_the_rate_0_stays_and_the_average_follows_the_others():
    weights = {"a/w": tf.Variable(0.0), "b/w": tf.Variable(0.0)}
    optimizer, seen = FirstOrder(weights, Chain(LayerRate("a", 0), Average(0.5)), 1e9), []
    for _ in range(3):
        optimizer.step([dict.fromkeys(weights, np.float32(-4))], 1)
        seen.append([float(each) for each in optimizer.averaged_weights.values()])
    assert seen == [[0, 4], [0, 6], [0, 9]]  # of 4, 8 and 12


def test_two_links_cannot_share_a_slot():
    with pytest.raises(ValueError, match="have the slot square/w"):
        Chain(Adam(), RMSProp()).initial_slots({"w": tf.zeros(1)})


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
