import os
import signal

import pytest

from agent.cli.sweep import _plan
from agent.runs.logs import steps_logged
from tests.helpers import command, finish, latest, outcome, start, train_here, wait_for


def test_the_plan_is_every_game_seed_and_method(tmp_path):
    lists = {"env": "pong, CartPole-v1", "seed": "0-1,7", "alg": "a2c", "preset": "fast"}
    jobs, _ = _plan(lists | {"stop_after": 50}, tmp_path)
    assert len(jobs) == 12
    assert [job.directory.name for job in jobs[-2:]] == ["CartPole-v1-a2c-7", "CartPole-v1-fast-7"]
    assert set(jobs[-1].flags) == {
        "--env=CartPole-v1",
        "--preset=fast",
        "--seed=7",
        "--stop_after=50",
    }


@pytest.mark.slow
def test_an_interrupted_sweep_resumes_and_a_failed_run_stops_no_other(tmp_path):
    line = ["sweep", "--env=CartPole-v1,tests.odd_envs:LateNan-v0", "--seed=0,1", "--jobs=2"]
    line += ["--num_timesteps=24000", "--log_interval=5", "--log_path", tmp_path / "sweep"]
    first = tmp_path / "sweep/CartPole-v1-a2c-0"
    process = start(*line, start_new_session=True)
    wait_for(lambda: steps_logged(first))
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process).returncode == 130
    assert 0 < latest(first).agent_steps < 24_000

    result = command(*line)
    assert result.returncode == 1
    assert "LateNan-v0-a2c-1 failed: training diverged" in result.stderr
    assert "2 of 4 runs failed" in result.stderr
    assert latest(tmp_path / "sweep/CartPole-v1-a2c-1").agent_steps == 24_000
    train_here(tmp_path / "alone", env="CartPole-v1", num_timesteps=24_000, log_interval=5)
    assert outcome(first) == outcome(tmp_path / "alone")
