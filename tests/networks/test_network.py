import numpy as np
import pytest
import tensorflow as tf

from agent.algorithms.a2c import A2C
from agent.networks.network import Network
from agent.networks.standardizer import Standardizer
from envs import plugins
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


@pytest.mark.parametrize("xla", [True, False])
def test_one_observation_gets_the_answer_that_it_gets_in_a_batch(xla, monkeypatch):
    monkeypatch.setattr(Network, "gains_from_xla", lambda self, count: xla)
    policy = A2C.build_policy(A2C.Settings(network="cnn_compact"), Spaces((42, 42, 4), SIX))
    frames = np.random.default_rng(0).integers(256, size=(3, 42, 42, 4), dtype=np.uint8)
    alone, batch = (
        policy.act(frames[:n], policy.initial_memory(n), np.zeros(n, bool), None) for n in (1, 3)
    )
    np.testing.assert_allclose(alone.values, batch.values[:1], atol=1e-5)
    for mine, all_three in zip(alone.activations, batch.activations, strict=True):
        np.testing.assert_allclose(mine, all_three[:1], atol=1e-5)


@pytest.mark.parametrize("network", ["cnn_fast", "cnn_compact_lstm"])
def test_a_group_under_xla_gets_the_answers_of_any_other_batch(network):
    policy = A2C.build_policy(A2C.Settings(network=network, num_env=4), Spaces((42, 42, 4), SIX))
    frames = np.random.default_rng(0).integers(256, size=(3, 42, 42, 4), dtype=np.uint8)
    group, plain = (
        policy.act(frames[:n], policy.initial_memory(n), np.zeros(n, bool), None) for n in (2, 3)
    )
    for fused, expected in zip(
        [group.logits, group.values, group.memory, *group.activations],
        [plain.logits, plain.values, plain.memory, *plain.activations],
        strict=True,
    ):
        np.testing.assert_allclose(fused, expected[:2], atol=1e-5, rtol=1e-4)


def test_standardizer_uses_the_newest_frames_and_keeps_constants_finite_across_saving():
    spaces = Spaces((1, 2, 2), SIX)
    seen = np.array([[[[99, 0], [99, 50]]], [[[99, 200], [99, 50]]]], np.uint8)
    standardizer, restored = Standardizer(spaces), Standardizer(spaces)
    standardizer.absorb(standardizer.measure(seen[None]))
    restored.set_state(standardizer.get_state())
    probe = np.array([[[[0, 200], [50, 255]]]], np.uint8)
    for each in (standardizer, restored):
        assert each(probe).numpy().ravel() == pytest.approx([-0.9987, 0.9987, 0, 10], abs=1e-4)
