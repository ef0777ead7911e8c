"""--minutes: the arithmetic on made-up timings, and the rules on real runs at a made-up pace."""

import itertools
import os
import shlex
import subprocess
import sys
import tomllib

import pytest

from agent.errors import BadInput
from agent.training import budget, trainer
from agent.training.budget import Pace, steps_that_fit
from tests.helpers import (
    ROOT,
    command_here,
    configure,
    flags,
    latest,
    outcome,
    request,
    train_here,
)

SEARCH = {"alg": "ars", "env": "CartPole-v1", "directions": 2, "workers": 1}
DQN = {"alg": "dqn", "env": "CartPole-v1", "learning_starts": 40, "workers": 1}


@pytest.fixture
def measured(monkeypatch):
    """A machine on which a minute is worth 580 steps. Lists the runs that were measured."""
    runs = []
    monkeypatch.setattr(budget, "_measure_pace", lambda run: runs.append(run) or Pace(0, 10, 10))
    for module in (trainer, budget):
        monkeypatch.setattr(module, "time", type("Clock", (), {"monotonic": lambda: 0}))
    return runs


def test_a_sample_gives_its_start_up_and_both_of_its_rates():
    config, _ = configure(env="CartPole-v1", alg="dqn")
    filling = [(steps, 3 + steps / 2000) for steps in range(4, 1001, 4)]
    learning = [(steps, 5.5 + (steps - 1000) / 250) for steps in range(1004, 2001, 4)]
    # It took 3 s to start, and 2 s to compile its first update.
    assert Pace.of_sample(config, filling + learning, 9.5) == pytest.approx((5, 250, 2000))


def test_a_compilation_in_the_second_iteration_is_start_up_too():
    config, _ = configure(env="CartPole-v1")
    timings = [(500, 2.0), (1000, 6.0), (1500, 7.0)]
    assert Pace.of_sample(config, timings, 7.0) == (4, 500, 500)


@pytest.mark.parametrize(
    ("settings", "done", "steps"),
    [
        ({"alg": "a2c"}, 0, 25_000),  # 120 s, less 13 spent, 5 to start and 2 untimed
        ({"alg": "dqn"}, 0, 10_000 + 23_800),  # 5 s of those go to 10,000 cheap steps
        ({"alg": "dqn"}, 8000, 2000 + 24_800),
        ({"alg": "dqn"}, 50_000, 25_000),
    ],
)
def test_the_steps_fill_the_time_that_is_left(settings, done, steps):
    config, _ = configure(env="CartPole-v1", minutes=2, **settings)
    assert steps_that_fit(config, Pace(5, 250, 2000), done, spent=13) == steps


@pytest.mark.parametrize("settings", [{"alg": "dqn"}, {"standardize_observations": True}])
def test_a_time_in_which_nothing_would_be_learned_is_refused(settings):
    config, _ = configure(env="CartPole-v1", minutes=0.4, **settings)
    with pytest.raises(BadInput, match=r"0\.4 is too short: .* about 0\.(42|49) minutes before"):
        steps_that_fit(config, Pace(5, 250, 2000), 0, spent=13)


def test_a_really_timed_run_is_the_run_of_its_saved_budget(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(budget, "_LONGEST_SAMPLE", 0.1)
    timed = train_here(tmp_path / "timed", minutes=600, stop_after=200, **DQN)
    steps = tomllib.loads((tmp_path / "timed/config.toml").read_text())["num_timesteps"]
    assert f"--minutes 600 gives --num_timesteps {steps}.\n" in capsys.readouterr().out
    assert timed.steps == 200
    train_here(tmp_path / "counted", num_timesteps=steps, stop_after=200, **DQN)
    assert outcome(tmp_path / "timed") == outcome(tmp_path / "counted")


@pytest.mark.parametrize("again", [{"minutes": 1}, {"minutes": 30}, {}])
def test_a_stopped_run_resumes_to_its_budget_without_timing(again, measured, tmp_path):
    settings = SEARCH | {"lrschedule": "linear"}
    train_here(tmp_path / "stopped", minutes=1, stop_after=100, **settings)
    assert train_here(tmp_path / "stopped", **again, **settings).config.num_timesteps == 580
    train_here(tmp_path / "straight", num_timesteps=580, **settings)
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "straight")
    assert len(measured) == 1


def test_each_command_on_a_finished_run_adds_its_minutes(measured, tmp_path):
    runs = [train_here(tmp_path, num_timesteps=100, **SEARCH)]
    runs += [train_here(tmp_path, minutes=1, **SEARCH) for _ in range(2)]
    for before, after in itertools.pairwise(runs):
        assert after.steps >= after.config.num_timesteps == before.steps + 580
    assert not train_here(tmp_path, **SEARCH).trained


def test_a_run_that_reached_its_score_is_not_extended(measured, tmp_path):
    trained = [train_here(tmp_path, minutes=9, stop_score=5, **SEARCH).trained for _ in range(2)]
    assert (trained, len(measured)) == ([True, False], 1)


def test_an_extension_does_not_bring_back_random_play(measured, tmp_path):
    train_here(tmp_path, num_timesteps=100, **DQN)
    for stop_after in (104, 108):  # the extension, and then its resumption
        run = train_here(tmp_path, minutes=10, stop_after=stop_after, **DQN)
        assert (run.config.exploration_steps, run.metrics["exploration"]) == (10, 0.01)


def test_a_flag_overrides_the_other_budget_in_a_file(tmp_path):
    (file := tmp_path / "settings.toml").write_text("num_timesteps = 5")
    assert request(file, minutes=2).typed == {"minutes": 2}
    file.write_text("minutes = 2")
    assert request(file, num_timesteps=5).typed == {"num_timesteps": 5}
    file.write_text("minutes = 2\nnum_timesteps = 5")
    with pytest.raises(BadInput, match="both set the budget"):
        request(file)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        *((f"train --minutes {bad}", "0.1 to 100,000") for bad in ("0", "-3", "1e9")),
        ("train --minutes nan", "finite"),
        ("train --minutes 2 --num_timesteps 5", "both set the budget"),
        ("train --minutes 2 --protocol atari100k", "leave --minutes out"),
        ("train --minutes 2 --dry_run", "leave --minutes out"),
        ("sweep --env Pong --minutes 2", "minutes is for single runs"),
    ],
)
def test_bad_minutes_are_refused_before_any_timing(line, words, measured, tmp_path):
    result = command_here(*line.split(), "--log_path", tmp_path / "run")
    assert (result.returncode, measured, list(tmp_path.iterdir())) == (2, [], [])
    assert words in result.stderr


def closing_commands(output):
    lines = [line.split(":", 1) for line in output.splitlines() if line.startswith("To ")]
    return {aim: command.strip() for aim, command in lines}


def test_the_closing_commands_extend_and_share_the_run(measured, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["/nowhere/atari-agent"])
    line = flags(**SEARCH, log_path="-my run", num_timesteps=100, stop_after=5000)
    first = closing_commands(command_here("train", *line).stdout)
    assert first["To watch it"].endswith("atari-agent evaluate --checkpoint './-my run' --view")
    assert first["To train it more"].endswith("--workers 1 '--log_path=-my run' --minutes 10")
    assert command_here(*shlex.split(first["To share it"])[1:]).returncode == 0
    second = closing_commands(command_here(*shlex.split(first["To train it more"])[1:]).stdout)
    assert command_here(*shlex.split(second["To share it"])[1:]).returncode == 0
    old, new = latest("CartPole-v1.safetensors"), latest("CartPole-v1-2.safetensors")
    assert new.agent_steps > old.agent_steps + 5000
    assert (new.training, new.weights_sha256()) == (None, latest("-my run").weights_sha256())
    assert command_here("evaluate", "--checkpoint", new.path, "--episodes=1").returncode == 0


@pytest.mark.slow
def test_the_closing_commands_work_in_a_shell_outside_the_checkout(tmp_path):
    def shell(line):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(line, shell=True, cwd=tmp_path, env=variables, text=True)

    line = [sys.executable, str(ROOT / "train.py"), *flags(**SEARCH, num_timesteps=100)]
    commands = closing_commands(shell(shlex.join(line)))
    assert "mean score" in shell(commands["To evaluate it"])
    assert "Wrote CartPole-v1.safetensors" in shell(commands["To share it"])
