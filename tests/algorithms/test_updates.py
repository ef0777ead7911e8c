"""Single updates, against literal values and against the plain way to compute them."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import rel_entr, softmax

from agent.algorithms.a2c import a2c_loss
from agent.algorithms.learner import iterate
from agent.algorithms.ppo import PPOSettings, ppo_loss
from agent.algorithms.updater import Updater
from agent.backend.threads import ThreadPool
from agent.experience.rollout import Rollout
from agent.experience.sampler import LocalSampler
from agent.networks.network import Output
from agent.optimizers.links import add_up
from tests.envs.test_vector import vector
from tests.helpers import learner_for

CATCH = {"env": "Toy/Catch-v0", "network": "cnn_compact", "frame_size": 42, "num_env": 5}
OUTPUT = Output({"logits": tf.math.log([[[0.75, 0.25]]]), "value": tf.constant([[[1.0]]])})
BATCH = Rollout(*[None] * 10)._replace(
    actions=[[0]],
    log_policy=tf.math.log([[[0.5, 0.5]]]),
    values=0.0,
    returns=3.0,
    advantages=tf.constant([[2.0]]),
)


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
        terms = a2c_loss(
            network(batch.observations, batch.memory, batch.first, traces=True), batch, 0.5, 0.01
        )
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


def reuse_loss(output, batch, vf_coef, ent_coef):
    acktr = learner_for(alg="acktr", env="CartPole-v1", kfac_passes=2)
    return acktr.loss(output, batch, vf_coef=vf_coef, ent_coef=ent_coef)


def test_acktrs_further_steps_stop_pushing_an_action_that_has_gained_a_fifth():
    expected = {"policy_loss": -2.4, "value_loss": 4, "policy_entropy": 0.562335, "loss": -0.405623}
    assert floats(reuse_loss(OUTPUT, BATCH, 0.5, 0.01)) == pytest.approx(expected, abs=1e-5)


def test_acktrs_first_step_of_several_has_a2cs_gradient():
    def gradient(loss):
        logits = tf.Variable(BATCH.old_log_policy)
        with tf.GradientTape() as tape:
            total = loss(Output(OUTPUT.heads | {"logits": logits}), BATCH, 0.5, 0.01)["loss"]
        return tape.gradient(total, logits).numpy().ravel()

    assert gradient(reuse_loss) == pytest.approx([-1, 1], abs=1e-6)
    assert gradient(a2c_loss) == pytest.approx([-1, 1], abs=1e-6)


@pytest.mark.parametrize(("minibatches", "sizes"), [(4, [2, 2, 1, 1]), (9, [1] * 6)])
def test_each_pass_takes_every_step_once(minibatches, sizes):
    taken = []

    class Counter:
        def step(self, batch, learning_rate, chosen, **_):
            taken.append(batch.actions[0, chosen])
            return {"failures": len(taken), "loss": float(len(taken))}

    learner = learner_for(alg="ppo", env="CartPole-v1", standardize_advantages=False)
    batch = Rollout(*[np.arange(6).reshape(3, 2)] * 12)._replace(memory=np.zeros((2, 0)))
    learner.updater, learner.batch_of = Counter(), lambda rollout: rollout
    metrics = learner.learn_in_passes(batch, 0, 2, minibatches)
    assert [len(steps) for steps in taken] == 2 * sizes
    first, second = np.concatenate(taken).reshape(2, 6).tolist()
    assert first != second
    assert sorted(first) == sorted(second) == [0, 1, 2, 3, 4, 5]
    assert metrics == {
        "failures": 2 * len(sizes),
        "loss": len(sizes) + 0.5,
        "explained_variance": 1,
    }


@pytest.mark.parametrize(("advantages", "unit"), [([0.04, -0.04], 0.05), ([0.0], 0.03)])
def test_the_value_is_judged_in_the_unit_of_its_errors(advantages, unit):
    batch = BATCH._replace(advantages=np.array(advantages))
    standard, plain = (
        learner_for(alg="ppo", env="CartPole-v1", standardize_values=each) for each in (True, False)
    )
    expected = {"vf_coef": 0.5 / unit**2, "ent_coef": 0.01}
    assert standard.loss_coefficients(batch, 0.5) == pytest.approx(expected)
    assert plain.loss_coefficients(batch, 0.5)["vf_coef"] == 0.5


def ppo_moves(progress=0.0, **settings):
    """Of one gradient step."""
    return moves(progress, alg="ppo", noptepochs=1, nminibatches=1, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"alg": "a2c"},
        {"alg": "a2c", "network": "lstm"},
        {"alg": "acktr", "kfac_passes": 2},
        {"alg": "ppo"},
        {"alg": "meta"},
        {"alg": "feudal", "latent_size": 8, "goal_noise": 0.5},
    ],
    ids=str,
)
def test_the_logged_divergence_is_that_from_the_policy_that_played(settings):
    shape = {"env": "CartPole-v1", "num_env": 4, "nsteps": 20, "lr": 0.02}
    learner = learner_for(standardize_observations=True, observation_warmup=80, **shape | settings)
    with sampler_for(learner.config, learner.policy) as sampler:
        iterate(learner, sampler, 0)
        plan = learner.plan_iteration(sampler.steps, 0)
        played = sampler.collect(learner.policy, plan)
    statistics = learner.policy.get_state()["statistics"]
    logged = learner.finish_iteration(plan, played, 0)["kl"]
    learner.policy.set_state(learner.policy.get_state() | {"statistics": statistics})
    noise = played.extras["noise"][0] if "noise" in played.extras else None
    after = learner.policy.act(
        played.observations[0], played.memory, played.first[0], np.zeros((4, 2)), noise
    )
    old, new = (softmax(np.float64(each), -1) for each in (played.log_policy[0], after.logits))
    assert logged == pytest.approx(rel_entr(old, new).sum(-1).mean(), rel=1e-2)
    assert logged > 1e-9


def moves(progress=0.0, **settings):
    """How far one iteration moves each weight."""
    shape = {"env": "CartPole-v1", "num_env": 2, "nsteps": 8}
    learner = learner_for(2, lrschedule="constant", lr=0.01, **shape | settings)
    before = learner.policy.get_state()["weights"]
    with sampler_for(learner.config, learner.policy) as sampler:
        iterate(learner, sampler, progress)
    return {n: w - before[n] for n, w in learner.policy.get_state()["weights"].items()}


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
def test_shards_in_the_kernels_add_up_to_the_plain_gradient(settings):
    learner, optimizer = learner_for(**settings), Recorder()
    updater = Updater(learner.network, a2c_loss, optimizer)
    with sampler_for(learner.config, learner.policy) as sampler:
        for _ in range(2):  # the second starts in mid-episode
            rollout = sampler.collect(learner.policy, learner.plan_iteration(0, 0))
            batch = Rollout.of(rollout, 0.9)
            metrics = updater.step(batch, 0, vf_coef=0.5, ent_coef=0.01)
            terms, plain = plain_gradient(learner.network, batch)
            learner.absorb_observations(rollout)
    assert metrics["value_loss"] == pytest.approx(float(terms["value_loss"]), rel=1e-4)
    for name, gradient in optimizer.gradient.items():
        assert np.linalg.norm(gradient - plain[name]) < 1e-4 * np.linalg.norm(plain[name]), name


def test_statistics_start_from_counted_random_steps_and_are_frozen_within_an_iteration():
    learner = learner_for(**CATCH, standardize_observations=True, observation_warmup=38)
    moments = lambda: learner.network.standardizer.moments.count  # noqa: E731
    learner.learn = lambda *_: {"count": moments()}
    with sampler_for(learner.config, learner.policy) as sampler:
        assert iterate(learner, sampler, 0)["count"] == 40
    assert sampler.steps == moments() == 65


@pytest.mark.parametrize(
    "fault", ["dead units", "constant inputs", "collapsed policy", "no gradient"]
)
@pytest.mark.slow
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
    learner = learner_for(2, alg="acktr", **{"nsteps": 4} | settings)
    state = learner.policy.get_state()
    if fault == "dead units":
        state["weights"]["conv2/bias"] -= 1000
    if fault == "collapsed policy":
        state["weights"]["policy/bias"][0] = 1000
    learner.policy.set_state(state)
    with sampler_for(learner.config, learner.policy) as sampler:
        history = [iterate(learner, sampler, 0.0) for _ in range(12)]
    assert all(0 <= step["kl"] < 0.1 and step["trust_scale"] > 0 for step in history)
    for name, weight in learner.policy.get_state()["weights"].items():
        assert np.abs(weight - state["weights"][name]).max() < 2, name
