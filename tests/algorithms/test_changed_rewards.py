"""The manual's ways to change what a learner is paid."""

import gymnasium
import numpy as np
import pytest

from agent.api import A2C, DQN, PPO, Batch, QLambda
from agent.plugins import name_of
from tests.helpers import ONE_THREAD, latest, rows, train_here

BRIEF = {"env": "CartPole-v1", "num_env": 2, "nsteps": 8, "num_timesteps": 64, **ONE_THREAD}
REPLAY = {"learning_starts": 0, "batch_size": 16}


def changing(learner, change):
    class Changed(learner):
        def batch_of(self, rollout):
            return change(super().batch_of(rollout))

    return name_of(Changed)


def weights_after(path, alg, **settings):
    train_here(path, alg=alg, **BRIEF | settings)
    weights = latest(path).policy["weights"]
    return np.concatenate([weights[name].ravel() for name in sorted(weights)])


def doubled(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (QLambda, REPLAY),
        pytest.param(DQN, REPLAY, marks=pytest.mark.slow),
        pytest.param(A2C, {}, marks=pytest.mark.slow),
        pytest.param(PPO, {}, marks=pytest.mark.slow),
    ],
)
def test_replacing_a_batchs_rewards_is_like_a_game_that_pays_them(learner, settings, tmp_path):
    name = learner.Settings.alg
    alg = changing(learner, lambda batch: batch._replace(rewards=2 * batch.rewards))
    changed = weights_after(tmp_path / "changed", alg, **settings)
    paid = weights_after(tmp_path / "paid", name, wrapper=f"{__name__}:doubled", **settings)
    plain = weights_after(tmp_path / "plain", name, **settings)
    assert np.abs(changed - paid).max() < 0.02 * np.abs(changed - plain).max()


def test_a_change_that_the_loss_never_reads_is_said(tmp_path):
    alg = changing(QLambda, lambda batch: batch._replace(advantages=0 * batch.advantages))
    with pytest.warns(UserWarning, match="replacing the batch's advantages has no effect"):
        weights_after(tmp_path, alg, **REPLAY)


class OwnReturns(QLambda):
    def batch_of(self, rollout):
        return Batch.of(rollout, self.config.gamma, lam=0.5)


def test_replayed_sequences_have_values_for_returns_of_ones_own(tmp_path):
    own = weights_after(tmp_path / "own", f"{__name__}:OwnReturns", **REPLAY)
    assert own.tolist() == weights_after(tmp_path / "lam", "q_lambda", lam=0.5, **REPLAY).tolist()


def generous(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 1000 * reward)


def test_a_categorical_critic_covers_the_returns_of_large_rewards(tmp_path):
    weights_after(tmp_path, "q_lambda", wrapper=f"{__name__}:generous", log_interval=1, **REPLAY)
    assert latest(tmp_path).policy["reward_scale"]["peak"] > 8000
    assert float(rows(tmp_path / "progress.csv")[-1]["clipped_returns"]) == 0
