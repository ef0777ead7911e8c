import numpy as np
import pytest
import tensorflow as tf

from agent.algorithms.feudal import (
    FeudalSettings,
    intrinsic_rewards,
    manager_loss,
    worker_loss,
)
from agent.algorithms.learner import iterate
from agent.interfaces import Exploration, Plan
from agent.plugins import name_of
from tests.algorithms.test_updates import sampler_for
from tests.helpers import ONE_THREAD, build_policy, configure, learner_for, rows, train_here

SMALL = {"alg": "feudal", "horizon": 4, "latent_size": 8, "goal_embedding": 4, **ONE_THREAD}
PIXELS = {"env": "Toy/Catch-v0", "network": "cnn_compact", "frame_size": 26, "decoder": True}
BRIEF = SMALL | PIXELS | {"horizon": 2, "num_env": 4, "nsteps": 12, "num_groups": 2}


def played_with_noise(settings, chance):
    """The second rollout, so that it starts in mid-episode."""
    config, spaces = configure(**settings)
    policy, random = build_policy(config, spaces), np.random.default_rng(0)
    noise = random.standard_normal((13, 4, 8), np.float32) * (random.random((13, 4, 1)) < chance)
    with sampler_for(config, policy) as sampler:
        for _ in range(2):
            rollout = sampler.collect(policy, Plan(12, Exploration(noise=noise)))
    return config, policy.network, rollout


def through(network, batch, loudness=1):
    return network(batch.observations, batch.memory, batch.first, loudness * batch.extras["noise"])


def modules_reached(loss, config, network, batch):
    with tf.GradientTape() as tape:
        value = loss(config, through(network, batch), batch)["loss"]
    gradients = tape.gradient(value, network.weights, unconnected_gradients="zero")
    return {name.split("/")[0] for name, gradient in gradients.items() if gradient.numpy().any()}


@pytest.mark.parametrize("absolute", [False, True])
def test_unrolling_replays_the_steps_across_resets_and_noise(absolute):
    _, network, batch = played_with_noise(BRIEF | {"absolute_goals": absolute}, 0.3)
    output, played = through(network, batch), batch
    assert played.first[1:].any()
    np.testing.assert_allclose(tf.nn.log_softmax(output.logits[:-1]), played.log_policy, atol=1e-5)
    np.testing.assert_allclose(output.values, played.values, atol=1e-5)
    calm = through(network, batch, 0)
    assert not np.allclose(calm.logits, output.logits, atol=1e-4)


def test_a_point_is_held_for_a_horizon_or_until_a_reset():
    _, network, batch = played_with_noise(BRIEF | {"absolute_goals": True}, 0)
    output = through(network, batch)
    changed = np.diff(output.heads["goal"][:, 0], axis=0).any(axis=1)
    assert batch.first[:9, 0].tolist() == [0, 0, 0, 1, 0, 0, 0, 0, 1]
    assert (
        changed[:8].tolist()
        == output.heads["adopted"][1:9, 0].numpy().tolist()
        == [0, 1, 1, 0, 1, 0, 1, 1]
    )


@pytest.mark.parametrize("absolute", [False, True])
def test_each_loss_reaches_only_its_own_module_and_the_torso(absolute):
    setup = played_with_noise(BRIEF | {"absolute_goals": absolute}, 0.3)
    torso = {"conv1", "conv2", "conv3", "fc1"}
    assert modules_reached(worker_loss, *setup) == {"worker"} | torso
    assert modules_reached(manager_loss, *setup) == {"manager"} | torso


def test_an_imposed_goal_gives_the_manager_no_gradient():
    assert modules_reached(manager_loss, *played_with_noise(BRIEF | {"vf_coef": 0}, 1)) == set()


def test_a_torso_can_have_heads_of_its_own():
    def torso(nn, x):
        nn.head("extra", nn.dense(x, 3))
        return nn.dense(x, 5)

    policy = build_policy(*configure(**SMALL, env="CartPole-v1", network=name_of(torso)))
    inputs = np.ones((1, 2, 4), "f4"), policy.initial_memory(2), np.ones((1, 2), bool)
    output = policy.network(*inputs)
    assert (output.heads["extra"].shape, output.logits.shape) == ((1, 2, 3), (1, 2, 2))


def test_intrinsic_rewards_leave_out_windows_that_cross_a_reset():
    states = tf.constant([[0.0, 0], [1, 0], [1, 1], [9, 9], [8, 9]])[:, None]
    goals, first = tf.constant([[[1.0, 0]]] * 5), tf.constant([[0], [0], [0], [1], [0]]) > 0
    rewards = intrinsic_rewards(FeudalSettings(horizon=2), states, goals, first)
    assert rewards.numpy()[:, 0] == pytest.approx([1, 0.5**0.5 / 2, 0, -1])


@pytest.mark.slow
def test_the_decoder_learns_and_draws_the_goal():
    learner = learner_for(
        **BRIEF,
        lr=0.01,
        optimizer="adam",
        soap=True,
        clip_per_module=True,
        standardize_observations=True,
        observation_warmup=96,
    )
    with sampler_for(learner.config, learner.policy) as sampler:
        shares = [iterate(learner, sampler, 0)["decoder_explained"] for _ in range(200)]
        frames = sampler.collect(learner.policy, Plan(1)).observations[0]
    assert np.mean(shares[:3]) < 0.1
    assert np.mean(shares[-10:]) > 0.5
    memory, first = learner.policy.initial_memory(4), np.ones(4, bool)
    picture = learner.policy.act(frames, memory, first, None).draw_goal()
    assert (picture.shape, picture.dtype, picture.max() > 50) == ((26, 26), np.uint8, True)


@pytest.mark.slow
@pytest.mark.parametrize(("intrinsic_coef", "low", "high"), [(1, 0.1, 1), (0, -0.05, 0.05)])
def test_the_worker_follows_given_goals_if_it_is_paid_to(intrinsic_coef, low, high, tmp_path):
    settings = {"goal_noise": 1, "intrinsic_coef": intrinsic_coef, "worker_gamma": 0, "lr": 0.01}
    settings |= {"num_env": 32, "nsteps": 8}
    train_here(tmp_path, env="Toy/Field-v0", num_timesteps=80_000, **SMALL, **settings)
    assert low < float(rows(tmp_path / "progress.csv")[-1]["intrinsic_reward"]) < high


@pytest.mark.slow
@pytest.mark.parametrize(("intrinsic_coef", "low", "high"), [(1, 0.85, 1), (0, 0, 0.3)])
def test_the_hierarchy_solves_a_delayed_reward(intrinsic_coef, low, high, tmp_path):
    """The worker cannot see past one step, so only the manager's goals can lead it to the prize."""
    settings = {"worker_gamma": 0, "intrinsic_coef": intrinsic_coef, "lr": 0.005}
    settings |= {"num_env": 32, "nsteps": 24}
    result = train_here(tmp_path, env="Toy/Trek-v0", num_timesteps=100_000, **SMALL, **settings)
    assert low <= result.stats.mean_score <= high
