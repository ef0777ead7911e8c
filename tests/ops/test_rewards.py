import numpy as np
import pytest

from agent.ops.rewards import RewardScale


def measured(scale, rewards, gamma=0.5):
    rewards = np.array(rewards, "f4")
    scale.absorb(rewards, np.zeros(rewards.shape, bool), gamma, 0.0)
    return scale(rewards)


def test_root_rewards_keep_their_order_on_any_scale():
    scaled = measured(RewardScale(1, root=True), [[100], [100], [-900], [500], [0]])
    assert scaled.ravel() == pytest.approx([0.5, 0.5, -1.5, 1.25**0.5, 0])  # the mean size is 400


def test_rewards_shrink_until_their_discounted_sum_fits():
    assert measured(RewardScale(1, False, limit=100), [[40], [80]]).ravel().tolist() == [40, 80]
    assert measured(RewardScale(1, False, limit=100), [[200], [300]]).ravel().tolist() == [50, 75]


def test_a_sum_goes_on_in_the_next_rollout_and_ends_with_its_episode():
    scale, rewards = RewardScale(1, False, limit=1), np.ones((2, 1), "f4")
    sums = scale.absorb(rewards, np.array([[True], [False]]), 1.0, 0.0)
    scale.absorb(rewards, np.array([[False], [True]]), 1.0, sums)
    assert scale.divisors == [3]


def test_each_game_has_its_own_scale():
    assert measured(RewardScale(2, root=True), [[4, 900, 4, 900]]).tolist() == [[1, 1, 1, 1]]
