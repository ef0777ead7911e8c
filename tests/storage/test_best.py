"""The best agent of a run is never deleted for a worse one."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.interfaces import FinishedGame
from agent.storage.checkpoint import choose_checkpoint, list_checkpoints
from agent.storage.stats import RunStats
from tests.helpers import command_here, train_here

ARS = {"alg": "ars", "env": "CartPole-v1", "directions": 4, "workers": 1}


def play(stats, *scores):
    """One update of 100 steps, and a checkpoint."""
    stats.count_update(stats.steps + 100, 1.0, [FinishedGame(s, 1, False) for s in scores], {})
    stats.count_checkpoint()
    return [(each.steps, each.score) for each in stats.candidates]


def test_a_checkpoint_gets_no_credit_for_the_games_before_a_collapse():
    stats = RunStats()
    assert play(stats, *[400] * 20) == [(100, 400)]
    assert play(stats, *[500] * 20) == [(200, 500), (100, 400)]
    assert play(stats, *[10] * 150) == [(100, 400)]


def test_an_evaluation_and_a_training_score_are_on_one_scale():
    stats = RunStats()
    play(stats, *[300] * 20)
    stats.count_evaluation(16.0)
    stats.count_checkpoint()
    assert stats.candidates == [(True, 16, 100, None)]
    assert play(stats, *[200] * 20) == [(200, 200), (100, 16)]
    play(stats, *[200] * 20)
    stats.count_evaluation(9.0)
    assert stats.candidates == [(False, 200, 200, None)]


@given(st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=200))
def test_few_candidates_are_kept_and_they_survive_a_resume(updates):
    stats, resumed = RunStats(), RunStats()
    for index, scores in enumerate(updates):
        resumed.set_state(json.loads(json.dumps(stats.get_state())))
        rising = [index + score for score in scores]
        assert play(stats, *rising) == play(resumed, *rising)
        assert bool(stats.games) <= len(stats.candidates) <= 4


def test_a_run_that_collapses_keeps_its_good_agent(tmp_path, monkeypatch):
    wrapper = "tests.envs.wrappers:flipped_on_request"
    settings = ARS | {"wrapper": wrapper, "lr": 0.05, "num_timesteps": 60_000, "save_interval": 5}
    train_here(tmp_path, **settings, stop_after=15_000)
    monkeypatch.setenv("FLIP_REWARDS", "1")
    train_here(tmp_path, **settings, stop_after=55_000)
    assert choose_checkpoint(str(tmp_path), "best", pytest.fail)[0].agent_steps < 47_000
    assert train_here(tmp_path, **settings, eval_interval=59_000).mean_score < 20
    line = ["--checkpoint", tmp_path, "--wrapper", wrapper, "--episodes=2", "--num_env=1"]
    assert (
        json.loads(command_here("evaluate", *line, "--which=best", "--json").stdout)["mean"] > 450
    )
    assert len(list_checkpoints(tmp_path / "checkpoints")) == 4
