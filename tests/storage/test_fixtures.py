"""Runs written by released versions must open, whole, in every later one. Never rewrite these."""

import shutil

import pytest

from agent.config.resolve import resolve
from agent.training.signals import StopSignals
from agent.training.trainer import train
from tests.helpers import ROOT, latest, rows, train_here


def test_format_version_1_opens_and_resumes(tmp_path, capsys):
    run = shutil.copytree(ROOT / "tests/fixtures/run_v1", tmp_path / "run")
    checkpoint, earlier_games = latest(run), rows(run / "0.monitor.csv")
    assert (checkpoint.format_version, checkpoint.agent_steps) == (1, 400)
    assert checkpoint.weights_sha256().startswith("a166fc06e9b7f551")

    result = train(*resolve({"log_path": str(run)}, run / "config.toml"), StopSignals())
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
    assert train(*resolve({"log_path": str(run)}, run / "config.toml"), StopSignals()).steps >= 400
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
