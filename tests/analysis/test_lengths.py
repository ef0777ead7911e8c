"""Runs are compared after equal training."""

import pytest

from agent.analysis.results import report
from tests.analysis.folders import (
    SB3,
    cells,
    write_evaluation,
    write_monitor,
    write_rising,
    write_run,
)


def write_two_methods(folder, steps_of_weak=100_000, last_of_weak=30, **options):
    for seed in range(1, 6):
        write_rising(folder / f"strong_{seed}", 300 + seed, **options)
        write_rising(folder / f"weak_{seed}", last_of_weak + seed, steps_of_weak, **options)


@pytest.mark.parametrize(
    ("tag", "score"), [("rollout/ep_rew_mean", "training"), ("eval/mean_reward", "evaluation")]
)
@pytest.mark.parametrize(
    ("last", "steps", "weak", "fate"),
    [
        (390, 1_000_000, (34, 6), "cut to"),
        (5, 30_000, (33, 5), "left out"),
        (9, 600_000, (33, 5), "left out"),
    ],
    ids=["long", "given up", "long, and last logged at 60,000"],
)
def test_one_odd_run_decides_nothing(last, steps, weak, fate, tag, score, tmp_path):
    write_two_methods(tmp_path, tag=tag)
    write_rising(tmp_path / "weak_6", last, steps, tag)
    result = report(tmp_path, env="Breakout", score=score)
    assert cells(result) == {("Breakout", "strong"): (303, 5), ("Breakout", "weak"): weak}
    assert result.figures["winner"] == "strong"
    (warning,) = result.figures["warnings"]
    assert warning.startswith(fate)
    assert f"weak_6 ({steps:,} steps, against 100,000)" in warning


def test_a_method_that_trained_longer_is_cut_unless_whole_runs_are_asked_for(tmp_path):
    write_two_methods(tmp_path, 1_000_000, 400)
    assert report(tmp_path, env="Breakout").figures["winner"] == "strong"
    whole = report(tmp_path, env="Breakout", whole_runs=True)
    assert cells(whole)["Breakout", "weak"] == (403, 5)
    assert "it trained for 1,000,000 steps on Breakout, and strong for 100,000" in whole.verdict


def test_starts_that_were_given_up_do_not_outvote_the_run_that_finished(tmp_path):
    for start, steps in enumerate([2_000, 7_000, 30_000, 100_000]):
        write_rising(tmp_path / f"m_{start}", steps / 1000, steps)
    assert cells(report(tmp_path, env="Pong")) == {("Pong", "m"): (100, 1)}


def test_a_run_that_is_cut_is_scored_by_its_games_until_then(tmp_path):
    write_run(tmp_path / "a", 1, 2, method="a", num_timesteps=1000)
    write_run(tmp_path / "b", 3, 5, 20, 21, method="b", steps=2000, num_timesteps=2000)
    result = report(tmp_path)
    assert cells(result) == {("Pong", "a"): (1.5, 1), ("Pong", "b"): (4, 1)}
    assert [run["agent_steps"] for run in result.figures["runs"]] == [1000, 1000]
    assert "before the end of their schedules: b on Pong (a budget of 2,000)" in result.text
    assert cells(report(tmp_path, score="last_tenth"))["Pong", "b"] == (5, 1)


def test_an_evaluation_cannot_be_cut(tmp_path):
    for seed, (method, steps) in enumerate([("a", 1000), ("a", 1000), ("a", 9000), ("b", 5000)]):
        run = write_run(tmp_path / str(seed), 0, method=method, seed=seed, steps=steps)
        write_evaluation(run, seed, steps)
    assert cells(report(tmp_path, score="evaluation")) == {
        ("Pong", "a"): (0.5, 2),
        ("Pong", "b"): (3, 1),
    }


def test_frames_are_not_taken_for_longer_training(tmp_path):
    write_monitor(tmp_path / "steps", [(-21, 900, 1), (-19, 900, 2)])
    write_monitor(tmp_path / "frames", [(-21, 3600, 1), (-17, 3600, 2)], heading=SB3)
    asked, told = report(tmp_path), report(tmp_path, length_unit="frames")
    expected = {("Pong", "frames"): (-19, 1), ("Pong", "steps"): (-20, 1)}
    assert cells(asked) == cells(told) == expected
    assert "the steps of frames on Pong are unknown: give --length_unit" in asked.text
    assert told.figures["warnings"] == []


def test_longer_training_wins_nothing_when_the_unit_is_unknown(tmp_path):
    for seed in range(5):
        for name, games in ("short", 2), ("long", 20):
            rows = [(n + seed / 10, 900, n) for n in range(games)]
            write_monitor(tmp_path / f"sb3/{name}_{seed}", rows, heading=SB3)
        write_monitor(tmp_path / f"baselines_{seed}", [(-20 + seed, 900, 1)])
    assert cells(report(tmp_path / "sb3"))["Pong", "long"] == (pytest.approx(0.7), 5)
    assert "18,000 steps or frames" in report(tmp_path / "sb3", whole_runs=True).verdict
    assert "without --length_unit" in report(tmp_path, methods="long,baselines").verdict


def test_logs_of_an_unknown_unit_are_compared_within_their_method(tmp_path):
    for name, games in {"a_1": 4, "a_2": 4, "a_3": 1, "a_4": 8, "b_1": 2}.items():
        rows = [(n, 900, n + int(name[-1])) if n else (int(name[-1]), 900, 0) for n in range(games)]
        write_monitor(tmp_path / name, rows, heading=SB3, env="ALE/Pong-v5")
    result = report(tmp_path)
    assert cells(result) == {("Pong", "a"): (pytest.approx(25 / 12), 3), ("Pong", "b"): (1, 1)}
    assert "a_3 (900 steps or frames, against 3,600)" in result.text


def test_a_runs_length_may_have_points_between_its_thousands(tmp_path):
    (tmp_path / "progress.csv").write_text("steps;eprewmean\n10.000;1,5\n20.000;2,5\n")
    (run,) = report(tmp_path, env="Pong").figures["runs"]
    assert (run["agent_steps"], run["final_score"]) == (20_000, 2.5)
