"""A table never passes off as seeds what is not."""

import shutil
from pathlib import Path

import pytest
import tomli_w

from agent.analysis.results import plot, report
from agent.training.starting import read_request
from tests.analysis.folders import SB3, cells, write_monitor, write_run, write_scores


def warnings_of(*folders):
    return " ".join(report(*folders).figures["warnings"])


@pytest.mark.parametrize("write", [write_run, write_scores])
def test_a_copy_is_left_out_even_if_the_original_went_on(write, tmp_path, capsys):
    shutil.copytree(write(tmp_path / "m_0", 1, 2), tmp_path / "m_1")
    assert list(cells(report(tmp_path)).values()) == [(1.5, 1)]
    assert f"m_1 repeats {tmp_path / 'm_0'}" in capsys.readouterr().err
    write(tmp_path / "m_1", 1, 2, 6)
    assert list(cells(report(tmp_path)).values()) == [(3, 1)]
    assert len(plot(tmp_path).legends[0].texts) == 1  # no range of seeds


def test_a_backup_of_a_folder_is_no_rival(tmp_path):
    write_scores(tmp_path / "runs/m_1", 1, 2)
    shutil.copytree(tmp_path / "runs", tmp_path / "backup")
    assert list(cells(report(tmp_path)).values()) == [(1.5, 1)]


def test_of_copies_with_the_same_games_the_one_with_more_steps_counts(tmp_path):
    write_run(tmp_path / "a", 1, steps=1000)
    write_run(tmp_path / "b", 1, steps=1200)
    assert [run["agent_steps"] for run in report(tmp_path).figures["runs"]] == [1200]


def test_another_trainers_run_of_the_same_seed_again_is_a_copy(tmp_path):
    for run in (1, 2):
        write_monitor(tmp_path / f"m_{run}", [(0, 900 + n, run * n) for n in range(12)])
    assert cells(report(tmp_path)) == {("Pong", "m"): (0, 1)}


def test_seeds_that_score_alike_are_still_seeds(tmp_path):
    for seed in (1, 2):
        write_run(tmp_path / f"ours_{seed}", -21, -21, seed=seed, steps=1800)
        write_monitor(tmp_path / f"m_{seed}", [(-21, 900, seed), (-21, 900, seed + 5)])
    assert cells(report(tmp_path)) == {("Pong", "a2c"): (-21, 2), ("Pong", "m"): (-21, 2)}
    assert not warnings_of(tmp_path)


def test_runs_are_seeds_only_if_their_paths_differ_in_no_more_than_game_seed_and_date(tmp_path):
    for score, path in enumerate(
        [
            "wide/PPO_1",
            "wide/seed_2/PPO_1",
            "wide/240101-120000/PPO_1",
            "narrow/PPO_1",
            "narrow/A2C_1",
            "width_64/PPO_1",
            "width_256/PPO_1",
            "lr_1e-3",
            "lr_1e-4",
        ]
    ):
        write_scores(tmp_path / path, score)
    assert cells(report(tmp_path)) == {
        ("Pong", "wide/PPO"): (1, 3),
        ("Pong", "narrow/PPO"): (3, 1),
        ("Pong", "A2C"): (4, 1),
        ("Pong", "width_64/PPO"): (5, 1),
        ("Pong", "width_256/PPO"): (6, 1),
        ("Pong", "lr_1e-3"): (7, 1),
        ("Pong", "lr_1e-4"): (8, 1),
    }


def test_a_fine_tuned_run_is_another_method(tmp_path):
    write_run(tmp_path / "a", -20)
    write_run(tmp_path / "b", 20, seed=1, origin="runs/old")
    assert cells(report(tmp_path)) == {
        ("Pong", "a2c"): (-20, 1),
        ("Pong", "a2c (fine-tuned)"): (20, 1),
    }
    assert (
        "another agent's weights, whose steps are not counted: a2c" in report(tmp_path / "b").text
    )


@pytest.mark.parametrize("goal", [{"stop_score": 18}, {"num_timesteps": 1000}])
def test_a_seed_that_reached_its_score_or_its_budget_is_not_short(goal, tmp_path):
    for seed, steps in enumerate((1000, 100_000)):
        write_run(tmp_path / str(seed), 18, seed=seed, steps=steps, **goal)
    assert (cells(report(tmp_path)), warnings_of(tmp_path)) == ({("Pong", "a2c"): (18, 2)}, "")


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"threads": 1}, {"threads": 2}, "the same seed are averaged as if independent"),
        ({"origin": "x"}, {"seed": 1, "origin": "x"}, "began from the same agent"),
        ({"lr": 0.1}, {"seed": 1, "lr": 0.2}, "as if seeds: mine on Pong (lr)"),
    ],
)
def test_what_is_pooled_in_doubt_is_named(first, second, words, tmp_path):
    write_run(tmp_path / "a", 1, **first)
    write_run(tmp_path / "b", 2, **second)
    result = report(f"mine={tmp_path}")
    assert cells(result) == {("Pong", "mine"): (1.5, 2)}
    assert words in result.text


def test_a_studys_label_names_the_method_but_hides_no_difference(tmp_path):
    write_run(tmp_path / "a", 1, method="acktr lr=0.1", lr=0.1)
    write_run(tmp_path / "b", 2, method="acktr lr=0.1", lr=0.1, seed=1, gamma=0.99)  # the default
    assert report(tmp_path).figures["methods"] == ["acktr lr=0.1"]
    write_run(tmp_path / "c", 3, method="acktr lr=0.1", lr=0.1, seed=2, gamma=0.5)
    assert report(tmp_path).figures["methods"] == [f"acktr lr=0.1 gamma={g}" for g in (0.5, 0.99)]


@pytest.mark.parametrize(
    ("lengths", "lives"),
    [((9, 2, 6, 2), True), ((24, 23, 52, 24), True), ((130, 175, 128, 230), False)],
)
def test_lives_logged_as_games_are_pointed_out(lengths, lives, tmp_path):
    games = [(0, length, n) for n, length in enumerate(lengths)]
    write_monitor(tmp_path, games, heading=SB3, env="BreakoutNoFrameskip-v4")
    assert ("seem to hold single lives" in warnings_of(tmp_path)) == lives


@pytest.mark.parametrize(
    "fixture", ["run_v1", "run_v1_ars", "run_v1_dqn", "run_v1_fast", "run_v2_fast_dqn"]
)
def test_a_seed_added_after_an_upgrade_is_of_the_same_method(fixture, tmp_path):
    old = Path(__file__).parent.parent / "fixtures" / fixture
    config, spaces = read_request({"seed": 7}, old / "config.toml").resolve()
    new = shutil.copytree(old, tmp_path / "new", ignore=shutil.ignore_patterns("checkpoints"))
    (new / "config.toml").write_text(tomli_w.dumps(config.saved_settings(spaces.pixels)))
    assert [runs for _, runs in cells(report(old, new)).values()] == [2]
