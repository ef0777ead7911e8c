import numpy as np
import pytest
import tensorflow as tf

from agent.errors import NotFinite
from agent.optimizers import soap
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.links import Adam
from agent.optimizers.soap import Soap

NO_CLIP = 1e12


def test_it_is_adam_on_the_turned_problem():
    random, adam = np.random.default_rng(0), Adam(beta2=0.99)
    basis = np.linalg.qr(random.normal(size=(12, 12)))[0]
    kernel, turned = {"w": tf.zeros((2, 2, 3, 5), tf.float64)}, {"w": np.zeros((12, 5))}
    rotated = Soap()
    slots, plain_slots = rotated.initial_slots(kernel), adam.initial_slots(turned)
    for gradient in random.normal(size=(3, 2, 2, 3, 5)):
        slots |= {"basis/w": basis, "factor/w": 0 * basis}
        kernel, slots = rotated.step(kernel, {"w": tf.constant(gradient)}, slots, 0.1)
        turned_gradient = {"w": basis.T @ gradient.reshape(12, 5)}
        turned, plain_slots = adam.step(turned, turned_gradient, plain_slots, 0.1)
    np.testing.assert_allclose(kernel["w"].numpy().reshape(12, 5), basis @ turned["w"], atol=1e-12)


def test_the_count_goes_on_where_float32_would_stick():
    optimizer = FirstOrder({"w": tf.Variable(tf.zeros((3, 8)))}, Soap(), NO_CLIP)
    optimizer.set_state(optimizer.get_state() | {"count": np.array(2**24, np.float32)})  # as in 0.3
    for _ in range(3):
        optimizer.step([{"w": np.ones((3, 8), np.float32)}], 0.1)
    assert optimizer.get_state()["count"] == 2**24 + 3


def test_a_new_basis_diagonalises_the_factor_and_keeps_the_momentum():
    gradients = np.random.default_rng(0).normal(size=(2, 3, 8)).astype(np.float32)
    optimizer = FirstOrder({"w": tf.Variable(tf.zeros((3, 8)))}, Soap(interval=2), NO_CLIP)
    for gradient in gradients:
        optimizer.step([{"w": gradient}], 0.1)
    slots, (first, second) = optimizer.get_state(), gradients
    factor = 0.99**4 * first @ first.T + second @ second.T
    basis = slots["basis/w"]
    np.testing.assert_allclose(
        basis.T @ factor @ basis, np.diag(np.linalg.eigvalsh(factor)), atol=1e-4
    )
    np.testing.assert_allclose(basis @ slots["mean/w"], 0.09 * first + 0.1 * second, atol=1e-6)


def test_it_finds_the_faint_direction_that_adam_misses():
    """Two inputs that nearly always agree, and a noisy target that is their difference."""
    best = np.array([[1], [-1]], np.float32)

    def distance(make):
        weights, random = {"w": tf.Variable(tf.zeros((2, 1)))}, np.random.default_rng(0)
        optimizer = make(weights)
        for _ in range(300):
            inputs = random.normal(size=(64, 1)) + 0.05 * random.normal(size=(64, 2))
            errors = inputs @ (weights["w"].numpy() - best) + random.normal(0, 0.2, (64, 1))
            optimizer.step([{"w": np.float32(inputs.T @ errors / 64)}], 0.01)
        return np.linalg.norm(weights["w"] - best)

    assert distance(lambda weights: FirstOrder(weights, Soap(interval=10), NO_CLIP)) < 0.5
    assert distance(lambda weights: FirstOrder(weights, Adam(), NO_CLIP)) > 0.8


def test_biases_and_very_wide_kernels_get_plain_adam():
    weights = {"bias": tf.zeros(3), "wide": tf.zeros((2049, 1)), "kernel": tf.zeros((2, 2, 3, 4))}
    slots = Soap().initial_slots(weights)
    assert {name: slot.shape for name, slot in slots.items() if "basis" in name} == {
        "basis/kernel": (12, 12)
    }


def test_a_failed_decomposition_keeps_the_basis_and_a_bad_gradient_stops(monkeypatch):
    monkeypatch.setattr(soap, "decompose", lambda _: (None, 3))
    optimizer = FirstOrder({"w": tf.Variable(tf.zeros((2, 1)))}, Soap(interval=1), NO_CLIP)
    optimizer.step([{"w": np.ones((2, 1), np.float32)}], 0.1)
    assert optimizer.get_state()["basis/w"].tolist() == [[1, 0], [0, 1]]
    with pytest.raises(NotFinite):
        optimizer.step([{"w": np.full((2, 1), np.nan, np.float32)}], 0.1)
