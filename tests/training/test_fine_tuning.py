from dataclasses import replace

import numpy as np
import pytest

from agent import api
from agent.errors import BadInput
from agent.training.starting import new_run
from tests.helpers import ONE_THREAD, latest, request, rows, train_here

BRIEF = {"preset": "fast", "num_env": 2, "nsteps": 4, "nminibatches": 1, **ONE_THREAD}


def test_an_agent_keeps_its_rules_and_learns_gently_on_its_own_game(tmp_path):
    agent, path = latest("pretrained:pong"), tmp_path / "sticky.safetensors"
    replace(agent, path=path, config=replace(agent.config, sticky=0.25)).write()

    def settings(**typed):
        return new_run(request(load_path=str(path), **typed)).config

    config = settings(env="Pong", preset="fast")
    assert (config.sticky, config.lr, config.ent_coef) == (0.25, 2e-4, 0.002)
    config = settings(env="Pong", preset="fast", protocol="baselines", lr=0.5)
    assert (config.sticky, config.lr) == (0, 0.5)
    config = settings(env="Breakout", alg="acktr")
    assert (config.sticky, config.lr, config.network) == (0.25, 0.25, "cnn_global")


def test_an_agent_brings_its_learner_and_preset_unless_others_are_named():
    config = new_run(request(env="Breakout", load_path="pretrained:boxing")).config
    assert (config.alg, config.preset, config.color) == ("q_lambda", "best", True)
    assert new_run(request(load_path="pretrained:boxing")).config.env == "boxing"
    with pytest.raises(BadInput, match="Give --alg q_lambda, or leave --alg and --preset out"):
        new_run(request(alg="a2c", load_path="pretrained:boxing"))


def test_an_agent_keeps_its_reward_transform_under_another_preset():
    config = new_run(request(preset="fast_dqn", load_path="pretrained:ms_pacman")).config
    assert (config.reward_transform, config.gamma) == ("root", 0.99)
    assert (config.learning_starts, config.exploration_fraction) == (10_000, 0)


def test_each_game_that_an_agent_knows_keeps_its_statistics(tmp_path):
    def mean_of(run, row):
        return latest(run).policy["statistics"]["mean"][row]

    brief = BRIEF | {"observation_warmup": 4, "num_timesteps": 12}
    one, other = tmp_path / "one", tmp_path / "other"
    train_here(one, env="Breakout+Pong", load_path="pretrained:breakout", **brief)
    assert latest(one).config.sticky == 0.25
    breakout = latest("pretrained:breakout").policy["statistics"]["mean"]
    np.testing.assert_allclose(mean_of(one, 0), breakout, atol=0.05)

    train_here(other, env="Pong+Breakout", load_path=str(one), **brief)
    np.testing.assert_allclose(mean_of(other, 1), breakout, atol=0.05)
    counts = latest(other).policy["statistics"]["count"].ravel()
    assert counts[0] == latest(one).policy["statistics"]["count"].ravel()[1] + 8


def test_loaded_statistics_need_no_random_steps(tmp_path):
    train_here(tmp_path, env="Pong", load_path="pretrained:pong", num_timesteps=8, **BRIEF)
    assert [row["total_timesteps"] for row in rows(tmp_path / "progress.csv")] == ["8"]
    before, after = (latest(at).policy["statistics"] for at in ("pretrained:pong", tmp_path))
    assert after["count"] == before["count"] + 8


def test_on_another_game_actions_are_matched_by_name_and_frozen_layers_stay(tmp_path, capsys):
    frozen = {"freeze": "conv1,policy", "decoupled_weight_decay": 1, "observation_warmup": 8}
    own = {"env": "Qbert", "load_path": "pretrained:pong", "num_timesteps": 16}
    train_here(tmp_path, **own, **frozen, **BRIEF)
    old, new = (latest(at).policy["weights"] for at in ("pretrained:pong", tmp_path))
    # Qbert has NOOP, FIRE, UP, RIGHT, LEFT, DOWN. Pong lacks UP and DOWN.
    noop, fire, right, left = old["policy/bias"][:4]
    assert new["policy/bias"].tolist() == [noop, fire, 0, right, left, 0]
    np.testing.assert_array_equal(new["policy/kernel"][:, 3], old["policy/kernel"][:, 2])
    np.testing.assert_array_equal(new["conv1/kernel"], old["conv1/kernel"])
    assert 0 < np.abs(new["conv2/kernel"] - old["conv2/kernel"]).max() < 0.05
    assert latest(tmp_path).policy["statistics"]["count"] == 16
    said = "afresh: the action UP, the action DOWN, the observation statistics."
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"freeze": "conv9"}, "has no layer conv9. It has conv1, conv2"),
        ({"env": "CartPole-v1"}, r"sees observations of shape \(42, 42, 4\)"),
        ({"frame_size": 84}, "needs --frame_size 42"),
    ],
)
def test_what_cannot_be_carried_over_is_refused(settings, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        train_here(tmp_path / "run", load_path="pretrained:pong", **BRIEF, **settings)
    assert not (tmp_path / "run").exists()


def test_an_agent_plays_another_game_whose_actions_it_has():
    played = {"checkpoint": "pretrained:seaquest", "episodes": 1, "max_frames": 100}
    result = api.commands.evaluate_here(played | {"env": "Breakout"})
    assert (result["game"], result["trained_on"]) == ("Breakout", "Seaquest")
    with pytest.raises(BadInput, match="lacks Pong's RIGHTFIRE, LEFTFIRE"):
        api.commands.evaluate_here(played | {"checkpoint": "pretrained:breakout", "env": "Pong"})
