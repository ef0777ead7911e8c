"""Runs without monitor files: progress.csv, evaluations.npz and TensorBoard events."""

import numpy as np
import pytest

from agent.analysis.results import plot, report
from agent.errors import BadInput
from tests.analysis.folders import cells, write_events, write_scores

RETURN, MEAN = "charts/episodic_return", "rollout/ep_rew_mean"


def line(folder, **flags):
    return plot(folder, **flags).axes[0].lines[0].get_xydata()[[0, -1]].tolist()


@pytest.mark.parametrize("end", ["\n", ""])
def test_progress_alone(end, tmp_path):
    text = f"time/total_timesteps,loss,{MEAN}\n500,3,\n1000,2,-21\n2000,1,-19.5{end}"
    (tmp_path / "progress.csv").write_text(text)
    result = report(f"m={tmp_path}")
    assert cells(result) == {("unnamed game", "m"): (-19.5, 1)}
    assert "Read from progress.csv" in result.text
    assert cells(report(f"m={tmp_path}", env="Pong")) == {("Pong", "m"): (-19.5, 1)}
    assert line(tmp_path) == [[1000, -21], [2000, -19.5]]
    assert plot(tmp_path).axes[0].get_ylabel() == "score, mean as logged"


def test_a_column_is_drawn_though_no_score_was_logged(tmp_path):
    (tmp_path / "progress.csv").write_text("time/total_timesteps,train/loss\n500,3\n900,1\n")
    assert line(tmp_path, y="train/loss") == [[500, 3], [900, 1]]


def test_stable_baselines3s_events_and_evaluations(tmp_path):
    for seed in (1, 2):
        run = tmp_path / f"ppo/PongNoFrameskip-v4_{seed}"
        write_events(run, [(MEAN, 100, -20), (MEAN, 200, seed)])
        np.savez(run / "evaluations", timesteps=[100, 200], results=[[0, 0], [seed, seed + 10]])
    assert cells(report(tmp_path)) == {("Pong", "ppo"): (1.5, 2)}
    assert cells(report(tmp_path, score="evaluation")) == {("Pong", "ppo"): (6.5, 2)}
    assert line(tmp_path, y="eval_mean") == [[100, 0], [200, 6.5]]
    next(run.glob("events*")).unlink()
    assert cells(report(tmp_path)) == {
        ("Pong", "ppo (running means)"): (1, 1),
        ("Pong", "ppo (evaluated)"): (7, 1),
    }


def test_cleanrls_events_name_their_game_method_and_settings(tmp_path):
    for seed, rate in ((1, 0.1), (2, 0.1), (3, 0.5)):
        values = {"exp_name": "ppo", "seed": seed, "env_id": "Boxing-v4", "learning_rate": rate}
        table = "|param|value|\n|-|-|\n" + "\n".join(f"|{k}|{v}|" for k, v in values.items())
        games = [(RETURN, 10, 0), (RETURN, 20, seed), (RETURN, 20, 2 * seed), ("charts/SPS", 30, 7)]
        write_events(tmp_path / str(seed), games, [("hyperparameters", table)])
    assert cells(report(tmp_path)) == {
        ("Boxing", "ppo learning_rate=0.1"): (1.5, 2),
        ("Boxing", "ppo learning_rate=0.5"): (3, 1),
    }
    assert line(tmp_path / "3", y="charts/SPS", x="time") == [[0.05, 7]] * 2


def test_events_that_are_logged_again_or_cut_short(tmp_path):
    write_events(tmp_path, [(RETURN, step, 0) for step in (10, 20, 30)])
    later = [(RETURN, 15, 4), (RETURN, 25, 99)]
    path = write_events(tmp_path, later, name="events.out.tfevents.2.host")
    path.write_bytes(path.read_bytes()[:-5])
    assert cells(report(f"m={tmp_path}", env="Pong")) == {("Pong", "m"): (2, 1)}
    path.write_text("not an event file at all")
    with pytest.raises(BadInput, match="is not a TensorBoard event file"):
        report(tmp_path)


def test_other_logs_of_a_monitored_run_are_not_more_seeds(tmp_path):
    write_scores(tmp_path / "m_0", 5)
    write_events(tmp_path / "m_0/tb/PPO_1", [(MEAN, 10, 0), ("train/loss", 10, 3)])
    write_events(tmp_path / "beside", [(MEAN, 10, 0)])
    (tmp_path / "tuner").mkdir()
    (tmp_path / "tuner/progress.csv").write_text("trial,value\n1,2\n")
    result = report(tmp_path)
    assert cells(result) == {("Pong", "m"): (5, 1)}
    assert [warning[:8] for warning in result.figures["warnings"]] == ["left out"] * 2
    assert line(tmp_path / "m_0", y="train/loss")[0] == [10, 3]


def test_one_run_logged_in_two_places_is_not_two_seeds(tmp_path):
    write_scores(tmp_path / "logs/m_1", 5)
    write_events(tmp_path / "tb/Pong-v4/m_1", [(MEAN, 10, 5)])
    assert cells(report(tmp_path)) == {("Pong", "logs/m"): (5, 1), ("Pong", "tb/m"): (5, 1)}
    assert report(f"m={tmp_path}").figures["methods"] == ["m", "m (running means)"]


def test_events_below_the_evaluations_are_of_the_same_run(tmp_path):
    write_events(tmp_path / "PPO_1", [(MEAN, 100, 12)])
    np.savez(tmp_path / "evaluations", timesteps=[100], results=[[10, 20]])
    for score, expected in (("training", 12), ("evaluation", 15)):
        assert [*cells(report(tmp_path, env="Pong", score=score)).values()] == [(expected, 1)]


def test_envpools_id_is_not_sticky_and_cleanrls_evaluation_is_the_mean_of_its_games(tmp_path):
    table = "|param|value|\n|-|-|\n|exp_name|ppo|\n|env_id|Breakout-v5|"
    final = [("eval/episodic_return", game, 7 + game) for game in range(3)]
    write_events(tmp_path, [(RETURN, 1000, 5), *final], [("hyperparameters", table)])
    result = report(tmp_path, score="evaluation")
    assert cells(result) == {("Breakout", "ppo"): (8, 1)}
    assert (result.figures["protocols"][0][:9], result.figures["dopamine"]) == ("no sticky", [])


def test_an_unknown_tag_is_named_and_drawn_beside_a_foreign_table(tmp_path):
    write_events(tmp_path, [("game_score", step, 3) for step in (1, 2)])
    (tmp_path / "progress.csv").write_text("timesteps_total,episode_reward_mean\n100,3\n")
    assert line(tmp_path, y="game_score", env="Pong") == [[1, 3], [2, 3]]
    with pytest.raises(BadInput, match="They have game_score"):
        report(tmp_path, env="Pong")


def test_a_run_whose_score_is_not_a_number_is_left_out(tmp_path):
    write_scores(tmp_path / "m_0", 5)
    write_scores(tmp_path / "m_1", 1, "nan")
    result = report(tmp_path)
    assert cells(result) == {("Pong", "m"): (5, 1)}
    assert "m_1/0.monitor.csv: r of episode 2 is nan" in result.figures["warnings"][0]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"timesteps": [1], "results": np.array([[1], None], object)}, "allow_pickle=False"),
        ({"timesteps": [1, 2], "results": [[1]]}, "a row for each"),
        ({"timesteps": [1]}, "results is not a file"),
        (None, "not a zip file"),
    ],
)
def test_a_doubtful_archive_is_refused(arrays, cause, tmp_path):
    path = tmp_path / "evaluations.npz"
    np.savez(path, **arrays) if arrays else path.write_text("text")
    with pytest.raises(BadInput, match=cause):
        report(tmp_path)
