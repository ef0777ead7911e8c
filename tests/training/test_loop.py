"""The loop alone: a fake learner and a fake sampler, with real files."""

import contextlib
import dataclasses
import signal

import numpy as np
import pytest

from agent import plugins
from agent.errors import RunFailure
from agent.interfaces import FinishedEpisode
from agent.signals import StopSignals
from agent.storage.directory import RunDirectory
from agent.storage.finding import list_checkpoints
from agent.training.callbacks import Callback
from agent.training.callbacks.user import UserCallbacks
from agent.training.loop import TrainingLoop
from agent.training.records import Records
from agent.training.run import Run, StopReason
from tests.helpers import configure, rows


class Stateless:
    def get_state(self):
        return {}

    def set_state(self, state):
        pass


class FakeSampler(Stateless):
    """A game ends every 20 steps, and scores the step count."""

    steps = cleared = 0
    unfinished_score = float("nan")

    def collect(self, policy, plan):
        self.steps += plan
        return plan

    def take_finished(self):
        return [FinishedEpisode(float(self.steps), 20, False)] * (self.steps % 20 == 0)

    def info_means(self):
        return {"lives": 3.0 if self.cleared < 30 <= self.steps else float("nan")}

    def get_wrapper_states(self):
        return ("",)

    def clear_info(self):
        self.cleared = self.steps


class FakeLearner(Stateless):
    policy = Stateless()

    def plan_warm_up(self):
        return []

    def plan_iteration(self, steps, progress):
        return 10

    def play(self, sampler, plan, progress):
        return sampler.collect(self.policy, plan)

    def finish_iteration(self, plan, played, progress):
        return {"progress": np.float64(progress)}


class Diary(Callback):
    def __init__(self):
        self.entries = []

    def on_start(self, run):
        self.entries.append("start")

    def on_game(self, run, game):
        self.entries.append(f"game {game.score:g}")

    def on_update(self, run):
        self.entries.append(f"update {run.steps}")
        run.log(double=2 * run.steps)

    def on_checkpoint(self, run, path):
        self.entries.append(f"checkpoint {int(path.stem[5:])}")


def hook(name, function):
    return type("Mine", (Callback,), {name: lambda _, *arguments: function(*arguments)})()


def train(path, callbacks=(), learner=None, signals=None, **changes):
    config, spaces = configure(env="CartPole-v1", num_timesteps=50, log_interval=2)
    run = Run(dataclasses.replace(config, **changes), spaces, path)
    learner, user = learner or FakeLearner(), UserCallbacks(callbacks)
    sampler = FakeSampler()
    with contextlib.closing(RunDirectory(path, pytest.fail)) as directory:
        records = Records(run, directory, learner, sampler, {"callbacks": user})
        records.begin()
        with contextlib.closing(records):
            loop = TrainingLoop(run, learner, sampler, records, [user], signals or StopSignals())
            return loop.train(), run


def saved_steps(path):
    return [int(each.stem[5:]) for each in list_checkpoints(path / "checkpoints")]


def test_the_order_of_events_and_what_is_logged(tmp_path):
    reason, run = train(tmp_path, [diary := Diary()], save_interval=3)
    assert (reason, run.steps, run.scores, run.mean_score) == (
        StopReason.FINISHED,
        50,
        (20, 40),
        30,
    )
    assert diary.entries == [
        *("start", "update 10", "game 20", "update 20", "update 30", "checkpoint 30"),
        *("game 40", "update 40", "update 50", "checkpoint 50"),
    ]
    columns = ("total_timesteps", "eprewmean", "progress", "lives", "double")
    assert [[row[name] for name in columns] for row in rows(tmp_path / "progress.csv")] == [
        ["10", "nan", "0", "nan", "20"],
        ["20", "20", "0.2", "nan", "40"],
        ["40", "30", "0.6", "3", "80"],
        ["50", "30", "0.8", "3", "100"],
    ]


@pytest.mark.parametrize(
    ("name", "steps"), [("on_start", 0), ("on_update", 10), ("on_game", 20), ("on_checkpoint", 30)]
)
def test_any_hook_may_stop_the_run_which_saves(name, steps, tmp_path):
    reason, _ = train(tmp_path, [hook(name, lambda run, *_: run.stop())], save_interval=3)
    assert (reason, saved_steps(tmp_path)[0]) == (StopReason.CALLBACK, steps)


def test_pausing_and_a_signal(tmp_path):
    assert train(tmp_path / "paused", stop_after=25)[0] is StopReason.PAUSED
    signals = StopSignals()
    sender = hook("on_game", lambda *_: setattr(signals, "received", signal.SIGTERM))
    assert train(tmp_path / "signalled", [sender], signals=signals)[0] is StopReason.SIGNALLED
    assert (saved_steps(tmp_path / "paused"), saved_steps(tmp_path / "signalled")) == (
        [30, 0],
        [20, 0],
    )


@pytest.mark.parametrize(
    ("name", "function", "words"),
    [
        ("on_game", lambda run, game: game.reward, r"on_game:.*test_loop.*no attribute 'reward'"),
        ("on_game", lambda run, _: run.log(fps=1), "fps is one of the run's own columns"),
        ("on_game", lambda run, _: run.log(mood="good"), "could not convert string to float"),
    ],
)
def test_a_callbacks_mistake_is_named_and_costs_no_checkpoint(name, function, words, tmp_path):
    with pytest.raises(RunFailure, match=f"(?s)the callback Mine failed in .*{words}") as caught:
        train(tmp_path, [hook(name, function)], save_interval=1)
    assert "agent/training" not in str(caught.value)
    assert saved_steps(tmp_path) == [10, 0]


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ([1], "expected a dictionary"),
        ({"seen": {1}}, "set is not JSON"),
        ({"best": np.array([np.inf])}, "must hold finite numbers"),
        ({"a.b": np.zeros(1)}, "has a dot"),
    ],
)
def test_a_state_that_cannot_be_saved_is_found_before_the_first_update(state, words, tmp_path):
    with pytest.raises(RunFailure, match=f"(?s)Mine failed in get_state.*{words}"):
        train(tmp_path, [hook("get_state", lambda: state)])
    assert rows(tmp_path / "progress.csv") == []


def test_a_learners_mistake_is_named_and_costs_no_checkpoint(tmp_path, monkeypatch):
    class Mine(FakeLearner):
        def finish_iteration(self, plan, played, progress):
            return {"progress": 1 / (progress - 0.2)}

    monkeypatch.setattr("agent.training.loop.blaming_if_plugin", plugins.blaming)
    with pytest.raises(
        RunFailure, match=r"(?s)a2c failed in training.*test_loop.*ZeroDivisionError"
    ):
        train(tmp_path, learner=Mine(), save_interval=1)
    assert saved_steps(tmp_path) == [10, 0]
