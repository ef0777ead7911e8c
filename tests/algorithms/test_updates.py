"""Single updates, against literal values and against the plain way to compute them."""

import contextlib
import functools

import numpy as np
import pytest
import tensorflow as tf

from agent.algorithms import build_algorithm
from agent.algorithms.a2c import a2c_loss
from agent.algorithms.batches import Batch
from agent.algorithms.collector import Collector
from agent.algorithms.gradients import SharedGradient
from agent.algorithms.ppo import ppo_loss, value_unit
from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.experience.sampler import LocalSampler
from agent.networks.actor_critic import Output
from agent.networks.policy import NetworkPolicy
from agent.optimizers.descent import add_up
from tests.envs.test_vector import vector
from tests.helpers import configure

CATCH = {"env": "Toy/Catch-v0", "network": "cnn_compact", "frame_size": 42, "num_env": 5}
OUTPUT = Output(tf.math.log([[[0.75, 0.25]]]), tf.constant([[1.0]]), None, [], {})
BATCH = Batch(None, None, [[0]], tf.math.log([[[0.5, 0.5]]]), 0.0, 3.0, tf.constant([[2.0]]), None)


@contextlib.contextmanager
def sampler_for(config, policy):
    with vector(config.game_spec(), count=config.num_env) as games:
        yield LocalSampler(games, Lanes(2), 0, policy.initial_memory(config.num_env))


def floats(terms):
    return {name: float(term) for name, term in terms.items()}


def test_a2c_loss():
    assert floats(a2c_loss(Config(), OUTPUT, BATCH)) == pytest.approx(
        {"policy_loss": 0.575364, "value_loss": 4, "policy_entropy": 0.562335, "loss": 2.569741},
        abs=1e-5,
    )


def test_ppo_loss():
    expected = {"policy_loss": -2.2, "value_loss": 4.205, "policy_entropy": 0.562335}
    expected |= {"loss": -0.103123, "approxkl": 0.082201, "clipfrac": 1}
    assert floats(ppo_loss(Config(), OUTPUT, BATCH)) == pytest.approx(expected, abs=1e-5)


def test_the_value_is_judged_in_its_unit_and_logged_as_it_is():
    terms = floats(ppo_loss(Config(), OUTPUT, BATCH, unit=0.5))
    assert (terms["loss"], terms["value_loss"]) == pytest.approx((6.204377, 4.205), abs=1e-5)
    assert value_unit(np.array([0.04, -0.04])) == pytest.approx(0.05)
    assert value_unit(np.zeros(2)) == pytest.approx(0.03)


def ppo_moves(progress=0.0, **settings):
    """How far one gradient step moves each weight."""
    shape = {"env": "CartPole-v1", "num_env": 2, "nsteps": 8, "noptepochs": 1, "nminibatches": 1}
    config, spaces = configure(alg="ppo", lrschedule="constant", lr=0.01, **shape | settings)
    algorithm = build_algorithm(config, spaces, Lanes(2))
    before = algorithm.policy.get_state()["weights"]
    with sampler_for(config, algorithm.policy) as sampler:
        algorithm.iterate(sampler, progress)
    return {n: w - before[n] for n, w in algorithm.policy.get_state()["weights"].items()}


@pytest.mark.parametrize("soap", [False, True])
def test_only_the_policys_head_is_hastened(soap):
    plain, hastened = ppo_moves(soap=soap), ppo_moves(soap=soap, policy_lr_factor=3)
    assert np.abs(hastened["policy/kernel"]).max() == pytest.approx(0.03, rel=0.01)
    for name, move in plain.items():
        factor = 3 if name in ("policy/kernel", "policy/bias") else 1
        np.testing.assert_allclose(hastened[name], factor * move, atol=1e-6)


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
        CATCH | {"network": "cnn_lstm", "nsteps": 7},
    ],
)
def test_shares_with_kept_activations_add_up_to_the_plain_gradient(settings):
    config, spaces = configure(**settings)
    policy, loss = NetworkPolicy(config, spaces), functools.partial(a2c_loss, config)
    network, collector = policy.network, Collector(policy, config, Lanes(2))
    with sampler_for(config, policy) as sampler:
        for _ in range(2):  # the second starts in mid-episode
            with collector.collect(sampler, keep_activations=True) as (rollout, batch):
                fast = SharedGradient(network, loss, Lanes(2), remembering=True)
                shares, metrics = fast(batch, rollout.groups, rollout.activations)
                with tf.GradientTape() as tape:
                    terms = loss(network(batch.observations, batch.memory, batch.first), batch)
                plain = tape.gradient(terms["loss"], network.weights)
    assert metrics["value_loss"] == pytest.approx(float(terms["value_loss"]), rel=1e-4)
    for name, gradient in add_up(shares).items():
        assert np.linalg.norm(gradient - plain[name]) < 1e-4 * np.linalg.norm(plain[name]), name


def test_statistics_start_from_counted_random_steps_and_are_frozen_within_an_iteration():
    config, spaces = configure(**CATCH, standardize_observations=True, observation_warmup=38)
    policy = NetworkPolicy(config, spaces)
    with sampler_for(config, policy) as sampler:
        with Collector(policy, config, Lanes(2)).collect(sampler):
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
    algorithm = build_algorithm(config, spaces, Lanes(2))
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
