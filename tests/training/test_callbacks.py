"""A user's callbacks in real runs."""

import math
import sys

import numpy as np
import psutil
import pytest

from agent.api import Callback
from agent.errors import RunFailure
from tests.helpers import ROOT, command_here, flags, latest, outcome, rows, train_here

SEARCH = {"alg": "ars", "env": "CartPole-v1", "directions": 1, "num_timesteps": 500, "workers": 1}
SEARCH |= {"max_frames": 50}


class Totals(Callback):
    def __init__(self):
        self.totals, self.calls = np.zeros(2), []

    def on_start(self, run):
        self.calls.append("start")
        run.log(every_third=math.nan)

    def on_game(self, run, game):
        self.totals += game.score, 1
        if self.totals[1] % 3 == 0:
            run.log(every_third=self.totals[0])

    def on_end(self, run):
        self.calls.append(run.stop_reason and run.stop_reason.name)

    def get_state(self):
        return {"totals": self.totals}

    def set_state(self, state):
        self.totals = state["totals"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    path = tmp_path_factory.mktemp("undisturbed")
    train_here(path, [totals := Totals()], **SEARCH)
    games = [float(row["r"]) for row in rows(path / "0.monitor.csv")]
    assert totals.totals.tolist() == [sum(games), len(games)]
    assert float(rows(path / "progress.csv")[1]["every_third"]) == sum(games[:3])
    return outcome(path)


def test_state_and_logged_values_resume_exactly(undisturbed, tmp_path):
    third_update = int(undisturbed["progress.csv"][2]["total_timesteps"])  # the next logs nothing
    train_here(tmp_path, [Totals()], stop_after=third_update, **SEARCH)
    train_here(tmp_path, callback=f"{__name__}:Totals", **SEARCH)
    assert outcome(tmp_path) == undisturbed


@pytest.mark.parametrize("save_interval", [0, 2])
def test_they_go_back_with_the_run_when_a_worker_is_lost(save_interval, undisturbed, tmp_path):
    others = set(psutil.Process().children())

    class Saboteur(Callback):
        struck = False

        def on_update(self, run):
            if run.updates == 3 and not self.struck:
                (worker,) = set(psutil.Process().children()) - others
                self.struck = not worker.kill()

    train_here(
        tmp_path,
        [totals := Totals(), saboteur := Saboteur()],
        save_interval=save_interval,
        **SEARCH,
    )
    assert (saboteur.struck, totals.calls) == (True, ["start", "FINISHED"])
    assert outcome(tmp_path) == undisturbed


def test_an_invocation_without_a_callback_keeps_its_state(tmp_path):
    first = train_here(tmp_path, [Totals, Totals], stop_after=1, **SEARCH)
    train_here(tmp_path, stop_after=first.steps + 1, **SEARCH)
    states = latest(tmp_path).training["callbacks"]
    assert {name: state["totals"][1] for name, state in states.items()} == {
        "Totals": 2,
        "Totals 2": 2,
    }


def test_on_end_comes_after_a_failure_and_does_not_hide_it(tmp_path, capsys):
    class Broken(Callback):
        def on_step(self, run):
            pass

        def on_update(self, run):
            raise KeyError("first")

        def on_end(self, run):
            raise KeyError("second")

    with pytest.raises(RunFailure, match="KeyError: 'first'"):
        train_here(tmp_path, [Broken(), totals := Totals()], **SEARCH)
    assert totals.calls == ["start", None]
    said = capsys.readouterr().err
    assert "KeyError: 'second'" in said
    assert "Broken has on_step, which no run calls" in said


@pytest.mark.slow
def test_the_early_stopping_example(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    settings = SEARCH | {"eval_interval": 1, "eval_episodes": 1, "num_timesteps": 10**6, "lr": 0}
    line = flags(log_path=tmp_path, callback="early_stopping:EarlyStopping", **settings)
    assert "has paused" in command_here("train", *line, "--stop_after=1").stdout
    for _ in range(2):  # with a rate of 0, no evaluation beats the first
        assert "stopped by a callback" in command_here("train", *line).stdout
        assert len(rows(tmp_path / "evaluations.csv")) == 4


class Leaves(Callback):
    status = 0

    def on_update(self, run):
        if run.updates == 2:
            sys.exit(self.status)


class LeavesBadly(Leaves):
    status = 3


@pytest.mark.parametrize(("name", "status"), [("Leaves", 0), ("LeavesBadly", 1)])
def test_a_callback_that_exits_saves_the_run_and_says_so(name, status, tmp_path):
    line = flags(alg="ars", env="CartPole-v1", directions=2, workers=1, log_path=tmp_path)
    result = command_here("train", *line, f"--callback={__name__}:{name}")
    assert (result.returncode, latest(tmp_path).training["tally"]["updates"]) == (status, 2)
    assert f"the callback {name} called sys.exit(" in result.stderr
