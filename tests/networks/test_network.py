import itertools

import numpy as np
import pytest
import tensorflow as tf

from agent import plugins
from agent.algorithms.a2c import A2C
from agent.networks.standardizer import Standardizer
from envs.protocol import Spaces

SIX = tuple("abcdef")


def build(network, shape):
    return A2C.build_network(A2C.Settings(network=plugins.name_of(network)), Spaces(shape, SIX))


def test_initial_gains():
    weights = build("mlp", (100,)).weights
    gains = {
        name: np.linalg.norm(weights[f"{name}/kernel"][:, 0]) for name in ("fc1", "policy", "value")
    }
    assert gains == pytest.approx({"fc1": 2**0.5, "policy": 0.01, "value": 1}, rel=1e-5)


def test_the_mlps_value_has_a_torso_of_its_own():
    network = build("mlp", (3,))
    with tf.GradientTape() as tape:
        values = network(tf.ones((1, 1, 3)), None, None).values
    gradients = tape.gradient(values, network.weights)
    assert gradients["fc1/kernel"] is None
    assert gradients["value_fc1/kernel"].numpy().any()


def test_it_runs_on_supplied_weights():
    network = build("mlp", (3,))
    supplied = network.weights | {"value/bias": tf.constant([5.0])}
    arguments = np.zeros((1, 1, 3), np.float32), (), [[False]]
    assert network(*arguments, weights=supplied).values.numpy().item() == 5
    assert network(*arguments).values.numpy().item() == 0


@pytest.mark.parametrize("layer_norm", [False, True])
def test_stepping_equals_unrolling_and_a_reset_forgets(layer_norm):
    network = build(lambda nn, x: nn.lstm(nn.lstm(nn.dense(x, 8), 1), 3, layer_norm), (3,))
    random = np.random.default_rng(0)
    observations = random.normal(size=(6, 2, 3)).astype(np.float32)
    first = np.zeros((6, 2), bool)
    first[3, 0] = True
    memory = initial = random.normal(size=(2, 8)).astype(np.float32)
    whole = network(observations, initial, first)
    for t in range(6):
        step = network(observations[t : t + 1], memory, first[t : t + 1])
        memory = step.memory
        np.testing.assert_allclose(step.values[0], whole.values[t], atol=1e-5)
    same = np.isclose(network(observations, 0 * initial, first).values, whole.values, atol=1e-6)
    assert same.T.tolist() == [[False] * 3 + [True] * 3, [False] * 6]


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize("network", ["cnn_fast", "cnn_compact_lstm"])
def test_an_observation_gets_the_same_answer_in_a_batch_of_any_size(network, kernels):
    config = A2C.Settings(network=network, num_env=4, kernels=kernels)
    policy = A2C.build_policy(config, Spaces((42, 42, 4), SIX))
    frames = np.random.default_rng(0).integers(256, size=(3, 42, 42, 4), dtype=np.uint8)
    *few, all_three = (
        policy.act(frames[:n], policy.initial_memory(n), np.zeros(n, bool), None) for n in (1, 2, 3)
    )
    for decision, field in itertools.product(few, ["logits", "values", "memory"]):
        found, expected = getattr(decision, field), getattr(all_three, field)
        np.testing.assert_allclose(found, expected[: len(found)], atol=1e-5, rtol=1e-4)


def test_a_policy_acts_on_its_weights_as_they_are_now():
    policy = A2C.build_policy(A2C.Settings(network="cnn_fast"), Spaces((42, 42, 4), SIX))
    inputs = np.full((1, 42, 42, 4), 200, np.uint8), None, None, None
    assert policy.snapshot().act(*inputs).values == policy.act(*inputs).values != 0
    policy.network.weights["conv1/kernel"].assign(0 * policy.network.weights["conv1/kernel"])
    assert policy.snapshot().act(*inputs).values == policy.act(*inputs).values == 0


def test_standardizer_uses_the_newest_frames_and_keeps_constants_finite_across_saving():
    spaces = Spaces((1, 2, 2), SIX)
    seen = np.array([[[[99, 0], [99, 50]]], [[[99, 200], [99, 50]]]], np.uint8)
    standardizer, restored = Standardizer(spaces), Standardizer(spaces)
    standardizer.absorb(standardizer.measure(seen[None]))
    restored.set_state(standardizer.get_state())
    probe = np.array([[[[0, 200], [50, 255]]]], np.uint8)
    for each in (standardizer, restored):
        assert each(probe).numpy().ravel() == pytest.approx([-0.9987, 0.9987, 0, 10], abs=1e-4)
