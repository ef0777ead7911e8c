"""A value is the expected return, whatever form the critic has."""

import gymnasium
import numpy as np
import pytest

from agent.playing.loading import load_policy
from tests.helpers import ONE_THREAD, latest, train_here

CRITICS = {
    "a2c": {"value_head": "categorical", "optimizer": "adam", "nsteps": 1},
    "dqn": {"q_lambda": True, "nsteps": 2, "lam": 0.5, "learning_starts": 0, "batch_size": 64},
}


def no_rewards(env):
    return gymnasium.wrappers.TransformReward(env, lambda _: 0.0)


@pytest.mark.parametrize("alg", CRITICS)
@pytest.mark.parametrize(
    ("wrapper", "expected"), [({}, 5), ({"wrapper": f"{__name__}:no_rewards"}, 0)], ids=["1", "0"]
)
@pytest.mark.slow
def test_a_categorical_critic_learns_the_discounted_sum(alg, wrapper, expected, tmp_path):
    """Coarse bins, where a target that leans outwards would show most."""
    common = {"env": "Toy/Endless-v0", "gamma": 0.8, "num_env": 4, "lr": 0.03, "value_bins": 21}
    common |= {"lrschedule": "linear", "num_timesteps": 2400, **ONE_THREAD}
    train_here(tmp_path, alg=alg, **common, **CRITICS[alg], **wrapper)
    policy = load_policy(latest(tmp_path))
    value = policy.act(np.ones((1, 1), np.float32), None, None, None).values.item()
    assert value == pytest.approx(expected, abs=0.05)
