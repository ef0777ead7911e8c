import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from agent.ops.returns import (
    bootstrap_time_limits,
    discount_with_dones,
    generalized_advantages,
    lambda_returns,
)


def test_discounting_stops_at_a_done():
    assert discount_with_dones([1, 1, 1], [0, 1, 0], 0.5).numpy().tolist() == [1.5, 1, 1]


def test_discounting_starts_from_the_bootstrap():
    assert discount_with_dones([1, 1], [0, 0], 0.5, 8.0).numpy().tolist() == [3.5, 5]


def test_unequal_lengths_are_an_error():
    with pytest.raises(ValueError, match="differ in shape"):
        discount_with_dones([1, 1, 1], [0, 1], 0.5)


def test_advantages_neither_reward_dying_nor_leak_across_an_end():
    advantages = generalized_advantages([0.0, 4.0], [1, 0], [0, 0, 0], 0.5, 1.0)
    assert advantages.numpy().tolist() == [0, 4]


def test_returns_are_differentiable():
    rewards = tf.Variable([1.0, 1.0])
    with tf.GradientTape() as tape:
        first = generalized_advantages(rewards, [0, 0], [0, 0, 0], 0.5, 1.0)[0]
    assert tf.convert_to_tensor(tape.gradient(first, rewards)).numpy().tolist() == [1, 0.5]


def test_a_time_limit_is_bootstrapped():
    rewards = bootstrap_time_limits([0.0, 0.0], [False, True], tf.constant([7.0, 2.0]), 0.5)
    assert discount_with_dones(rewards, [0, 1], 0.5, 100.0).numpy().tolist() == [0.5, 1]


@given(st.integers(1, 6), st.floats(0, 1), st.floats(0, 1), st.integers(0, 99))
def test_advantages_equal_the_sum_that_defines_them(steps, gamma, lam, seed):
    random = np.random.default_rng(seed)
    rewards, values = random.normal(size=(steps, 2)), random.normal(size=(steps + 1, 2))
    dones = random.random((steps, 2)) < 0.3
    expected = np.zeros((steps, 2))
    for start, game in np.ndindex(steps, 2):
        for t in range(start, steps):
            future = 0 if dones[t, game] else values[t + 1, game]
            error = rewards[t, game] + gamma * future - values[t, game]
            expected[start, game] += (gamma * lam) ** (t - start) * error
            if dones[t, game]:
                break
    found = generalized_advantages(tf.constant(rewards), dones, tf.constant(values), gamma, lam)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_lambda_returns_stop_at_an_episodes_end_and_keep_the_value_on_truncation():
    values, never = np.array([[10, 20, 30, 40]] * 3, "f4").T, np.zeros((3, 3), bool)
    terminated, truncated = never.copy(), never.copy()
    terminated[1, 1] = truncated[1, 2] = True
    returns = lambda_returns(np.ones((3, 3), "f4"), values, terminated, truncated, 0.5, 0.5)
    assert returns.numpy().T.tolist() == [[9.4375, 13.75, 21], [6.25, 1, 21], [11, 20, 21]]
