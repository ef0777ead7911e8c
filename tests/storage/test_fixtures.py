"""Runs written by released versions must open, whole, in every later one. Never rewrite these."""

import json
import re
import shutil

import pytest

from agent.signals import StopSignals
from agent.training.starting import read_request
from agent.training.trainer import train
from tests.helpers import ROOT, command_here, latest, rows, train_here


def test_format_version_1_opens_and_resumes(tmp_path, capsys):
    run = shutil.copytree(ROOT / "tests/fixtures/run_v1", tmp_path / "run")
    checkpoint, earlier_games = latest(run), rows(run / "0.monitor.csv")
    assert (checkpoint.format_version, checkpoint.agent_steps) == (1, 400)
    assert checkpoint.weights_sha256().startswith("a166fc06e9b7f551")

    result = train(read_request({"log_path": str(run)}, run / "config.toml"), StopSignals())
    assert (result.steps, result.updates) == (800, 19)
    assert rows(run / "0.monitor.csv")[: len(earlier_games)] == earlier_games != []
    assert capsys.readouterr().err == ""  # every game was restored, and no row was missing


@pytest.mark.parametrize(
    ("name", "steps", "weights"),
    [("run_v1_dqn", 104, "8b41b66a528411af"), ("run_v1_ars", 64, "d3da05ee58cf34e7")],
)
def test_replay_segments_and_populations_of_version_1(name, steps, weights, tmp_path, capsys):
    run = shutil.copytree(ROOT / "tests/fixtures" / name, tmp_path / "run")
    assert (latest(run).agent_steps, latest(run).weights_sha256()[:16]) == (steps, weights)
    assert (
        train(read_request({"log_path": str(run)}, run / "config.toml"), StopSignals()).steps >= 400
    )
    assert capsys.readouterr().err == ""


TINY = {"frame_size": 18, "num_env": 2, "max_frames": 400, "observation_warmup": 64}
COMMANDS = {
    "run_v1_fast": {"env": "ALE/Pong", "preset": "fast", **TINY},
    "run_v1_fast_acktr": {"env": "Breakout", "preset": "fast_acktr", **TINY},
    "run_v1_flattened": {
        "env": "tests.odd_envs:Small-v0",
        "network": "linear",
        "num_env": 2,
        "num_timesteps": 80,
    },
}


@pytest.mark.parametrize(
    ("name", "steps", "later"),
    [("run_v1_fast", 448, 576), ("run_v1_fast_acktr", 416, 448), ("run_v1_flattened", 40, 50)],
)
def test_the_command_that_started_a_run_of_version_1_resumes_it(
    name, steps, later, tmp_path, capsys
):
    run = shutil.copytree(ROOT / "tests/fixtures" / name, tmp_path / "run")
    before = latest(run)
    assert before.agent_steps == steps

    train_here(run, **COMMANDS[name], stop_after=steps + 1)
    assert latest(run).agent_steps == later
    assert latest(run).spaces == before.spaces
    assert "cannot be restored" not in capsys.readouterr().err


def copied(name, tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures" / name, tmp_path / name)


def unexpected_warnings(capsys):
    """An older log lacks today's columns, and a fixture's games are cut short to keep it small."""
    lines = capsys.readouterr().err.splitlines()
    return [line for line in lines if re.match("warning: (?!progress.csv|.* frame cap)", line)]


FAST_DQN = {"env": "CartPole-v1", "preset": "fast_dqn", "num_hidden": 8, "value_bins": 11}
FAST_DQN |= {"num_env": 2, "nsteps": 8, "batch_size": 16, "buffer_size": 400, "soap_interval": 4}
FAST_DQN |= {"observation_warmup": 32, "num_timesteps": 400, "workers": 1}


def test_a_paused_fast_dqn_run_of_release_0_2_resumes_by_its_command_and_its_file(tmp_path, capsys):
    run = copied("run_v2_fast_dqn", tmp_path)
    assert (latest(run).agent_steps, latest(run).weights_sha256()[:16]) == (160, "0dc728061d8a2471")
    again = shutil.copytree(run, tmp_path / "again")
    assert train_here(run, **FAST_DQN).steps == 400
    train(
        read_request({"log_path": str(again), "workers": 1}, again / "config.toml"), StopSignals()
    )
    assert latest(run).weights_sha256() == latest(again).weights_sha256()
    assert unexpected_warnings(capsys) == []


@pytest.mark.parametrize(
    ("name", "lists", "methods"),
    [("sweep_v1", "--seed=0,1", ["ars"]), ("sweep_v2", "--lr=0.02,0.05", ["lr=0.02", "lr=0.05"])],
)
def test_a_paused_sweep_of_each_release_reports_and_resumes(name, lists, methods, tmp_path):
    folder = copied(name, tmp_path)
    runs = sorted(folder.glob("CartPole-*"))
    assert "2 runs: 2 stopped" in command_here("status", folder).stdout
    report = command_here("report", folder)
    assert report.returncode == 0
    assert all(method in report.stdout for method in methods)

    line = ["--env=CartPole-v1", "--alg=ars", "--directions=2", "--num_timesteps=600", lists]
    result = command_here("sweep", *line, "--log_path", folder)
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(folder.glob("CartPole-*/")) == runs
    assert all(latest(run).agent_steps >= 600 for run in runs)


def test_an_interrupted_tuning_of_release_0_2_reports_and_resumes(tmp_path):
    folder = copied("tune_v2", tmp_path)
    assert "trial 0" in command_here("report", folder / "trials").stdout
    result = command_here("tune", "--study", folder / "search.toml", "--log_path", folder)
    assert (result.returncode, result.stderr) == (0, "")
    assert "trial 0 (" not in result.stdout
    assert "trial 1 (lr=0.03507 noise_std=0.05): score" in result.stdout
    assert json.loads((folder / "check.json").read_text())["seeds"] == [1, 2]


BEST = {"env": "MsPacman", "preset": "best", "network": "cnn_small", "frame_size": 20}
BEST |= {"value_bins": 11, "num_env": 2, "nsteps": 8, "batch_size": 32, "buffer_size": 200}
BEST |= {"observation_warmup": 32, "soap": False, "num_timesteps": 600, "workers": 1}
TWO_GAMES = {"env": "Breakout+Pong", "preset": "a2c_compact", "network": "linear", "frame_size": 8}
TWO_GAMES |= {"num_env": 2, "max_frames": 400, "observation_warmup": 32, "num_timesteps": 600}


@pytest.mark.parametrize(
    ("name", "command", "steps", "weights"),
    [
        ("run_v3_best", BEST, 400, "302e9467a264af7f"),
        ("run_v3_two_games", TWO_GAMES, 312, "958529691e8e3258"),
    ],
)
def test_a_paused_run_of_release_0_3_resumes_by_its_command_and_its_file(
    name, command, steps, weights, tmp_path, capsys
):
    run = copied(name, tmp_path)
    assert (latest(run).agent_steps, latest(run).weights_sha256()[:16]) == (steps, weights)
    again = shutil.copytree(run, tmp_path / "again")
    assert train_here(run, **command).steps >= 600
    train(read_request({"log_path": str(again)}, again / "config.toml"), StopSignals())
    assert latest(run).weights_sha256() == latest(again).weights_sha256()
    assert unexpected_warnings(capsys) == []


def test_the_rewards_scale_of_release_0_3_becomes_part_of_the_agent():
    scale = latest(ROOT / "tests/fixtures/run_v3_best").policy["reward_scale"]
    assert scale["total"] / scale["count"] == [10]  # it has eaten only dots


def test_a_fingerprint_of_release_0_3_does_not_block_a_resume(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "tests/fixtures")
    run = copied("run_v3_plugin", tmp_path)
    assert (latest(run).agent_steps, latest(run).weights_sha256()[:16]) == (
        1063,
        "c69d456150cb383c",
    )
    search = {"alg": "ars", "env": "CartPole-v1", "directions": 2, "num_timesteps": 2000}
    assert train_here(run, wrapper="stored_part:Mirror", **search).steps == 2466
    assert capsys.readouterr().err == ""


def test_format_version_2_opens_and_resumes_with_its_compressed_replay(tmp_path, capsys):
    run = copied("run_format2", tmp_path)
    checkpoint = latest(run)
    assert (checkpoint.format_version, checkpoint.agent_steps) == (2, 120)
    assert checkpoint.weights_sha256().startswith("6983fb55c1292539")
    request = read_request({"log_path": str(run)}, run / "config.toml")
    assert train(request, StopSignals()).steps == 200
    assert capsys.readouterr().err == ""
