"""Which folders are runs, and which log gives a run's score."""

import numpy as np
import pytest

from agent.analysis.results import report
from agent.errors import BadInput
from tests.analysis.folders import cells, write_events, write_rising, write_run, write_scores


def scores(folder, **flags):
    result = report(folder, env="Pong", **flags)
    by_method = {method: score for (_, method), (score, _) in cells(result).items()}
    return by_method, " ".join(result.figures["warnings"])


def write_archive(folder, score):
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "evaluations", timesteps=[100_000], results=[[score]])


def test_an_experiment_that_was_started_twice_has_one_run(tmp_path):
    write_rising(tmp_path / "DQN_1", 1, 2_000)
    write_rising(tmp_path / "DQN_2", 20)
    write_archive(tmp_path, 30)
    found, warnings = scores(tmp_path)
    assert found == {"DQN": 20}
    assert f"it has runs below it: the logs in {tmp_path} itself" in warnings
    assert "DQN_1 (2,000 steps, against 100,000)" in warnings


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ({"small": 30, "large": 200}, {"small": 30, "large": 200}),
        ({"PPO_1": 30}, {"study": 30}),
        ({".": 30}, {"study": 30}),
    ],
    ids=["above two runs", "above one", "beside its events"],
)
def test_a_few_stray_games_replace_no_long_run(runs, expected, tmp_path):
    study = write_scores(tmp_path / "study", 90, 100, 110)
    for name, last in runs.items():
        write_rising(study / name, last)
    found, warnings = scores(study)
    assert found == expected
    assert warnings.startswith("left out")
    assert f" in {study}" in warnings
    assert scores(study / "0.monitor.csv") == ({"study": 100}, "")


def test_monitor_files_above_two_runs_name_their_game(tmp_path):
    write_scores(tmp_path, 90, env="BreakoutNoFrameskip-v4")
    for seed in (1, 2):
        write_rising(tmp_path / f"PPO_{seed}", seed)
    assert cells(report(tmp_path)) == {("Breakout", "PPO"): (1.5, 2)}


def test_a_runs_own_folders_of_losses_and_evaluations_are_part_of_it(tmp_path):
    run = write_scores(tmp_path / "m", *[5] * 100)
    write_rising(run / "tb/PPO_1", 4)
    write_rising(run / "tb/losses", 1, tag="loss")
    write_archive(write_scores(run / "eval", 9), 9)
    said = f"left out, since they are not of training: the monitor files in {run / 'eval'}."
    assert scores(tmp_path) == ({"m": 5}, said)
    assert scores(tmp_path, score="evaluation") == ({"m": 9}, said)


def test_of_two_logs_of_one_kind_the_longer_counts_and_the_other_is_named(tmp_path):
    write_rising(tmp_path / "m", 1, 90_000)
    write_rising(tmp_path / "m/again", 2)
    found, warnings = scores(tmp_path)
    assert found == {"m": 2}
    assert warnings.startswith(f"left out: TensorBoard events in {tmp_path / 'm'}. ")


def test_our_runs_are_runs_wherever_they_lie(tmp_path):
    write_run(tmp_path / "outer", 1, method="outer")
    write_rising(tmp_path / "outer/tb", 7, tag="eprewmean")
    write_run(tmp_path / "outer/inner", 2, method="inner")
    write_scores(tmp_path, 3)
    assert scores(tmp_path)[0] == {"inner": 2, "outer": 1}


def test_tianshous_tags_are_known(tmp_path):
    run = tmp_path / "QbertNoFrameskip-v4/dqn/0/240101-120000"
    write_rising(run, 400, 90_000, "train/returns_stat/mean")
    write_rising(run, 500, tag="test/returns_stat/mean", name="tfevents.2")
    assert cells(report(tmp_path)) == {("Qbert", "dqn"): (400, 1)}
    assert cells(report(tmp_path, score="evaluation")) == {("Qbert", "dqn"): (500, 1)}


def test_any_tag_or_column_can_be_the_score_and_likely_ones_are_named_first(tmp_path):
    others = [(f"info/count_{n}", 1, 0) for n in range(25)]
    write_events(tmp_path / "m", [*others, *(("Train/Return", n, n - 15.5) for n in range(21))])
    for flags in ({}, {"score": "evalution"}):
        with pytest.raises(BadInput, match=r"--score.* They have train/return, info/"):
            scores(tmp_path, **flags)
    assert scores(tmp_path, score="Train/Return") == ({"m": 4}, "")
    (tmp_path / "m/progress.csv").write_text("timesteps_total,reward_mean\n10,6\n20,7\n")
    assert "the mean of reward_mean" in report(tmp_path, score="reward_mean").text
    assert scores(tmp_path, score="reward_mean") == ({"m": 7}, "")
