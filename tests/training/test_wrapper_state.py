"""A wrapper's running statistics are part of the agent."""

import json

import gymnasium
import numpy as np
import pytest

from agent import api
from tests.helpers import command_here, latest, outcome, train_here

NORMALIZE = "gymnasium.wrappers:NormalizeObservation"
WRAPPERS = f"{NORMALIZE},gymnasium.wrappers:NormalizeReward,tests.envs.wrappers:Drifting"
ARS = {"alg": "ars", "env": "CartPole-v1", "directions": 2, "workers": 1, "num_timesteps": 600}
A2C = {"env": "CartPole-v1", "num_env": 2, "num_groups": 1, "workers": 1, "num_timesteps": 300}


def statistics(run):
    saved = json.loads(latest(run).wrapper_state)["NormalizeObservation"]["obs_rms"]
    return np.float32(saved["mean"]["values"]), np.float32(saved["var"]["values"]), saved["count"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("normalized")
    train_here(path, **ARS | {"wrapper": NORMALIZE, "num_timesteps": 2000})
    return path


@pytest.mark.parametrize("settings", [ARS, A2C], ids=["ars", "a2c"])
def test_a_resume_is_exact_and_a_new_run_goes_on_from_the_loaded_state(tmp_path, settings):
    whole, paused, loaded = (tmp_path / name for name in ("whole", "paused", "loaded"))
    settings = settings | {"wrapper": WRAPPERS}
    train_here(whole, **settings)
    train_here(paused, **settings, stop_after=150)
    train_here(paused, **settings | {"workers": 2})
    assert outcome(paused) == outcome(whole)
    assert latest(paused).wrapper_state == latest(whole).wrapper_state
    train_here(loaded, **settings, load_path=str(whole), stop_after=1)
    assert statistics(loaded)[2] > statistics(whole)[2] > 40


def test_evaluation_does_not_depend_on_how_many_games_play_at_once(run):
    words = ["evaluate", "--checkpoint", run, "--wrapper", NORMALIZE, "--episodes", 4, "--json"]
    one, four = (json.loads(command_here(*words, "--num_env", n).stdout) for n in (1, 4))
    assert one["scores"] == four["scores"]
    assert len(set(one["scores"])) > 1


def test_make_env_scales_by_the_saved_statistics_and_leaves_them_frozen(run):
    mean, variance, _ = statistics(run)
    ours, plain = api.make_env(run, wrappers=[NORMALIZE]), gymnasium.make("CartPole-v1")
    ours.reset(seed=1), plain.reset(seed=1)
    for action in (0, 1, 1, 0):
        expected = (plain.step(action)[0] - mean) / np.sqrt(variance + 1e-8)
        np.testing.assert_allclose(ours.step(action)[0], expected, rtol=1e-5)


def test_a_wrapper_inside_the_users_own_game_is_saved_too(tmp_path):
    train_here(tmp_path, **ARS | {"env": "tests.envs.wrappers:normalized_cartpole"})
    assert statistics(tmp_path)[2] > 40


def test_an_agent_takes_normalised_ram(tmp_path):
    train_here(
        tmp_path,
        **ARS | {"env": "Pong", "max_frames": 100, "num_timesteps": 1, "wrapper": NORMALIZE},
    )
    observation, _ = api.make_env(tmp_path, wrappers=[NORMALIZE]).reset(seed=0)
    assert observation.max() > 1
    assert api.load_policy(tmp_path).act(observation[None]).probabilities.shape == (1, 6)
