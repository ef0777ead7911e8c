"""The kernels on random graphs, shapes and frames. TensorFlow is the reference."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.backend.compilation import compiled
from agent.networks import torsos
from agent.networks.builder import Builder
from agent.networks.graph import stem_places
from agent.networks.network import Network
from agent.ops.statistics import Moments
from envs.protocol import Spaces

SEEDS = st.integers(0, 10**6)


def random_graph(random, shape):
    nn = Builder(shape, 2)

    def window(x):
        padding = str(random.choice(["valid", "same"]))
        size = random.integers(1, 1 + (6 if padding == "same" else min(5, *x.shape[:2])))
        return {"size": int(size), "stride": int(random.choice([1, 1, 2, 3])), "padding": padding}

    def conv(x):
        return nn.conv(x, int(random.choice([1, 3, 8, 16, 22, 32, 33, 64, 70])), **window(x))

    steps = [
        conv,
        nn.relu,
        nn.relu,
        nn.coordinates,
        lambda x: nn.pool(x, **window(x)),
        lambda x: nn.pool(x, kind="mean", **window(x)),
        lambda x: x + nn.conv(nn.relu(x), x.shape[2], 3, padding="same"),
        lambda x: x + x,
        lambda x: conv(nn.tanh(x)),  # the kernels end here
    ]
    for branch in range(random.integers(1, 3)):
        x = conv(nn.observation)
        for depth in range(random.integers(6)):
            if random.random() < 0.2:
                nn.head(f"side_{branch}_{depth}", x)
            x = steps[random.integers(len(steps))](x)
        nn.head(f"end_{branch}", x)
    return nn.graph()


def moving_frames(random, steps, sequences, shape):
    """A background, on which nothing, a pixel, a block or everything changes from step to step."""
    frames = np.tile(random.integers(256, size=shape, dtype=np.uint8), (steps, sequences, 1, 1, 1))
    for step, sequence in np.ndindex(steps, sequences):
        y, x, channel = map(random.integers, shape)
        side = random.choice([0, 1, 1, 3, 99])
        block = frames[step:, sequence, y : y + side, x : x + side, channel]
        block[:] = random.integers(256, size=block.shape[1:])
    return frames


def both_networks(random, graph, shape, games=0, standardize=True):
    spaces = Spaces(shape, ("a", "b"), own_actions=(("a", "b"),) * games)
    ours, reference = (Network(graph, spaces, 0, standardize, kernels=on) for on in (True, False))
    for name, weight in ours.weights.items():
        if name.endswith("bias"):
            weight.assign(0.3 * random.normal(size=weight.shape))
    reference.weights, reference.standardizer = ours.weights, ours.standardizer
    if standardize:
        size = spaces.statistics_shape
        ours.standardizer.absorb(
            Moments(9, random.uniform(0, 255, size), random.uniform(0, 3000, size))
        )
    assert ours.stem
    assert not reference.stem
    return ours, reference


def random_case(seed):
    random = np.random.default_rng(seed)
    shape = *random.integers(1, 24, 2).tolist(), int(random.integers(1, 7))
    games, standardize = int(random.choice([0, 0, 3])), random.random() < 0.7
    ours, reference = both_networks(random, random_graph(random, shape), shape, games, standardize)
    frames = moving_frames(random, *random.integers(1, 5, 2), shape)
    game_ids = random.integers(games, size=frames.shape[:2], dtype=np.int32) if games else None
    return ours, reference, frames, game_ids


def heads_and_gradients(network, frames, game_ids=None):
    with tf.GradientTape() as tape:
        heads = network(frames, game_ids=game_ids).heads
        random = np.random.default_rng(0)
        loss = sum(tf.reduce_sum(each * random.normal(size=each.shape)) for each in heads.values())
    return heads | tape.gradient(loss, network.weights)


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    for name, each in expected.items():
        assert np.abs(found[name] - each).max() <= 1e-4 * np.abs(each).max() + 1e-5, name


@settings(max_examples=60)
@given(SEEDS)
def test_outputs_and_gradients_are_tensorflows(seed):
    ours, reference, *inputs = random_case(seed)
    assert_close(heads_and_gradients(ours, *inputs), heads_and_gradients(reference, *inputs))


@given(SEEDS)
def test_a_frames_output_has_the_same_bits_whatever_came_before_it(seed):
    network, _, frames, game_ids = random_case(seed)
    games = np.zeros(frames.shape[:2], int) if game_ids is None else game_ids

    def fresh():
        return network.stem.snapshot(network.scaling, network.weights)

    together, _ = fresh().forward(frames, games, keep=True)
    frames, games = frames.reshape(-1, 1, 1, *frames.shape[2:]), games.reshape(-1, 1, 1)
    remembering = fresh()
    for n in np.random.default_rng(seed).permutation(len(frames)):
        for stem in (fresh(), remembering):
            assert (
                stem.forward(frames[n], games[n], keep=False)[0].tobytes() == together[n].tobytes()
            )


def torso(name, shape):
    nn = Builder(shape, 2)
    nn.head("end", getattr(torsos, name)(nn, nn.observation))
    return nn.graph()


@pytest.mark.parametrize(
    ("name", "shape"),
    [("cnn", (84, 84, 4)), ("cnn_global", (42, 42, 6)), ("impala_cnn", (20, 70, 4))],
)
def test_every_convolution_of_our_networks_runs_in_the_kernels(name, shape):
    random, graph = np.random.default_rng(0), torso(name, shape)
    ours, reference = both_networks(random, graph, shape)
    assert not ours.convolves_in_tensorflow
    assert reference.convolves_in_tensorflow
    frames = moving_frames(random, 3, 2, shape)
    assert_close(heads_and_gradients(ours, frames), heads_and_gradients(reference, frames))


def small(shape=(8, 8, 1)):
    nn = Builder(shape, 2)
    x = nn.relu(nn.conv(nn.relu(nn.conv(nn.observation, 4, 3)), 4, 2, stride=2))
    nn.head("end", nn.tanh(nn.dense(x, 3)))
    return both_networks(np.random.default_rng(0), nn.graph(), shape)


def test_only_what_depends_on_a_changed_pixel_is_computed_again():
    network, _ = small()
    frames, games = np.zeros((3, 1, 8, 8, 1), np.uint8), np.zeros((3, 1), int)
    frames[2, 0, 0, 7] = 1
    stem = network.stem.snapshot(network.scaling, network.weights)
    # Rows of the frame, and pixels of the two layers.
    assert stem.forward(frames, games, keep=True)[1].changes.sum(axis=1).tolist() == [
        8 + 36 + 9,
        0,
        3,
    ]


def test_a_second_derivative_in_a_compiled_graph_is_tensorflows():
    frames = moving_frames(np.random.default_rng(0), 2, 2, (8, 8, 1))

    def second_derivative(network):
        def trace(frames):
            with tf.GradientTape() as outer:
                with tf.GradientTape() as inner:
                    loss = tf.reduce_sum(tf.square(network(frames).heads["end"]))
                norm = tf.linalg.global_norm([*inner.gradient(loss, network.weights).values()])
            return outer.gradient(norm, network.weights)

        return compiled(trace, network.observation_spec(None, None))(frames)

    assert_close(*map(second_derivative, small()))


def test_a_shape_that_does_not_fit_never_reaches_a_kernel():
    network, _ = small()
    stem = network.stem.snapshot(network.scaling, network.weights)
    frames, games = np.zeros((1, 2, 8, 8, 1), np.uint8), np.zeros((1, 2), int)
    for bad in (frames[:, :, :7], frames[:, :1], frames.astype("f4")):
        with pytest.raises(ValueError, match="expected uint8 frames"):
            stem.forward(bad, games, keep=False)
    with pytest.raises(ValueError, match="a game's number must be from 0 to 0"):
        stem.forward(frames, games + 1, keep=False)
    outputs, tape = stem.forward(frames, games, keep=False)
    with pytest.raises(ValueError, match="the same forward pass"):
        stem.backward(frames, games, tape, outputs)
    assert stem.forward(frames[:0], games[:0], keep=True)[0].shape == (0, 36)


def test_a_graph_that_does_not_begin_with_a_convolution_is_left_to_tensorflow():
    nn = Builder((8, 8, 1), 2)
    nn.head("end", nn.conv(nn.pool(nn.observation, 2), 4, 3))
    assert stem_places(nn.graph()) == []
