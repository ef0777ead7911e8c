import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from agent.errors import BadInput
from envs.protocol import GameSpec
from envs.view import AgentView
from tests.envs.playing import one_env, play, random_actions


@pytest.mark.parametrize(
    "spec",
    [
        GameSpec("breakout", sticky=0.25, flicker=0.2, max_frames=400),
        GameSpec("breakout", ram=True, wrapper="tests.envs.wrappers:bonus"),
        GameSpec("tests.odd_envs:OwnStack-v0", atari=False),
        GameSpec("tests.odd_envs:Structured-v0", atari=False),
    ],
)
def test_the_view_shows_what_training_does(spec):
    batch, buffers, num_actions = one_env(spec)
    batch.start_evaluation(7, wrapper_state="")
    view = AgentView(spec)
    np.testing.assert_array_equal(view.reset(seed=7)[0], buffers.observations[0])
    for action in random_actions(1000, num_actions):
        step = {name: column[0] for name, column in play(batch, buffers, [action]).items()}
        observation, reward, over, cut, info = view.step(view.action_space.start + action)
        ended = over or cut
        assert observation in view.observation_space
        expected = step["final_observations" if ended else "observations"]
        np.testing.assert_array_equal(observation, expected)
        assert (np.float32(reward), info["raw_score"]) == (step["rewards"], step["scores"])
        assert (ended, cut) == (step["episode_ended"], step["capped"])
        assert info["first"] == (step["first"] and not ended)
        if ended:
            break
    assert ended


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_it_passes_gymnasiums_checks_and_renders():
    view = AgentView(GameSpec("pong"), "rgb_array")
    check_env(view)
    assert view.render().shape == (210, 160, 3)
    view.reset()
    with pytest.raises(BadInput, match="not in Discrete"):
        view.step(-1)
