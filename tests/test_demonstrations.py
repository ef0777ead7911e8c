"""The toy studies in examples/: each method beats its plain rival on the task it was made for."""

import itertools
import tomllib

import numpy as np
import pytest

from agent import api
from tests.helpers import ROOT, command_here, rows, train_here

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(name):
    return tomllib.loads((ROOT / f"examples/{name}.toml").read_text())


def run_study(name, *names):
    """As `sweep` would, but without loading TensorFlow for each run."""
    study = example(name)
    methods, seeds, games, _ = (study.pop(key) for key in ("methods", "seed", "env", "log_path"))
    first, last = map(int, seeds.split("-"))
    for method, game, seed in itertools.product(
        names or methods, np.atleast_1d(games).tolist(), range(first, last + 1)
    ):
        settings = {"alg": method} | study | methods[method]
        run = f"study/{game.replace('/', '_')}-{method}-{seed}"
        done = train_here(run, **settings, env=game, seed=seed, workers=1)
        (done.directory / "method.txt").write_text(method)


def verdict(**options):
    """The winner, and each method's mean score."""
    figures, scores = api.report("study", **options).figures, {}
    for run in figures["runs"]:
        scores.setdefault(run["method"], []).append(run["final_score"])
    return figures["winner"], {method: np.mean(each) for method, each in scores.items()}


def test_meta_gradients_raise_a_discount_with_which_a2c_fails():
    run_study("meta_gradients", "meta", "a2c short")
    assert verdict()[0] == "meta"
    gammas = [float(row["gamma"]) for row in rows("study/CartPole-v1-meta-6/progress.csv")]
    assert gammas[0] == pytest.approx(0.3)
    assert gammas[-1] > 0.9


def test_a_learned_objective_teaches_sooner_on_tasks_that_it_has_not_seen():
    teaching = example("teach_objective")
    train_here(teaching.pop("log_path"), **teaching, workers=1)
    run_study("learned_objective")
    assert verdict()[0] == "learned"


def test_feudal_bridges_a_delay_that_an_lstm_does_not():
    run_study("feudal_delay")
    winner, scores = verdict()
    assert winner == "feudal"
    assert scores["feudal"] > 0.7
    assert abs(scores["lstm"]) < 0.3


def test_diversity_gets_a_population_past_the_wall():
    run_study("diversity")
    assert command_here("evaluate", "--checkpoint=study", "--episodes=2").returncode == 0
    assert verdict(score="evaluation")[0] == "DvD"


def test_memory_beats_a_feed_forward_policy_on_a_flickering_game():
    run_study("flicker")
    assert verdict()[0] == "recurrent"
