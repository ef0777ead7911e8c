"""Single updates, against literal values and against the plain way to compute them."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from agent.algorithms import build_algorithm
from agent.algorithms.a2c import a2c_loss
from agent.algorithms.acktr import reuse_loss
from agent.algorithms.ppo import PPOSettings, ppo_loss
from agent.backend.shards import add_up
from agent.backend.threads import ThreadPool
from agent.experience.sampler import LocalSampler
from agent.learning.batch import Batch
from agent.learning.collector import Collector
from agent.learning.passes import learn_in_passes
from agent.learning.updater import Updater
from agent.networks.network import Output
from agent.networks.policy import NetworkPolicy
from agent.ops.critics import ScalarCritic
from tests.envs.test_vector import vector
from tests.helpers import configure

CATCH = {"env": "Toy/Catch-v0", "network": "cnn_compact", "frame_size": 42, "num_env": 5}
OUTPUT = Output(tf.math.log([[[0.75, 0.25]]]), ScalarCritic(tf.constant([[1.0]])))
BATCH = Batch(None, None, [[0]], tf.math.log([[[0.5, 0.5]]]), 0.0, 3.0, tf.constant([[2.0]]), None)


@contextlib.contextmanager
def sampler_for(config, policy):
    with vector(config.game_spec(), count=config.num_env) as games:
        yield LocalSampler(games, ThreadPool(2), 0, policy.initial_memory(config.num_env))


class Recorder:
    def step(self, gradients, learning_rate, batch):
        self.gradient = add_up(gradients)
        return {}


def plain_gradient(network, batch):
    with tf.GradientTape() as tape:
        terms = a2c_loss(network(batch.observations, batch.memory, batch.first), batch, 0.5, 0.01)
    return terms, tape.gradient(terms["loss"], network.weights)


def floats(terms):
    return {name: float(term) for name, term in terms.items()}


def test_a2c_loss():
    assert floats(a2c_loss(OUTPUT, BATCH, 0.5, 0.01)) == pytest.approx(
        {"policy_loss": 0.575364, "value_loss": 4, "policy_entropy": 0.562335, "loss": 2.569741},
        abs=1e-5,
    )


def test_ppo_loss():
    expected = {"policy_loss": -2.2, "value_loss": 4.205, "policy_entropy": 0.562335}
    expected |= {"loss": -0.103123, "approxkl": 0.082201, "clipfrac": 1}
    assert floats(ppo_loss(PPOSettings(), OUTPUT, BATCH, 0.5, 0.01)) == pytest.approx(
        expected, abs=1e-5
    )


def test_acktrs_further_steps_stop_pushing_an_action_that_has_gained_a_fifth():
    expected = {"policy_loss": -2.4, "value_loss": 4, "policy_entropy": 0.562335, "loss": -0.405623}
    assert floats(reuse_loss(OUTPUT, BATCH, 0.5, 0.01)) == pytest.approx(expected, abs=1e-5)


def test_acktrs_first_step_of_several_has_a2cs_gradient():
    def gradient(loss):
        logits = tf.Variable(BATCH.old_log_policy)
        with tf.GradientTape() as tape:
            total = loss(OUTPUT._replace(logits=logits), BATCH, 0.5, 0.01)["loss"]
        return tape.gradient(total, logits).numpy().ravel()

    assert gradient(reuse_loss) == pytest.approx([-1, 1], abs=1e-6)
    assert gradient(a2c_loss) == pytest.approx([-1, 1], abs=1e-6)


@pytest.mark.parametrize(("minibatches", "sizes"), [(4, [2, 2, 1, 1]), (9, [1] * 6)])
def test_each_pass_takes_every_step_once(minibatches, sizes):
    taken = []

    class Counter:
        def step(self, batch, learning_rate, chosen):
            taken.append(batch.actions[0, chosen])
            return {"failures": len(taken), "loss": float(len(taken))}

    batch = Batch(*[np.arange(6).reshape(3, 2)] * 7, memory=np.zeros((2, 0)))
    shape = {"passes": 2, "minibatches": minibatches, "standardize": False}
    metrics = learn_in_passes(Counter(), batch, 0.1, {}, random=np.random.default_rng(0), **shape)
    assert [len(steps) for steps in taken] == 2 * sizes
    first, second = np.concatenate(taken).reshape(2, 6).tolist()
    assert first != second
    assert sorted(first) == sorted(second) == [0, 1, 2, 3, 4, 5]
    assert metrics == {"failures": 2 * len(sizes), "loss": len(sizes) + 0.5}


@pytest.mark.parametrize(("advantages", "unit"), [([0.04, -0.04], 0.05), ([0.0], 0.03)])
def test_the_value_is_judged_in_the_unit_of_its_errors(advantages, unit):
    batch = BATCH._replace(advantages=np.array(advantages))
    weights = PPOSettings(standardize_values=True).loss_weights(batch, 0.5)
    assert weights == pytest.approx({"vf_coef": 0.5 / unit**2, "ent_coef": 0.01})
    assert PPOSettings().loss_weights(batch, 0.5)["vf_coef"] == 0.5


def ppo_moves(progress=0.0, **settings):
    """Of one gradient step."""
    return moves(progress, alg="ppo", noptepochs=1, nminibatches=1, **settings)


def moves(progress=0.0, **settings):
    """How far one iteration moves each weight."""
    shape = {"env": "CartPole-v1", "num_env": 2, "nsteps": 8}
    config, spaces = configure(lrschedule="constant", lr=0.01, **shape | settings)
    algorithm = build_algorithm(config, spaces, ThreadPool(2))
    before = algorithm.policy.get_state()["weights"]
    with sampler_for(config, algorithm.policy) as sampler:
        algorithm.iterate(sampler, progress)
    return {n: w - before[n] for n, w in algorithm.policy.get_state()["weights"].items()}


@pytest.mark.slow
def test_acktr_in_passes_moves_as_ppo_does_under_kfac():
    same = {"optimizer": "kfac", "network": "mlp", "lam": 0.9, "standardize_advantages": True}
    ppo = {"noptepochs": 3, "nminibatches": 2, "cliprange": 0.2, "clip_value": False}
    expected = moves(alg="ppo", vf_coef=1, **ppo, **same)  # PPO halves its value loss
    actual = moves(alg="acktr", vf_coef=0.5, kfac_passes=3, kfac_minibatches=2, **same)
    for name, move in expected.items():
        assert np.any(move), name
        np.testing.assert_allclose(actual[name], move, atol=1e-6)


@pytest.mark.parametrize("soap", [False, True])
def test_only_the_policys_head_is_faster(soap):
    plain, faster = ppo_moves(soap=soap), ppo_moves(soap=soap, policy_lr_factor=3)
    assert np.abs(faster["policy/kernel"]).max() == pytest.approx(0.03, rel=0.01)
    for name, move in plain.items():
        factor = 3 if name in ("policy/kernel", "policy/bias") else 1
        np.testing.assert_allclose(faster[name], factor * move, atol=1e-6)


@pytest.mark.slow
def test_an_annealed_entropy_bonus_is_a_quarter_after_three_quarters_of_the_budget():
    def head(**settings):  # a large epsilon keeps Adam's first step from being a mere sign
        return ppo_moves(0.75, epsilon=1, **settings)["policy/kernel"]

    quarter = head(ent_coef=25)
    np.testing.assert_array_equal(head(ent_coef=100, anneal_entropy=True), quarter)
    assert not np.allclose(head(ent_coef=100), quarter)


@pytest.mark.parametrize(
    "settings",
    [
        CATCH,
        CATCH | {"num_env": 3, "standardize_observations": True, "observation_warmup": 30},
        CATCH | {"network": "cnn_fast"},
        CATCH | {"network": "impala_cnn", "frame_size": 12, "value_network": "copy"},
        CATCH | {"network": "cnn_lstm", "nsteps": 7},
    ],
)
def test_shards_with_kept_activations_add_up_to_the_plain_gradient(settings):
    config, spaces = configure(**settings)
    policy, optimizer = NetworkPolicy(config, spaces), Recorder()
    network, collector = policy.network, Collector(policy, config)
    updater = Updater(network, a2c_loss, optimizer)
    with sampler_for(config, policy) as sampler:
        for _ in range(2):  # the second starts in mid-episode
            with collector.play(sampler, keep_activations=True) as rollout:
                batch = Batch.of(rollout, 0.9)
                metrics = updater.step(batch, 0, vf_coef=0.5, ent_coef=0.01)
                terms, plain = plain_gradient(network, batch)
    assert metrics["value_loss"] == pytest.approx(float(terms["value_loss"]), rel=1e-4)
    for name, gradient in optimizer.gradient.items():
        assert np.linalg.norm(gradient - plain[name]) < 1e-4 * np.linalg.norm(plain[name]), name


@pytest.mark.parametrize("case", ["first step", "second step", "other observations"])
def test_kept_activations_serve_only_the_first_step_on_their_own_observations(case):
    config, spaces = configure(**CATCH)
    policy, optimizer = NetworkPolicy(config, spaces), Recorder()
    updater = Updater(policy.network, a2c_loss, optimizer)
    with (
        sampler_for(config, policy) as sampler,
        Collector(policy, config).play(sampler, True) as rollout,
    ):
        for steps in rollout.activations:  # spoilt, so that their use shows
            steps[:] = [[0 * layer for layer in step] for step in steps]
        batch = Batch.of(rollout, 0.9)
        if case == "other observations":
            batch = batch._replace(observations=rollout.observations[1:])
        for _ in range(2 if case == "second step" else 1):
            updater.step(batch, 0, vf_coef=0.5, ent_coef=0.01)
    assert np.any(optimizer.gradient["conv1/kernel"]) == (case != "first step")


def test_statistics_start_from_counted_random_steps_and_are_frozen_within_an_iteration():
    config, spaces = configure(**CATCH, standardize_observations=True, observation_warmup=38)
    policy = NetworkPolicy(config, spaces)
    with sampler_for(config, policy) as sampler:
        with Collector(policy, config).play(sampler):
            assert (sampler.steps, policy.get_state()["statistics"]["count"]) == (65, 40)
        assert policy.get_state()["statistics"]["count"] == 65


@pytest.mark.parametrize(
    "fault", ["dead units", "constant inputs", "collapsed policy", "no gradient"]
)
def test_acktr_steps_stay_finite(fault):
    constant = {"env": "Toy/Endless-v0", "num_env": 4}
    settings = constant if fault == "constant inputs" else CATCH
    if fault == "no gradient":
        settings = constant | {
            "ent_coef": 0,
            "vf_coef": 0,
            "standardize_advantages": True,
            "nsteps": 1,
        }
    config, spaces = configure(alg="acktr", **{"nsteps": 4} | settings)
    algorithm = build_algorithm(config, spaces, ThreadPool(2))
    state = algorithm.policy.get_state()
    if fault == "dead units":
        state["weights"]["conv2/bias"] -= 1000
    if fault == "collapsed policy":
        state["weights"]["policy/bias"][0] = 1000
    algorithm.policy.set_state(state)
    with sampler_for(config, algorithm.policy) as sampler:
        history = [algorithm.iterate(sampler, 0.0) for _ in range(12)]
    assert all(0 <= step["kl"] < 0.1 and step["trust_scale"] > 0 for step in history)
    for name, weight in algorithm.policy.get_state()["weights"].items():
        assert np.abs(weight - state["weights"][name]).max() < 2, name
