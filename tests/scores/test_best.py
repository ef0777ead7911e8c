"""The best agent of a run is saved whatever the clock says, and never replaced by a worse one."""

import contextlib
import json
import shutil

import numpy as np
import pytest

from agent.interfaces import FinishedEpisode
from agent.scores.best import Stretch
from agent.signals import StopSignals
from agent.storage.checkpoint import Checkpoint
from agent.storage.container import read_tree
from agent.storage.directory import RunDirectory
from agent.storage.finding import choose_checkpoint, list_checkpoints
from agent.study.sweep import trim_checkpoints
from agent.training.loop import TrainingLoop
from agent.training.records import Records
from agent.training.run import Run
from tests.helpers import ROOT, command_here, configure, latest, learner_for, train_here
from tests.training.test_loop import FakeLearner, FakeSampler, hook

ARS = {"alg": "ars", "env": "CartPole-v1", "directions": 4, "workers": 1}


class Scripted(FakeSampler):
    """Each update is 1,000 steps and 20 games, which get the next of `scores`."""

    def __init__(self, scores):
        self._scores = scores

    def collect(self, policy, plan):
        self.steps += 1000
        return plan

    def take_finished(self):
        return [FinishedEpisode(self._scores[self.steps // 1000 - 1], 50, False)] * 20

    def get_state(self):
        return {"steps": self.steps}

    def set_state(self, state):
        self.steps = state["steps"]


def train(path, scores, evaluations=(), **settings):
    """Starts or resumes a run. `evaluations` are scores by step; an update past `scores` fails."""
    config, spaces = configure(**ARS | {"num_timesteps": 1000 * len(scores)} | settings)
    run, sampler, learner = Run(config, spaces, path), Scripted(scores), FakeLearner()
    learner.policy = learner_for(**ARS).policy

    def evaluate(run):
        if run.steps in evaluations:
            run.new_evaluation = {"mean": evaluations[run.steps], "std": 0, "capped": 0}

    with contextlib.closing(RunDirectory(path, print)) as directory:
        records = Records(run, directory, learner, sampler, {})
        records.resume(checkpoint) if (checkpoint := directory.open()) else records.begin()
        with contextlib.closing(records):
            callbacks = [hook("on_update", evaluate)]
            TrainingLoop(run, learner, sampler, records, callbacks, StopSignals()).train()


def best(path):
    checkpoint, words = choose_checkpoint(str(path), "best", pytest.fail)
    return checkpoint.agent_steps, words.split()[2]


@pytest.mark.parametrize(
    ("scores", "evaluations", "expected"),
    [
        ([10, 400, 500, 9, 9], {}, (2000, "training")),  # not 3000, which had collapsed
        ([10, 20, 30], {}, (3000, "training")),
        ([10, 30, 30], {}, (3000, "training")),
        ([30, 20, 10], {}, (1000, "training")),  # never the untrained agent
        ([10], {}, (1000, "training")),
        ([10, 400, 9, 9], {3000: 450}, (3000, "evaluation")),
        ([10, 400, 9, 9], {3000: 350}, (1000, "training")),
        ([10, 20, 500], {3000: 9}, (2000, "training")),
    ],
)
def test_an_agent_is_judged_by_the_games_that_follow_it(scores, evaluations, expected, tmp_path):
    train(tmp_path / "whole", scores, evaluations)
    for pause in range(1, len(scores) + 1):
        train(tmp_path / "paused", scores, evaluations, stop_after=1000 * pause)
    assert best(tmp_path / "whole") == best(tmp_path / "paused") == expected


@pytest.mark.parametrize(
    ("games", "steps", "at_once", "over"),
    [(20, 1500, 10, True), (19, 9000, 1, False), (99, 1499, 1, False), (31, 9000, 16, False)],
)
def test_a_stretch_has_enough_games_and_steps(games, steps, at_once, over):
    stretch = Stretch(500)
    stretch.add([FinishedEpisode(7, 1, False)] * games)
    assert stretch.score(steps, at_once) == ((7, False) if over else None)


def test_a_peak_outlasts_a_crash_before_any_checkpoint_and_a_worse_second_try(tmp_path):
    with pytest.raises(IndexError):
        train(tmp_path, [10, 400, 500, 9], num_timesteps=5000)
    assert (latest(tmp_path).agent_steps, best(tmp_path)) == (0, (2000, "training"))
    train(tmp_path, [10, 20, 30, 40, 50])
    assert Checkpoint.read(tmp_path / "checkpoints/best.safetensors").score == (500, False)


def test_a_damaged_best_agent_does_not_stop_the_run(tmp_path, capsys):
    train(tmp_path, [10, 400, 50, 9], stop_after=2000)
    (tmp_path / "checkpoints/best.safetensors").write_bytes(b"")
    train(tmp_path, [10, 400, 50, 9])
    assert (best(tmp_path)[0], "best.safetensors" in capsys.readouterr().out) == (2000, True)


def test_an_earlier_releases_best_checkpoint_is_found_and_outlasts_pruning(tmp_path):
    run = tmp_path / "run"
    shutil.copytree(ROOT / "tests/fixtures/run_v3_collapsed", run)
    before = choose_checkpoint(str(run), "best", pytest.fail)[0]
    assert before.agent_steps == read_tree(latest(run).path)[0]["training"]["tally"]["best"][2]
    assert before.agent_steps < latest(run).agent_steps
    trim_checkpoints(trimmed := shutil.copytree(run, tmp_path / "trimmed"))
    line = ["--config", run / "config.toml", "--log_path", run, "--num_timesteps=1000"]
    assert command_here("train", *line, "--workers=1").returncode == 0
    for each in (run, trimmed):
        assert not (each / "checkpoints" / before.path.name).exists()
        after = choose_checkpoint(str(each), "best", pytest.fail)[0]
        assert after.weights_sha256() == before.weights_sha256()


def test_a_run_that_collapses_keeps_its_good_agent(tmp_path, monkeypatch):
    wrapper = "tests.envs.wrappers:flipped_on_request"
    settings = ARS | {"wrapper": wrapper, "lr": 0.1, "num_timesteps": 60_000}
    train_here(tmp_path, **settings, stop_after=25_000)
    monkeypatch.setenv("FLIP_REWARDS", "1")
    assert train_here(tmp_path, **settings).latest_score < 20
    line = ["--checkpoint", tmp_path, "--wrapper", wrapper, "--episodes=2", "--num_env=1"]
    report = json.loads(command_here("evaluate", *line, "--which=best", "--json").stdout)
    assert report["mean"] > 450
    assert len(list_checkpoints(tmp_path / "checkpoints")) == 3


def test_the_agent_that_waits_for_its_score_is_a_copy(tmp_path):
    settings = {"env": "CartPole-v1", "num_env": 4, "nsteps": 50, "workers": 1, "keep_every": 200}
    train_here(tmp_path, **settings, standardize_observations=True, num_timesteps=5000)
    saved = Checkpoint.read(tmp_path / "checkpoints/best.safetensors")
    kept = Checkpoint.read(tmp_path / f"kept/step-{saved.agent_steps:012d}.safetensors")
    np.testing.assert_equal(saved.policy, kept.policy)
