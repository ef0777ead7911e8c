from dataclasses import replace

import numpy as np
import pytest

from agent import api
from agent.training.fine_tuning import starting_from
from envs.errors import BadInput
from tests.helpers import ONE_THREAD, configure, latest, rows, train_here

BRIEF = {"preset": "fast", "num_env": 2, "nsteps": 4, "nminibatches": 1, **ONE_THREAD}


def settings_from_sticky_pong(**settings):
    donor = latest("pretrained:pong")
    donor = replace(donor, config=replace(donor.config, sticky=0.25))
    return starting_from(donor, configure(**settings)[0], print)[0]


def test_on_its_own_game_an_agent_keeps_its_rules_and_learns_gently():
    own = {"env": "Pong", "preset": "fast"}
    config = settings_from_sticky_pong(**own)
    assert (config.sticky, config.lr, config.ent_coef) == (0.25, 2e-4, 0.002)
    config = settings_from_sticky_pong(protocol="baselines", lr=0.5, **own)
    assert (config.sticky, config.lr) == (0, 0.5)
    config = settings_from_sticky_pong(env="Breakout", alg="acktr")
    assert (config.sticky, config.lr, config.network) == (0, 0.25, "cnn_global")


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
