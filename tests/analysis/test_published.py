import csv
import io

import numpy as np
import pytest

from agent.analysis import formats, results
from agent.analysis.published import matching_point, published_curves
from envs.scores import SUBSETS, game_sets
from tests.analysis.folders import write_evaluation, write_run, write_seeds

ATARI_100K = {"steps": 100_000, "fire_reset": False}


def published(tmp_path, **settings):
    """The steps and score of each published agent that is set beside a run on Breakout."""
    rows = results.report(write_run(tmp_path, 3, env="breakout", **settings)).figures["published"]
    return {row["agent"]: (row["agent_steps"], row["score"]) for row in rows if row["agent_steps"]}


@pytest.mark.parametrize(
    ("settings", "steps", "scores"),
    [
        (ATARI_100K, 100_000, {"DER": 1.9, "DrQ": 16.1, "SPR": 17.1, "BBF": 357.0}),
        ({"steps": 100_000, "sticky": 0.25}, 100_000, {"BBF": 281.0}),
        ({"steps": 10_000_000}, 10_000_000, {"A2C": 275.0, "ACKTR": 449.8, "PPO": 239.9}),
    ],
)
def test_each_protocol_gets_the_agents_that_played_by_it(settings, steps, scores, tmp_path):
    assert published(tmp_path, **settings) == {name: (steps, s) for name, s in scores.items()}


@pytest.mark.parametrize(
    ("steps", "quoted"),
    [
        (125_000, None),
        (130_000, 250_000),
        (540_000, 500_000),
        (560_000, 1_000_000),
        (60_000_000, None),
        (20_000_000, None),
    ],
)
def test_a_published_agent_trained_about_as_long_or_under_twice_as_long(steps, quoted, tmp_path):
    assert published(tmp_path, sticky=0.25, steps=steps).get("Rainbow", [None])[0] == quoted


@pytest.mark.parametrize(("steps", "said"), [(20_000, True), (100_000, False)])
def test_a_report_says_why_it_shows_no_published_agent(steps, said, tmp_path):
    published(tmp_path, sticky=0.25, steps=steps)
    assert ("No published agent is shown" in results.report(tmp_path).text) == said


def test_sticky_runs_get_dopamine_bbf_and_dreamer_with_what_differs(tmp_path):
    agents = published(tmp_path, sticky=0.25, steps=1_000_400, num_timesteps=1_000_000)
    assert list(agents) == ["DQN", "Rainbow", "IQN", "BBF", "DreamerV3"]
    result = results.report(tmp_path)
    assert [row["score"] for row in result.figures["dopamine"]] == [6.7, 15.6, 31.6]
    assert "Steps 1M 1M 1M 1M 1M 1M Breakout 1.7 30.5 6.7 15.6" in " ".join(result.text.split())
    assert "Unlike here: no no-op starts, no FIRE to serve, a lost life does not" in result.text
    assert result.figures["published_sources"]["dreamerv3"].endswith("all 18 actions.")
    rules = {"noop_max": 0, "fire_reset": False, "terminal_on_life_loss": False}
    published(tmp_path, sticky=0.25, steps=1_000_000, **rules)
    assert "Unlike" not in results.report(tmp_path).figures["published_sources"]["dopamine"]


@pytest.mark.parametrize(
    ("rule", "agents"),
    [
        ({"sticky": 0.1}, []),
        ({"mode": 4}, []),
        ({"frame_skip": 5}, []),
        ({"max_frames": 18_000}, []),
        ({"full_action_space": True}, ["DreamerV3"]),
    ],
)
def test_an_agent_is_not_quoted_under_other_rules(rule, agents, tmp_path):
    assert list(published(tmp_path, **{"sticky": 0.25, "steps": 10**6} | rule)) == agents


@pytest.mark.parametrize(
    ("agent", "mean", "median"),
    [("DER", 0.285, 0.161), ("DrQ", 0.357, 0.268), ("SPR", 0.704, 0.415)],
)
def test_the_26_games_give_the_aggregates_that_the_papers_report(agent, mean, median, tmp_path):
    for game in game_sets()["atari100k"]:
        write_seeds(tmp_path, "ours", game, [1], **ATARI_100K)
    found = results.report(tmp_path).figures["published_aggregates"][agent]
    assert [found[name]["value"] for name in ("mean", "median")] == pytest.approx(
        [mean, median], abs=0.001
    )


def test_aggregates_cover_the_same_games_in_every_column(tmp_path):
    for game, score in {"qbert": 1152.9, "amidar": 188.6}.items():  # DER's own scores
        write_seeds(tmp_path, "DER", game, [score], **ATARI_100K)
    figures = results.report(tmp_path).figures
    assert figures["published_aggregates"]["DER"] == figures["aggregates"]["DER"]
    text = " ".join(formats.as_text(figures).split())
    assert "Game Random* Human* DER* DrQ* SPR* BBF* DER Steps" in text
    assert "IQM 0.00 1.00 0.09 0.05 0.07 0.22 0.09" in text
    write_seeds(tmp_path, "DER", "tennis", [0], **ATARI_100K)  # not one of the 26
    assert list(results.report(tmp_path).figures["published_aggregates"]) == ["Random", "Human"]


def test_published_scores_change_nothing_else_in_a_report(tmp_path):
    write_seeds(tmp_path, "a", "pong", range(-20, -15), **ATARI_100K)
    write_seeds(tmp_path, "b", "pong", range(-10, -5), alg="ppo", **ATARI_100K)
    beside, alone = (results.report(tmp_path, published=on).figures for on in (True, False))
    assert beside["winner"] == "b"  # although BBF scores more
    differing = {key for key in beside if beside[key] != alone[key]}
    assert differing == {"published", "published_aggregates", "published_sources"}


@pytest.mark.parametrize("suffix", ["txt", "md", "html", "tex", "csv", "json"])
def test_every_format_has_the_score_the_credit_and_the_difference(suffix, tmp_path):
    out = tmp_path / f"report.{suffix}"
    results.report(write_run(tmp_path / "run", 3, env="amidar", steps=100_000), out=out)
    for words in ("188.6", "van Hasselt et al. 2019", "Unlike here: no FIRE to serve."):
        assert words in out.read_text()
    if suffix == "csv":
        rows = [row[:5] for row in csv.reader(io.StringIO(out.read_text()))]
        assert ["published_score", "Amidar", "DER*", "", "188.6"] in rows


def test_training_scores_are_said_to_trail_the_published_evaluations(tmp_path):
    write_evaluation(write_run(tmp_path, 3, **ATARI_100K), 5, agent_steps=100_000)
    assert "trail an evaluation" in results.report(tmp_path).text
    evaluated = results.report(tmp_path, score="evaluation").text
    assert "DER*" in evaluated
    assert "trail an evaluation" not in evaluated


@pytest.mark.parametrize(
    ("agent", "steps", "median"), [("DQN", 5e6, 0.25), ("Rainbow", 2e6, 0.26), ("IQN", 2e6, 0.47)]
)
def test_the_estimated_median_of_dopamines_own_scores(agent, steps, median, tmp_path):
    for game in SUBSETS["atari10"]:
        _, score = matching_point(published_curves(game)["dopamine", agent], steps)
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
