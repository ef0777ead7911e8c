"""Data sets, read back by the real Minari."""

import json

import minari
import numpy as np
import pytest

from agent import api
from envs.seeds import Stream, derive_seed
from tests.helpers import command, command_here, snapshot

AGENT = ["--checkpoint=pretrained:Qbert", "--max_frames=1400", "--episodes=2"]


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def record(*flags, name="qbert/test-v0"):
    result = command_here("record", f"--dataset={name}", *flags)
    assert result.returncode == 0, result.stderr
    return minari.load_dataset(name)


def test_it_holds_the_games_that_evaluate_plays_without_loss(tmp_path):
    dataset = record(*AGENT, "--frame_size=0", "--color")
    report = json.loads(command_here("evaluate", *AGENT, "--num_env=1", "--json").stdout)
    assert [game.rewards.sum() for game in dataset] == report["scores"]
    assert dataset.total_steps == sum(len(game.actions) for game in dataset) > 500
    assert dataset.storage.metadata["protocol"]["max_frames"] == 1400
    game = dataset[1]
    assert game.rewards.max() >= 25  # unclipped
    assert np.flatnonzero(game.truncations).tolist() == [len(game.actions) - 1]
    assert not game.terminations.any()
    env = api.make_env("pretrained:Qbert", render_mode="rgb_array", max_frames=1400)
    env.reset(seed=derive_seed(0, Stream.EVALUATION_GAMES, 1))
    for frame, action in zip(game.observations, [*game.actions, None], strict=True):
        np.testing.assert_array_equal(frame, env.render())
        if action is not None:
            env.step(action)

    before = snapshot(tmp_path)
    again = command_here("record", "--dataset=qbert/test-v0", *AGENT)
    assert (again.returncode, "is already in" in again.stderr) == (2, True)
    assert snapshot(tmp_path) == before


def test_random_actions_lower_the_score_and_a_lost_game_terminates():
    game = record(AGENT[0], "--random_share=1", "--frame_size=20")[0]
    assert game.observations.shape[1:] == (20, 20)
    assert game.rewards.sum() < 1500
    assert np.flatnonzero(game.terminations).tolist() == [len(game.actions) - 1]


@pytest.mark.parametrize("name", ["no version", "../up-v0", "pong"])
def test_a_name_that_minari_cannot_use_is_refused(name, tmp_path):
    result = command_here("record", f"--dataset={name}", *AGENT)
    assert (result.returncode, "is no Minari id" in result.stderr) == (2, True)
    assert not snapshot(tmp_path)


@pytest.mark.parametrize("line", [["play"], ["record", "--dataset=mine-v0"]])
def test_a_person_without_a_display_is_told(line, tmp_path):
    result = command(*line, "--env=Pong", environment={"DISPLAY": "", "WAYLAND_DISPLAY": ""})
    assert (result.returncode, "playing needs a window" in result.stderr) == (2, True)
    assert not snapshot(tmp_path)


@pytest.mark.slow
def test_it_ends_with_nothing_but_its_result():
    result = command("record", "--dataset=quiet-v0", AGENT[0], "--max_frames=100")
    assert (result.returncode, "leaked" in result.stderr) == (0, False)
    assert result.stdout.startswith("Wrote 1 game, ")
