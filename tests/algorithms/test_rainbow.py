import numpy as np
import pytest
import tensorflow as tf

from agent.algorithms.rainbow import Rainbow
from agent.experience.replay import Transitions
from agent.interfaces import Exploration
from agent.playing.loading import load_policy
from tests.algorithms.test_value_steps import random_rollout
from tests.helpers import ONE_THREAD, configure, latest, learner_for, outcome, train_here

SMALL = {"alg": "rainbow", "hiddens": "32", "buffer_size": 2000, **ONE_THREAD}
QUICK = SMALL | {"num_env": 8, "train_freq": 8, "learning_starts": 200, "log_interval": 10}
QUICK |= {"target_network_update_freq": 200, "lr": 0.003, "lrschedule": "linear"}


def with_distributions(weights, probabilities):
    """Make a network of no hidden layers give each action these probabilities, whatever it sees."""
    for weight in weights.values():
        weight.assign(tf.zeros_like(weight))
    weights["policy/bias"].assign(np.log(probabilities, dtype="f4").ravel())


def three_atoms(**settings):
    tiny = {"network": "linear", "hiddens": "[]", "value_bins": 3, "value_range": 1}
    learner = learner_for(env="CartPole-v1", dueling=False, **SMALL | tiny | settings)
    with_distributions(learner.network.weights, [[0.5, 0.25, 0.25], [0.25, 0.25, 0.5]])
    with_distributions(learner.target, [[0.1, 0.1, 0.8], [0.6, 0.2, 0.2]])
    seen = np.zeros((1, 2, 4), "f4")
    rewards, discounts, weights = tf.constant([[[0.5, -1]], [[0.5, 0]], [[1, 0.5]]])
    return learner, Transitions(seen, [[0, 1]], rewards, discounts, seen, weights)


@pytest.mark.parametrize(("double_q", "target"), [(True, [0, 0.7, 0.3]), (False, [0, 0.15, 0.85])])
def test_the_target_is_the_chosen_actions_distribution_shifted_and_shrunk(double_q, target):
    learner, batch = three_atoms(double_q=double_q)
    found = learner.compute_returns(batch)[0].numpy()
    assert found == pytest.approx(np.array([target, [1, 0, 0]]), abs=1e-6)


def test_the_kl_divergence_is_the_loss_and_sets_the_priority():
    learner, batch = three_atoms()
    terms = learner.loss(learner.network(batch.observations), batch)
    divergences = [0.7 * np.log(0.7 / 0.25) + 0.3 * np.log(0.3 / 0.25), np.log(4)]
    assert terms["td_error"][0].numpy() == pytest.approx(divergences, abs=1e-5)
    assert float(terms["loss"]) == pytest.approx(np.mean(np.multiply(divergences, [1, 0.5])))
    assert float(terms["mean_q"]) == pytest.approx(0, abs=1e-6)  # of -0.25 and 0.25


def test_the_dueling_head_centres_each_atoms_advantages_over_the_actions():
    dueling = {"network": "linear", "hiddens": "[]", "value_bins": 3}
    network = learner_for(env="CartPole-v1", **SMALL | dueling).network
    network.weights["policy/bias"].assign([1, 2, 3, 3, 2, -3])
    network.weights["value/bias"].assign([10, 20, 30])
    logits = network(np.zeros((1, 2, 4), "f4")).heads["atom_logits"][0, 0]
    assert logits.numpy().tolist() == [[9, 20, 33], [11, 20, 27]]


def test_each_action_and_each_pass_of_an_update_has_its_own_noise():
    learner = learner_for(env="CartPole-v1", **QUICK)
    learner.exploration = lambda progress: Exploration(0.25)
    epsilon, noise, _ = learner.plan_iteration(0, 0.0).exploration
    assert epsilon == 0.25
    seen = np.ones((8, 4), "f4")
    values = [learner.policy.act(seen, None, None, None, each).logits[:, 0] for each in noise[:2]]
    assert len(np.unique(values)) == 16
    assert np.ptp(learner.policy.act(seen, None, None, None).logits[:, 0]) < 1e-6

    extras = learner._extras(2, np.random.default_rng(0))
    assert len({each[0, row, 0] for each in extras.values() for row in (0, 1)}) == 3


def test_the_largest_importance_weight_of_a_batch_is_1():
    learner, seen = learner_for(env="CartPole-v1", batch_size=2, **SMALL), []
    learner.replay.add(random_rollout(8, envs=1))
    learner.priorities.cover(learner.replay.usable_rows)
    learner.priorities.set(np.arange(3), np.zeros(3, int), np.array([1e-6, 1, 32]))
    learner.sample = lambda count, random: (np.array([1, 2]), np.zeros(2, int))
    learner.batch_of = lambda batch: seen.append(batch) or batch
    learner._update(np.random.default_rng(0), progress=0)
    assert seen[0].weights[0] == pytest.approx([1, 0.25])  # beta starts at 0.4


def test_the_published_settings():
    rainbow, spaces = configure(env="Pong", alg="rainbow")
    der, _ = configure(env="Pong", preset="der", protocol="atari100k")
    published = {
        "lr": (6.25e-5, 1e-4),
        "epsilon": (1.5e-4, 1.5e-4),
        "return_steps": (3, 20),
        "learning_starts": (20_000, 1600),
        "train_freq": (4, 1),
        "target_network_update_freq": (8000, 2000),
        "noisy_sigma": (0.5, 0.1),
        "prioritized_replay_alpha": (0.5, 0.5),
        "buffer_size": (1_000_000, 100_000),
    }
    assert {name: (getattr(rainbow, name), getattr(der, name)) for name in published} == published
    assert der.atoms[::25] == [-10, 0, 10]
    for config, stream in ((rainbow, (3136, 512)), (der, (576, 256))):
        shapes = Rainbow.build_graph(config, spaces).shapes
        assert shapes["action_stream1/kernel"] == shapes["value_stream1/kernel_sigma"] == stream
        assert shapes["policy/kernel"] == (stream[1], 6 * 51)


@pytest.mark.slow
def test_resumes_exactly_and_learns_the_size_of_its_noise(tmp_path):
    settings = QUICK | {"env": "CartPole-v1", "buffer_size": 320, "num_timesteps": 640}
    train_here(tmp_path / "calm", **settings)
    for stop_after in (416, 640):
        train_here(tmp_path / "paused", stop_after=stop_after, **settings)
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "calm")
    assert np.ptp(latest(tmp_path / "calm").policy["weights"]["policy/kernel_sigma"]) > 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{}, {"noisy_sigma": 0, "exploration_fraction": 0.5, "prioritized_replay": False}]
)
def test_values_reach_those_of_a_chain(settings, tmp_path):
    chain = {"env": "Toy/Corridor-v0", "gamma": 0.8, "value_range": 2}
    train_here(tmp_path, num_timesteps=8000, **QUICK, **chain, **settings)
    found = load_policy(latest(tmp_path)).act(np.eye(5, dtype="f4")[:4], None, None, None)
    assert found.actions.tolist() == [1, 1, 1, 1]
    assert found.values == pytest.approx([0.512, 0.64, 0.8, 1], abs=0.04)
