import json

import numpy as np
import pytest

from agent.config.settings import Config
from agent.interfaces import FinishedEpisode
from agent.scores.stats import RunStats
from agent.training.callbacks.alarms import Alarms


def games_without_learning(at_once, seed):
    """Scores, lengths and ends, in the order of the ends. A point takes time; the mean is 1.3."""
    scores = np.random.default_rng(seed).poisson(1.3, (at_once, 400 // at_once + 10))
    lengths = 125 + 45 * scores
    ends = at_once * lengths.cumsum(axis=1)
    order = np.argsort(ends, axis=None, kind="stable")
    return np.array([each.ravel()[order] for each in (scores, lengths, ends)]).T.tolist()


def stats_after(games, at_once):
    stats = RunStats(at_once)
    for score, length, end in games:
        stats.count_update(end, 1.0, [FinishedEpisode(score, length, False)], {})
    return stats


@pytest.mark.parametrize(("at_once", "played"), [(16, 26), (32, 52), (32, 70)])
def test_the_score_of_an_agent_that_does_not_learn_is_its_mean(at_once, played):
    runs = [stats_after(games_without_learning(at_once, s)[:played], at_once) for s in range(100)]
    assert np.mean([stats.mean_score for stats in runs]) < 1.2
    assert np.mean([stats.score for stats in runs]) == pytest.approx(1.3, abs=0.07)
    assert np.mean([stats.current_score for stats in runs]) == pytest.approx(1.3, abs=0.12)


@pytest.mark.parametrize(
    ("at_once", "played", "length", "count"),
    [(1, 4, 10, 4), (1, 60, 10, 10), (16, 60, 10, 16), (16, 300, 10, 30), (16, 5000, 1, 100)],
)
def test_the_current_score_is_of_the_last_tenth_of_the_steps(at_once, played, length, count):
    stats = stats_after([(n, length, n * length) for n in range(1, played + 1)], at_once)
    assert (stats.current_episodes, stats.current_score) == (count, played - (count - 1) / 2)


def test_it_is_the_plain_mean_after_the_opening_and_where_only_whole_games_are_played():
    stats = stats_after(games_without_learning(16, 0)[:133], 16)
    assert stats.score == stats.mean_score
    assert stats_after([(1, 10, 10), (2, 20, 30), (6, 60, 90)], 16).score == 3


def test_it_resumes():
    games = games_without_learning(16, 0)[:30]
    resumed = RunStats(16)
    resumed.set_state(json.loads(json.dumps(stats_after(games[:-1], 16).get_state())))
    resumed.count_update(games[-1][2], 1.0, [FinishedEpisode(*games[-1][:2], False)], {})
    assert resumed.score == stats_after(games, 16).score != resumed.mean_score


def test_no_warning_comes_of_short_games_ending_first():
    config, stats = Config(env="breakout", num_timesteps=1_000_000, num_env=64), RunStats(64)
    stats.count_update(340_000, 1.0, [FinishedEpisode(0, 5000, False)] * 8, {})
    assert Alarms(config, 4).check(stats) == []
    stats.count_update(350_000, 1.0, [FinishedEpisode(0, 5000, False)] * 90, {})
    assert "still the random policy's" in Alarms(config, 4).check(stats)[0]
