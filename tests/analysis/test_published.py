import numpy as np
import pytest

from agent.analysis import results
from agent.analysis.published import dopamine_curves, first_point_from
from envs.scores import SUBSETS
from tests.analysis.folders import write_run, write_seeds


def published(tmp_path, **settings):
    figures = results.report(write_run(tmp_path, 3, env="breakout", **settings)).figures
    return [(row["agent"], row["agent_steps"], row["score"]) for row in figures["dopamine"]]


def test_dopamine_is_quoted_after_no_less_training_than_the_run_had(tmp_path):
    expected = [("DQN", 1_000_000, 6.7), ("Rainbow", 1_000_000, 15.6), ("IQN", 1_000_000, 31.6)]
    assert published(tmp_path, sticky=0.25, steps=600_000) == expected
    assert published(tmp_path, sticky=0.25, steps=1_000_400, num_timesteps=1_000_000) == expected
    assert published(tmp_path, sticky=0.25, steps=60_000_000)[0] == ("DQN", 50_000_000, 96.2)
    text = results.report(tmp_path).text
    assert "Breakout 50,000,000 96.2 120.1 79.5" in " ".join(text.split())
    assert "no FIRE to serve" in text


@pytest.mark.parametrize(
    "rule", [{"sticky": 0.0}, {"mode": 4}, {"full_action_space": True}, {"frame_skip": 5}]
)
def test_dopamine_is_not_quoted_under_other_rules(rule, tmp_path):
    assert published(tmp_path, **{"sticky": 0.25} | rule) == []


@pytest.mark.parametrize(
    ("agent", "steps", "median"), [("DQN", 5e6, 0.25), ("Rainbow", 2e6, 0.26), ("IQN", 2e6, 0.47)]
)
def test_the_estimated_median_of_dopamines_own_scores(agent, steps, median, tmp_path):
    for game in SUBSETS["atari10"]:
        _, score = first_point_from(dopamine_curves(game)[agent], steps)
        write_seeds(tmp_path, "whole", game, [score])
        if game in SUBSETS["atari5"]:
            write_seeds(tmp_path, "half", game, [score + 0.01], lr=0.1)
    write_seeds(tmp_path, "one", "qbert", [500], lr=0.2)
    found = results.report(tmp_path).figures["estimated_medians"]
    assert {m: list(each) for m, each in found.items()} == {
        "whole": ["atari5", "atari10"],
        "half": ["atari5"],
    }
    assert "extrapolated" in results.report(tmp_path, methods="whole").text
    assert found["whole"]["atari10"]["value"] == pytest.approx(median, abs=0.005)


@pytest.mark.parametrize(("games", "score"), [(50, 47), (2000, 1949.5)])
def test_the_yardsticks_score_is_of_the_last_tenth_or_100_games(games, score, tmp_path):
    write_run(tmp_path, *range(games), steps=10**6)
    report = results.report(tmp_path, score="last_tenth")
    assert report.figures["runs"][0]["final_score"] == score
    assert "in its last tenth" in report.text


def test_a_plot_draws_the_yardstick_as_far_as_the_run_goes(tmp_path, monkeypatch):
    curves = {"pong": np.array([[400, 900, 2000], [-20, -5, 18]])}
    monkeypatch.setattr("agent.analysis.plots.yardstick_curves", lambda: curves)
    write_run(tmp_path, -21, -20)
    plain, beside = (results.plot(tmp_path, yardstick=on).axes[0].lines for on in (False, True))
    assert len(beside) == len(plain) + 1
    assert beside[-1].get_xydata().tolist() == [[400, -20], [900, -5]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"env": "tennis"}, "Tennis: there is one only for"),
        ({"env": "breakout", "mode": 4, "steps": 500_000}, "Breakout: there is one only for"),
        ({"env": "breakout"}, "Breakout: it is a curve of the score by steps or frames, from step"),
    ],
)
def test_a_yardstick_that_is_not_drawn_is_explained(settings, cause, tmp_path, capsys):
    results.plot(write_run(tmp_path, 1, **settings), yardstick=True)
    assert f"no yardstick is drawn for {cause}" in capsys.readouterr().err
