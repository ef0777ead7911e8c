import ctypes

import gymnasium
import numpy as np
import pytest

from agent.errors import BadInput
from envs.making import describe, make_environment
from envs.protocol import GameSpec
from envs.vector import VectorEnv
from tests.envs.playing import one_env, play, random_actions


def spec(env_id, **settings):
    return GameSpec(env_id, atari=False, clip_rewards=False, **settings)


def test_structured_observations_are_flattened_and_actions_offset():
    steps = play(*one_env(spec("tests.odd_envs:Structured-v0"))[:2], [0, 2])
    assert steps["observations"][0].tolist() == [0, 0, 1, 0.5]
    assert steps["rewards"].tolist() == [-1, 1]


@pytest.mark.parametrize("name", ["Red", "Grey"])
def test_pictures_go_through_the_frame_pipeline(name):
    steps = play(*one_env(spec(f"tests.odd_envs:{name}-v0", frame_size=42))[:2], [0])
    assert steps["observations"].shape == (1, 42, 42, 4)
    assert steps["observations"][0, 5, 5].tolist() == [0, 0, 76, 76]


def test_the_environments_own_time_limit_is_a_truncation():
    steps = play(*one_env(spec("MountainCar-v0"))[:2], [1] * 200)
    assert (steps["truncated"][-1], steps["terminated"][-1]) == (True, False)
    assert steps["scores"][-1] == -200


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("Pendulum-v1", "discrete.*--wrapper"),
        ("no_such_module:X-v0", "no module no_such_module"),
        ("tests.odd_envs:Nothing-v0", "Gymnasium cannot make"),
        ("tests.odd_envs:Wordy-v0", "hold a Space.*--wrapper"),
        ("tests.odd_envs:FourValues-v0", "Gymnasium's interface .*expected 5, got 4"),
        ("tests.odd_envs:BareReset-v0", "Gymnasium's interface"),
        ("tests.odd_envs:Broken-v0", r'(?s)odd_envs.py", line .*prize.*KeyError'),
        ("os:getcwd", "must return a gymnasium.Env, not str"),
        ("os:sep", "not a function or class"),
    ],
)
def test_refusals(env_id, message):
    with pytest.raises(BadInput, match=message):
        describe(spec(env_id))


@pytest.mark.parametrize(
    ("task", "random_score"), [("Catch", -2 / 3), ("Corridor", 0.156), ("Recall", 0)]
)
def test_toy_tasks_have_their_stated_scores(task, random_score):
    batch, buffers, num_actions = one_env(spec(f"Toy/{task}-v0", frame_size=12))
    steps = play(batch, buffers, random_actions(4000, num_actions))
    scores = steps["scores"][steps["episode_ended"]]
    assert np.mean(scores) == pytest.approx(random_score, abs=0.07)
    assert scores.max() == 1


def test_what_an_environment_prints_in_this_process_goes_to_standard_error(capfd):
    loud = spec("tests.odd_envs:Loud-v0")
    VectorEnv(loud, describe(loud), count=1, seed=0).groups[0].step(np.zeros(1, int))
    ctypes.CDLL(None).fflush(None)
    print("ours")
    out, err = capfd.readouterr()
    assert out == "ours\n"
    assert (err.count("from Python"), err.count("from C")) == (2, 2)


def test_only_numbers_can_be_logged():
    with pytest.raises(BadInput, match="name is a str"):
        describe(spec("tests.odd_envs:Informative-v0", log_info="time,name"))
    with pytest.raises(BadInput, match="has lives, life_lost, not live"):
        describe(GameSpec("pong", log_info="live"))


def test_a_picture_of_floats_is_scaled():
    game = make_environment(spec("tests.odd_envs:Pale-v0"))
    game.reset(0)
    assert game.render().min() == 242


def recorded(env):
    return gymnasium.wrappers.RecordVideo(env, "videos")


def test_a_wrapper_that_records_is_told_what_to_use_instead():
    with pytest.raises(BadInput, match="--save_video_interval"):
        describe(spec("CartPole-v1", wrapper=f"{__name__}:recorded"))
