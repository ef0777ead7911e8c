import numpy as np
import pytest

from agent.errors import BadInput
from envs.making import describe
from envs.protocol import GameSpec
from tests.envs.playing import one_env, play, random_actions

ACTIONS = random_actions(330, 6)


def wrapped(game, *names, **settings):
    wrapper = ",".join(name if ":" in name else f"tests.envs.wrappers:{name}" for name in names)
    atari = "-v" not in game
    return GameSpec(game, atari, wrapper=wrapper, **{"clip_rewards": atari} | settings)


def invaders(*names):
    spec = wrapped("space_invaders", *names, sticky=0.25, max_frames=1200, frame_size=42)
    return play(*one_env(spec)[:2], ACTIONS)


@pytest.fixture(scope="module")
def plain():
    steps = invaders()
    assert steps["terminated"].any()  # a lost life
    assert steps["truncated"].any()
    assert steps["scores"].max() > 5 * steps["rewards"].sum() > 0
    return steps


def test_a_wrapper_that_does_nothing_leaves_the_whole_protocol(plain):
    for name, column in invaders("unchanged").items():
        np.testing.assert_array_equal(column, plain[name], name)
    assert describe(wrapped("pong", "unchanged", ram=True)) == describe(GameSpec("pong", ram=True))


def test_wrappers_apply_in_order_above_the_clipping_and_the_score(plain):
    steps = invaders("bonus", "tenfold", "inverted")
    np.testing.assert_allclose(steps["rewards"], 10 * plain["rewards"] + 1)
    np.testing.assert_array_equal(steps["scores"], plain["scores"])
    newest, original = steps["observations"][..., -1], plain["observations"][..., -1]
    np.testing.assert_array_equal(newest, 255 - original)


def test_a_wrappers_own_stack_is_not_cleared_by_a_lost_life(plain):
    steps, frames = invaders("stacked"), plain["observations"][..., -1]
    t = plain["terminated"].argmax()
    assert steps["first"][t]
    np.testing.assert_array_equal(steps["observations"][t], np.dstack(frames[t - 1 : t + 1]))


def test_the_example_charges_for_a_lost_life(plain):
    steps = invaders("examples.shaped_reward:LifePenalty")
    np.testing.assert_array_equal(steps["rewards"], plain["rewards"] - plain["terminated"])
    np.testing.assert_array_equal(steps["scores"], plain["scores"])


def test_outside_atari_the_score_is_raw_too_and_actions_may_change():
    spec = wrapped("Pendulum-v1", "three_torques", "bonus", clip_rewards=True)
    batch, buffers, num_actions = one_env(spec)
    steps = play(batch, buffers, [0, 1, 2])
    raw = play(*one_env(wrapped("Pendulum-v1", "three_torques"))[:2], [0, 1, 2])
    assert num_actions == 3
    assert steps["rewards"] == pytest.approx([-0.9] * 3)
    assert steps["scores"] == pytest.approx(raw["rewards"].cumsum())


@pytest.mark.parametrize(
    ("wrapper", "repeats"),
    [
        ("bonus", True),
        ("DropsTheSeed", True),
        ("Tiring", False),
        ("Drifting", True),
        ("gymnasium.wrappers:NormalizeObservation", True),
        ("gymnasium.wrappers:NormalizeReward", True),
    ],
)
def test_a_restore_brings_back_a_wrappers_state_or_notices_that_it_cannot(wrapper, repeats):
    spec = wrapped("CartPole-v1", wrapper)
    batch, buffers, _ = one_env(spec)
    play(batch, buffers, [0] * 14)
    recording = batch.record()[0]
    assert recording.number == 1
    assert recording.actions
    assert one_env(spec)[0].restore(0, recording) == repeats


def test_mistakes_name_the_wrapper():
    with pytest.raises(BadInput, match=r"forgetful must return a gymnasium\.Env, not NoneType"):
        describe(wrapped("CartPole-v1", "forgetful"))
    with pytest.raises(BadInput, match=r"(?s)TimeLimit failed.*max_episode_steps"):
        describe(wrapped("CartPole-v1", "gymnasium.wrappers:TimeLimit"))
    with pytest.raises(BadInput, match=r"(?s)Unsavable.*get_state gave a set"):
        describe(wrapped("CartPole-v1", "Unsavable"))
    with pytest.raises(BadInput, match="NormalizeObservation gives frames whose values"):
        describe(wrapped("pong", "gymnasium.wrappers:NormalizeObservation"))
    with pytest.raises(BadInput, match="ResetsOnce: a wrapper's reset did not reset the env"):
        play(*one_env(wrapped("CartPole-v1", "ResetsOnce"))[:2], [0] * 20)
