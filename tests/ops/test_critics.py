import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from agent.ops.critics import CategoricalCritic, project, value_bins


def target_of(value, bins):
    """At uniform logits, the gradient of a cross-entropy is 1 / count less its target."""
    logits = tf.Variable(tf.zeros([1, 1, len(bins)]))
    with tf.GradientTape() as tape:
        loss = CategoricalCritic(None, logits, bins).loss(tf.constant([[value]], tf.float32))
    return 1 / len(bins) - tape.gradient(loss, logits).numpy()[0, 0]


def test_bins_widen_with_the_value():
    assert value_bins(9, 24) == pytest.approx([-24, -15, -8, -3, 0, 3, 8, 15, 24])


@pytest.mark.parametrize(
    ("value", "sixty_fourths"),
    [(0, [0, 1, 12, 38, 12, 1, 0]), (0.5, [0, 0.5, 6.5, 25, 25, 6.5, 0.5]), (1e9, [0] * 6 + [64])],
)
def test_a_target_is_spread_over_a_few_bins_and_stays_inside_them(value, sixty_fourths):
    np.testing.assert_allclose(64 * target_of(value, range(-3, 4)), sixty_fourths, atol=1e-4)


@given(st.integers(3, 201), st.sampled_from([1, 100, 1000]), st.floats(-1, 1))
def test_the_mean_of_a_target_is_its_return(count, limit, share):
    bins, value = value_bins(count, limit), limit * share**3
    target = target_of(value, bins)
    assert target.min() > -1e-6
    assert target.sum() == pytest.approx(1, abs=1e-5)
    assert target @ bins == pytest.approx(value, abs=2e-6 * limit)


def test_projection_splits_each_return_between_its_two_nearest_atoms():
    probabilities = tf.constant([[0.5, 0.25, 0.25]] * 3)
    returns = tf.constant([[-2, 0, 2], [-0.5, 1, 2.5], [-9, -9, -9]])
    assert project(probabilities, returns, [-2.0, 0.0, 2.0]).numpy().tolist() == [
        [0.5, 0.25, 0.25],
        [0.125, 0.5, 0.375],
        [1, 0, 0],
    ]


def test_projection_agrees_with_a_loop_over_the_atoms():
    random, atoms = np.random.default_rng(0), np.linspace(-10, 10, 51)
    probabilities = random.dirichlet(np.ones(51), 8).astype("f4")
    returns = random.integers(-3, 4, (8, 1)) + random.choice([0, 0.82, 1], (8, 1)) * atoms
    expected = np.zeros((8, 51))
    for (row, column), value in np.ndenumerate(returns):
        place = (np.clip(value, -10, 10) + 10) / 0.4
        below = min(int(place), 49)
        expected[row, below] += probabilities[row, column] * (below + 1 - place)
        expected[row, below + 1] += probabilities[row, column] * (place - below)
    found = project(probabilities, returns.astype("f4"), atoms.tolist())
    assert found.numpy() == pytest.approx(expected, abs=1e-5)
