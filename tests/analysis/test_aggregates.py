import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from agent.analysis import aggregates

SCORES = st.lists(st.integers(0, 5), min_size=1, max_size=6).map(np.array)
OURS = np.array([[0.1, 0.4, 0.3, 0.9, 0.2], [1.2, 0.8, 1.0, 1.1, 3.0], [0.0, 0.5, 0.6, 0.2, 0.7]])
THEIRS = np.array([[0.2, 0.1, 0.3, 0.0, 0.5], [0.9, 1.4, 0.7, 0.6, 1.0], [0.4, 0.3, 0.8, 0.1, 0.1]])


@pytest.mark.parametrize(
    ("statistic", "methods", "value", "interval"),
    [
        (aggregates.median, [OURS], 0.4, [0.26, 0.66]),
        (aggregates.mean, [OURS], 0.7333, [0.513, 1.013]),
        (aggregates.interquartile_mean, [OURS], 0.6, [0.444, 0.767]),
        (aggregates.probability_of_improvement, [OURS, THEIRS], 0.6533, [0.44, 0.847]),
    ],
)
def test_against_figures_from_rliable(statistic, methods, value, interval):
    estimate = aggregates.estimate(statistic, *methods)
    assert estimate["value"] == pytest.approx(value, abs=1e-4)
    assert estimate["ci95"] == pytest.approx(interval, abs=0.02)


@given(SCORES, SCORES)
def test_against_the_plain_definitions(x, y):
    wins = np.mean([(a > b) + (a == b) / 2 for a in x for b in y])
    assert aggregates.probability_of_improvement([x], [y]) == pytest.approx(wins)
    evened = np.concatenate([x.repeat(2 * len(y)), y.repeat(2 * len(x))])
    trimmed = scipy.stats.trim_mean(np.concatenate([x, y]) if len(x) == len(y) else evened, 0.25)
    assert aggregates.interquartile_mean([x, y]) == pytest.approx(trimmed)


def test_resampling_stays_within_each_game():
    assert aggregates.estimate(aggregates.mean, np.array([[0, 0], [8, 8]]))["ci95"] == [4, 4]


@pytest.mark.parametrize("games", [[[0], [8]], [[0, 1], [5], [8]]])
def test_a_single_run_on_any_game_means_no_interval(games):
    scores, plenty = list(map(np.array, games)), [np.arange(5)] * len(games)
    assert aggregates.estimate(aggregates.median, scores)["ci95"] is None
    assert (
        aggregates.estimate(aggregates.probability_of_improvement, plenty, scores)["ci95"] is None
    )


def test_a_performance_profile_weighs_games_equally():
    scores = [np.array([0.0, 1, 2, 3]), np.array([2.0])]
    profile = aggregates.performance_profile(scores, np.array([-1, 0, 1.5, 2, 3]))
    assert profile.tolist() == [1, 0.875, 0.75, 0.125, 0]
