"""One agent on several games, from training to the report."""

import json
import shutil

import numpy as np
import pytest

from agent import api
from agent.errors import BadInput
from agent.experience.unrolling import empty_rollout
from agent.scores.stats import joint_score
from tests.helpers import (
    command_here,
    configure,
    flags,
    latest,
    learner_for,
    outcome,
    rows,
    train_here,
)

SMALL = {"network": "cnn_small", "frame_size": 42, "standardize_observations": True}
SMALL |= {"observation_warmup": 32, "num_env": 4, "nsteps": 8, "max_frames": 200, "log_interval": 1}
TWO = SMALL | {"env": "Freeway+Breakout", "num_timesteps": 640, "keep_every": 320}


@pytest.fixture(scope="module")
def two_games(tmp_path_factory):
    path = tmp_path_factory.mktemp("two") / "run"
    train_here(path, **TWO)
    return path


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"env": "Pong+CartPole-v1"}, "only Atari games"),
        ({"env": "Pong+pong"}, "Pong is listed twice"),
        ({"env": "Pong+Brekout"}, "Breakout"),
        ({"env": "Pong+Breakout", "mode": 1}, "its own modes"),
        ({"env": "Pong+Breakout", "alg": "dqn"}, "dqn"),
    ],
)
def test_games_that_cannot_share_an_agent_are_refused(settings, cause, tmp_path):
    result = command_here("train", *flags(log_path=tmp_path / "run", num_timesteps=1, **settings))
    assert (result.returncode, cause in result.stderr) == (2, True)
    assert not (tmp_path / "run").exists()


def test_a_named_set_gives_each_game_as_many_slots():
    config, spaces = configure(env="atari5", preset="fast")
    assert (len(spaces.own_actions), config.num_env % 5) == (5, 0)


def test_the_joint_score_is_the_mean_share_of_human():
    assert joint_score(["pong", "breakout"], [14.6, 1.7]) == pytest.approx(0.5)
    assert joint_score(["pong", "breakout"], [np.nan, 30.5]) == pytest.approx(0.5)


def test_a_game_without_a_human_score_counts_too(tmp_path):
    assert joint_score(["breakout", "carnival"], [30, 1000]) == 515
    line = flags(env="Breakout+Carnival", preset="fast", stop_score=1, log_path=tmp_path / "run")
    result = command_here("train", *line)
    assert (result.returncode, "Carnival has no human score" in result.stderr) == (2, True)
    assert not (tmp_path / "run").exists()


def test_a_games_only_trajectory_keeps_the_sign_of_its_advantages():
    learner = learner_for(**TWO | {"num_env": 2, "standardize_advantages": True})
    batch = api.Batch(*[None] * 10, advantages=np.array([[1.0, -10], [7, -70]]))
    batch = batch._replace(game_ids=np.array([[0, 1], [0, 1]]))
    expected = np.array([[0.2, -0.2], [1.4, -1.4]])
    assert learner.standardized(batch).advantages == pytest.approx(expected)


@pytest.mark.parametrize(("num_env", "centred"), [(2, False), (4, True)])
def test_shuffled_steps_are_centred_only_if_they_come_from_several_trajectories(num_env, centred):
    learner = learner_for(**TWO | {"alg": "ppo", "num_env": num_env, "nminibatches": 1})
    batch = empty_rollout(learner.spaces, 8, np.zeros((num_env, 0)))
    batch = batch.with_advantages(np.full((8, num_env), 3.0))
    seen = []
    learner.batch_of = lambda _: batch._replace(values=batch.advantages, returns=batch.advantages)
    learner.updater.step = lambda batch, *_, **__: seen.append(batch.advantages.mean()) or {}
    learner.learn_in_passes(None, 0, 1, 1)
    assert seen == [pytest.approx(0 if centred else 1)]


def test_each_games_advantages_are_standardised_apart():
    batch = api.Batch(*[None] * 10, advantages=np.array([[1.0, 100, 3, 500]]))
    batch = batch._replace(game_ids=np.array([[0, 1, 0, 1]]))
    assert batch.with_standard_advantages().advantages[0] == pytest.approx([-1, -1, 1, 1])


def test_each_game_has_its_own_actions_statistics_and_scores(two_games):
    freeway, breakout = (api.load_policy(two_games, env=game) for game in ("Freeway", "Breakout"))
    frames = np.zeros((1, 42, 42, 4), np.uint8)
    assert [each.act(frames).probabilities.shape[1] for each in (freeway, breakout)] == [3, 4]
    means = latest(two_games).policy["statistics"]["mean"]
    for game, mean in zip(("Freeway", "Breakout"), means, strict=True):
        frame = api.make_env(two_games, env=game).reset(seed=0)[0][..., -1:]
        assert np.abs(mean - frame).mean() < 5
    assert {game["game"] for game in rows(two_games / "0.monitor.csv")} == {"0", "1"}
    first = rows(two_games / "progress.csv")[0]
    assert {"eprewmean/Freeway", "eprewmean/Breakout"} <= set(first)
    # Of the six actions that they have between them, a uniform policy takes 3 or 4.
    assert float(first["policy_entropy"]) == pytest.approx(np.log([3, 4]).mean(), abs=0.02)
    with pytest.raises(BadInput, match="one game at a time"):
        api.load_policy(two_games)


def test_evaluate_plot_and_report_take_each_game_apart(two_games, tmp_path):
    run = shutil.copytree(two_games, tmp_path / "runs/joint")
    train_here(tmp_path / "runs/alone", **SMALL, env="Breakout", num_timesteps=320)
    games = rows(run / "0.monitor.csv")
    table = api.report(tmp_path / "runs").table
    assert [(row["game"], row["method"], row["most_steps"]) for row in table] == [
        ("Breakout", "a2c", 320),
        ("Breakout", "a2c trained_on=Freeway+Breakout", 320),
        ("Freeway", "a2c trained_on=Freeway+Breakout", 320),
    ]
    own = [float(game["r"]) for game in games if game["game"] == "1"]
    assert table[1]["mean"] == pytest.approx(np.mean(own), abs=0.2)

    line = ["evaluate", f"--checkpoint={run}", "--episodes=2", "--num_env=1", "--json"]
    reports = json.loads(command_here(*line).stdout)
    assert [each["game"] for each in reports] == ["Freeway", "Breakout"]
    table = api.report(run, score="evaluation").table
    assert {row["game"]: row["mean"] for row in table} == {r["game"]: r["mean"] for r in reports}

    assert command_here(*line, "--which=all").returncode == 0
    panels = api.plot(run, y="score,evaluation").axes
    assert [panel.get_title() for panel in panels] == ["Breakout", "Freeway"] * 2
    assert panels[2].lines[0].get_xdata()[[0, -1]].tolist() == [160, 320]


@pytest.mark.slow
@pytest.mark.parametrize("alg", ["a2c", "acktr", "ppo"])
def test_it_resumes_exactly(alg, tmp_path):
    settings = TWO | {"alg": alg, "eval_interval": 320, "eval_episodes": 1}
    train_here(tmp_path / "whole", **settings)
    train_here(tmp_path / "paused", **settings, stop_after=300)
    train_here(tmp_path / "paused", **settings)
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "whole")
    assert len(rows(tmp_path / "whole/evaluations.csv")) == 2


def test_it_goes_on_to_a_third_game(two_games, tmp_path, capsys):
    settings = {"num_env": 2, "num_timesteps": 20, "observation_warmup": 2, "lr": 0}
    train_here(tmp_path, env="Pong", load_path=str(two_games), **settings)
    assert "the action RIGHTFIRE" in capsys.readouterr().err
    theirs, ours = (latest(run).policy["weights"] for run in (two_games, tmp_path))
    np.testing.assert_array_equal(theirs["conv1/kernel"], ours["conv1/kernel"])
