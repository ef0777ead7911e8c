import numpy as np
import pytest
import tensorflow as tf

from agent.algorithms.learner import iterate
from agent.algorithms.meta import inner_step, outer_loss
from agent.algorithms.meta_objectives import LearnedAdvantages, TunedSettings
from agent.errors import BadInput
from agent.experience.rollout import map_batch
from agent.interfaces import Plan
from agent.optimizers.links import RMSProp
from agent.storage.container import read_part, write_tree
from tests.algorithms.test_updates import sampler_for
from tests.helpers import build_policy, configure, latest, learner_for, rows, train_here

CARTPOLE = {"alg": "meta", "env": "CartPole-v1", "num_env": 4, "max_frames": 14}


def doubled(nest):
    arrays = tf.nest.map_structure(np.asarray, nest)
    return tf.nest.map_structure(
        lambda each: tf.constant(each, tf.float64 if each.dtype.kind == "f" else None), arrays
    )


@pytest.mark.parametrize("kind", [TunedSettings, LearnedAdvantages])
def test_meta_gradients_match_finite_differences(kind):
    config, spaces = configure(**CARTPOLE, gamma=0.8, lam=0.7)
    policy, objective, random = build_policy(config, spaces), kind(config), np.random.default_rng(0)
    with sampler_for(config, policy) as sampler:
        played = map_batch(sampler.collect(policy, Plan(20)), doubled, doubled)
    assert np.any(played.terminated)
    assert np.any(played.truncated)
    policy.network._scale = lambda inputs, _: tf.reshape(inputs, [-1, 4])  # in float64
    weights = doubled(policy.network.weights)
    before = weights, {name: 1e-3 * slot for name, slot in RMSProp().initial_slots(weights).items()}
    meta = doubled({k: v + random.normal(0, 0.1, v.shape) for k, v in objective.initial().items()})

    def outer(meta):
        stepped, _, _ = inner_step(config, policy.network, objective, before, meta, played, 0.01)
        batch = played.with_advantages(
            played.estimate_advantages(config.meta_gamma, config.meta_lam)
        )
        return outer_loss(config, policy.network, stepped, batch)

    with tf.GradientTape() as tape:
        tape.watch(meta)
        loss = outer(meta)
    for name, gradient in tape.gradient(loss, meta).items():
        way = random.normal(size=gradient.shape)
        up, down = (float(outer(meta | {name: meta[name] + h * way})) for h in (1e-4, -1e-4))
        assert abs(up - down) > 1e-13, name
        assert np.sum(gradient * way) == pytest.approx((up - down) / 2e-4, rel=1e-4), name


def test_the_step_taken_is_a2cs():
    common, weights = {"env": "CartPole-v1", "nsteps": 8, "lam": 0.9, "alpha": 0.9}, []
    for own in ({"alg": "a2c"}, {"alg": "meta", "meta_lr": 0}):
        learner = learner_for(**common, **own, lr=0.05)
        with sampler_for(learner.config, learner.policy) as sampler:
            for _ in range(3):
                iterate(learner, sampler, 0)
        weights.append(learner.policy.get_state()["weights"])
    assert np.abs(weights[0]["value/bias"]) > 1e-3
    for name, weight in weights[0].items():
        np.testing.assert_allclose(weights[1][name], weight, atol=1e-6)


@pytest.mark.slow
def test_an_objective_is_learned_saved_and_used_frozen(tmp_path):
    file, common = tmp_path / "out/objective", {"alg": "meta", "num_timesteps": 3200, "nsteps": 10}
    train_here(
        tmp_path / "teach",
        env="CartPole-v1",
        meta_tasks="Toy/Corridor-v0, Toy/Corners-v0",
        meta_lr=0.1,
        save_objective=str(file),
        **common,
    )
    likeness = [float(r["advantage_correlation"]) for r in rows(tmp_path / "teach/progress.csv")]
    assert likeness[0] == pytest.approx(1)
    learned = read_part(file, "objective")
    assert np.abs(learned["head/kernel"]).max() > 0.1  # it starts at 0

    for stop_after in (800, 3200):
        train_here(
            tmp_path / "use", env="Acrobot-v1", objective=str(file), stop_after=stop_after, **common
        )
    kept = latest(tmp_path / "use").training["algorithm"]["objective"]
    assert all(
        np.array_equal(kept[name], value) for name, value in read_part(file, "objective").items()
    )
    # With a head of zeros, the same run is the control: the learned head must change the agent.
    blank = tmp_path / "blank"
    write_tree(blank, {"objective": {name: 0 * value for name, value in learned.items()}})
    train_here(tmp_path / "plain", env="Acrobot-v1", objective=str(blank), **common)
    own, plain = (latest(tmp_path / run).policy["weights"] for run in ("use", "plain"))
    change = np.abs(own["policy/bias"] - plain["policy/bias"]).max()
    assert change > 0.005 * np.abs(plain["policy/bias"]).max()  # which began at 0

    with pytest.raises(BadInput, match="holds no objective"):
        train_here(
            tmp_path / "bad",
            env="Acrobot-v1",
            objective=str(latest(tmp_path / "use").path),
            **common,
        )
    assert not (tmp_path / "bad").exists()


def test_a_task_that_cannot_be_restored_is_warned_of():
    settings = {"env": "CartPole-v1", "alg": "meta", "num_env": 2, "nsteps": 2}
    learner = learner_for(**settings, meta_tasks="tests.odd_envs:Unrepeatable-v0")
    with pytest.warns(UserWarning, match="2 environments could not be restored"):
        learner.set_state(learner.get_state())
