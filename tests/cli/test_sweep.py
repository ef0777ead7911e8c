import os
import signal

import pytest

from agent import api
from agent.storage.checkpoint import Checkpoint
from agent.storage.finding import choose_checkpoint, list_checkpoints
from agent.storage.locks import claim
from agent.storage.logs import steps_logged
from agent.study.sweep import trim_checkpoints
from tests.helpers import (
    command,
    command_here,
    finish,
    latest,
    outcome,
    snapshot,
    start,
    train_here,
    wait_for,
)
from tests.study.studies import TINY_LINE, tiny_run


def test_adding_a_value_trains_only_what_is_new(tmp_path):
    old = tiny_run(tmp_path / "CartPole-v1-ars-0", lr=0.05)
    before = snapshot(old)
    line = [*TINY_LINE.split(), "--lr=0.05,0.1", "--save_interval=1", "--log_path", tmp_path]
    result = command_here("sweep", *line)
    assert (result.returncode, result.stderr) == (0, "")
    assert "2 runs (1 done already), 1 at a time" in result.stdout
    assert snapshot(old) == before | {old / "method.txt": b"ars lr=0.05\n"}
    new = tmp_path / "CartPole-v1-ars-lr=0.1-0"
    assert latest(new).config.lr == 0.1
    kept = map(Checkpoint.read, list_checkpoints(new / "checkpoints"))
    assert sum(checkpoint.training is not None for checkpoint in kept) == 1


@pytest.mark.slow
def test_a_job_of_an_array_trains_one_run_and_saves_on_slurms_signal(tmp_path):
    line = [
        "sweep",
        *TINY_LINE.split(),
        "--num_timesteps=1e9",
        "--seed=4-6",
        "--log_path",
        tmp_path,
    ]
    assert "numbered 0 to 2" in command_here(*line, "--index=3").stderr
    process, run = start(*line, "--index=1"), tmp_path / "CartPole-v1-ars-5"
    wait_for(lambda: steps_logged(run))
    process.send_signal(signal.SIGUSR1)
    assert finish(process).returncode == 128 + signal.SIGUSR1
    assert latest(run).agent_steps == steps_logged(run)
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == [run]
    assert "3 runs: 1 stopped, 2 waiting" in command_here("status", tmp_path).stdout


def test_one_sweep_at_a_time_in_a_folder_but_for_job_arrays(tmp_path):
    line = ["sweep", *TINY_LINE.split(), "--log_path", tmp_path]
    with claim(tmp_path, shared=True):
        refused = command_here(*line)
        assert (refused.returncode, "in use by another" in refused.stderr) == (2, True)
        assert command_here(*line, "--index=0").returncode == 0


def test_an_extended_run_whose_schedule_jumped_is_no_seed_of_a_fresh_one(tmp_path):
    for seed, budgets in enumerate([(300, 900), (900,)]):
        for budget in budgets:
            tiny_run(tmp_path / str(seed), seed=seed, num_timesteps=budget, lrschedule="linear")
    assert api.report(tmp_path).figures["methods"] == ["ars", "ars extended_from=300"]


PARTS = """
import gymnasium
from agent.api import A2C

def normalized(env):
    return gymnasium.wrappers.NormalizeObservation(env)

class Mine(A2C):
    def loss(self, output, batch, **weights):
        terms = super().loss(output, batch, **weights)
        return terms | {"loss": 2 * terms["loss"]}
"""


@pytest.mark.slow
def test_a_killed_study_with_plug_ins_gives_the_same_table_and_edited_code_is_no_seed(tmp_path):
    (tmp_path / "own.py").write_text(PARTS)
    own = ["--env=CartPole-v1", "--alg=own:Mine", "--wrapper=own:normalized", "--num_env=4"]
    own += ["--num_timesteps=6000", "--save_interval=20", "--log_interval=20"]
    line = ["sweep", *own, "--seed=0,1", "--jobs=2"]
    process = start(*line, "--log_path=killed", cwd=tmp_path)
    wait_for(lambda: steps_logged(tmp_path / "killed/CartPole-v1-own_Mine-0") > 500)
    process.kill()
    finish(process)
    for folder in ("killed", "calm"):
        assert command(*line, f"--log_path={folder}", cwd=tmp_path).returncode == 0
    assert api.report(tmp_path / "killed").table == api.report(tmp_path / "calm").table

    (tmp_path / "own.py").write_text(PARTS.replace("2 *", "-2 *"))
    refused = command(*line, "--seed=2", "--log_path=killed", cwd=tmp_path)
    assert refused.returncode == 2
    assert "other code for own:normalized, own:Mine" in refused.stderr
    command("train", *own, "--seed=2", "--log_path=killed/by_hand", cwd=tmp_path)
    assert sorted(cell["runs"] for cell in api.report(tmp_path / "killed").table) == [1, 2]


def test_a_trimmed_run_keeps_its_best_agent_and_can_be_extended(tmp_path):
    settings = {"save_interval": 1, "lr": 30.0, "seed": 1, "eval_interval": 200, "eval_episodes": 1}
    trimmed, whole = (tiny_run(tmp_path / name, num_timesteps=600, **settings) for name in "ab")
    best = choose_checkpoint(str(whole), "best", print)[0]
    assert best.path.name == "best.safetensors"
    trim_checkpoints(trimmed)
    assert len(list_checkpoints(trimmed / "checkpoints")) == 1
    kept = choose_checkpoint(str(trimmed), "best", print)[0]
    assert (kept.weights_sha256(), kept.training) == (best.weights_sha256(), None)
    for run in (trimmed, whole):
        tiny_run(run, num_timesteps=900, **settings)
    assert outcome(trimmed) == outcome(whole)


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
    assert "LateNan-v0-a2c-1 failed: the environment gave a reward of nan" in result.stderr
    assert "2 of 4 runs failed" in result.stderr
    assert latest(tmp_path / "sweep/CartPole-v1-a2c-1").agent_steps == 24_000
    train_here(tmp_path / "alone", env="CartPole-v1", num_timesteps=24_000, log_interval=5)
    assert outcome(first) == outcome(tmp_path / "alone")
