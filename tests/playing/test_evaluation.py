import pytest

from agent.experience.random_policy import RandomPolicy
from agent.interfaces import FinishedEpisode
from agent.playing.evaluation import play_episodes, summarize
from agent.playing.loading import load_policy
from envs.protocol import GameSpec
from tests.envs.test_vector import vector
from tests.helpers import latest


def games(*scores):
    return [FinishedEpisode(score, 10, score > 2) for score in scores]


def test_summary():
    summary = summarize(games(1, 2, 3), GameSpec("pong"), greedy=False)
    assert (summary["mean"], summary["std"], summary["capped"]) == (2, 1, 1)
    assert summary["ci95"] == pytest.approx([2 - 2.48414, 2 + 2.48414], abs=1e-5)


def test_only_whole_games_have_a_human_normalised_score():
    whole, capped = (summarize(games(1, top), GameSpec("pong"), greedy=False) for top in (2, 3))
    assert whole["human_normalized"] == pytest.approx(22.2 / 35.3)
    assert capped["human_normalized"] is None


def test_one_game_has_no_interval_and_an_unrated_game_no_normalised_score():
    summary = summarize(games(1), GameSpec("tetris"), greedy=False)
    assert (summary["std"], summary["ci95"], summary["human_normalized"]) == (None, None, None)
    assert summarize(games(1, 1), GameSpec("pong"), greedy=False)["ci95"] is None


def test_repeats_of_a_greedy_policy_do_not_narrow_the_interval():
    def width(spec):
        low, high = summarize(games(*[0, 1] * 150), spec, greedy=True)["ci95"]
        return high - low

    assert width(GameSpec("pong")) == pytest.approx(0.374, abs=0.001)  # as for 30 games
    assert width(GameSpec("pong", sticky=0.25)) == pytest.approx(0.114, abs=0.001)


@pytest.mark.slow
def test_results_on_assault_do_not_depend_on_how_many_play_at_once(assault_run):
    policy = load_policy(latest(assault_run))
    results = []
    for count in (1, 3):
        with vector(GameSpec("assault", frame_size=42), count=count, groups=count, workers=2) as v:
            results.append(play_episodes(policy, v, episodes=4, seed=0))
    assert results[0] == results[1]
    assert len(set(results[0])) == 4


def test_a_longer_list_begins_with_the_shorter_one_and_seeds_differ():
    with vector(GameSpec("CartPole-v1", atari=False), count=2) as v:
        short, long, other = (
            play_episodes(RandomPolicy(2), v, *request) for request in ((5, 0), (9, 0), (5, 1))
        )
    assert short == long[:5] != other
