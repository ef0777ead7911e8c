import os
import types

import numpy as np
import pytest
import tensorflow as tf

from agent.algorithms.dqn import double_q_returns, move_towards
from agent.config.feasibility import check_training
from agent.errors import BadInput
from agent.experience.replay import Transitions
from agent.experience.rollout import Rollout
from agent.playing.loading import load_policy
from agent.storage.checkpoint import Checkpoint
from agent.storage.finding import list_checkpoints
from agent.storage.segments import stored_segments
from tests.helpers import (
    ONE_THREAD,
    configure,
    latest,
    learner_for,
    outcome,
    rows,
    snapshot,
    train_here,
)

QUICK = {
    "alg": "dqn",
    "num_env": 8,
    "train_freq": 8,
    "learning_starts": 200,
    "target_network_update_freq": 200,
    "lr": 0.003,
    "lrschedule": "linear",
    "log_interval": 10,
}
SAVING = QUICK | {
    "env": "CartPole-v1",
    "buffer_size": 640,
    "save_interval": 5,
    "num_timesteps": 2400,
}


def test_double_q_lets_one_network_choose_and_the_other_judge():
    online, target = (tf.constant([[row]]) for row in ([1.0, 0], [3.0, 9]))
    batch = Transitions(None, [[1]], tf.constant([[1.0]]), tf.constant([[0.5]]), None, None)
    assert double_q_returns(batch, online, target).numpy().item() == 2.5
    assert double_q_returns(batch, target, target).numpy().item() == 5.5


@pytest.mark.slow
def test_prioritised_replay_follows_the_errors_and_resumes_exactly(tmp_path):
    settings = SAVING | ONE_THREAD | {"prioritized_replay": True, "num_timesteps": 960}
    settings |= {"prioritized_replay_beta_iters": 640, "log_interval": 5}
    train_here(tmp_path / "calm", **settings)
    for stop_after in (700, 960):
        train_here(tmp_path / "paused", stop_after=stop_after, **settings)
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "calm")
    betas = [float(row["replay_beta"]) for row in rows(tmp_path / "calm/progress.csv")]
    assert betas == pytest.approx([0.4, 0.52, 0.67, 0.82, 0.97, 1, 1])
    assert len(set(latest(tmp_path / "calm").training["algorithm"]["priorities"]["leaves"])) > 400


def test_soft_target_updates():
    target, seen = {"w": tf.Variable(0.0)}, []
    for _ in range(2):
        move_towards(target, {"w": tf.constant(1.0)}, 0.1)
        seen.append(float(target["w"]))
    assert seen == pytest.approx([0.1, 0.19])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "learns"),
    [
        ({}, True),
        ({"dueling": False, "double_q": False, "target_tau": 0.5}, True),
        ({"prioritized_replay": True, "hiddens": "32"}, True),
        ({"target_tau": 0}, False),  # the control: with a frozen target no value travels back
    ],
)
def test_values_reach_the_known_q_of_a_chain(settings, learns, tmp_path):
    chain = {"env": "Toy/Corridor-v0", "gamma": 0.8, "exploration_fraction": 1, **ONE_THREAD}
    train_here(tmp_path, num_timesteps=10_000, **QUICK, **chain, **settings)
    q = load_policy(latest(tmp_path)).act(np.eye(5, dtype="f4")[:4], None, None, None).logits
    known = [[0.1, 0.512], [0.1, 0.64], [0.1, 0.8], [0.1, 1]]
    assert np.allclose(q, known, atol=0.03) == learns, q


def test_epsilon_falls_and_is_really_played(tmp_path):
    settings = {"exploration_fraction": 0.5, "exploration_final_eps": 0.1, "log_interval": 50}
    train_here(tmp_path, env="Toy/Corridor-v0", num_timesteps=6400, **QUICK | settings)
    logged = rows(tmp_path / "progress.csv")
    assert [float(row["exploration"]) for row in logged] == pytest.approx(
        [1, 0.559, 0.109, 0.1, 0.1]
    )
    assert float(logged[-1]["eprewmean"]) == pytest.approx(0.1 + 0.9 * 0.95**4, abs=0.1)


def test_a_replay_that_cannot_fit_is_refused():
    with pytest.raises(BadInput, match=r"need about 7\d{2}\.\d GB.*Lower buffer_size"):
        check_training(*configure(alg="dqn", buffer_size=10**9))


@pytest.mark.slow
def test_segments_are_written_once_and_kept_only_while_needed(tmp_path):
    folder = tmp_path / "checkpoints"
    train_here(tmp_path, stop_after=2200, **SAVING)
    before = {number: path.stat().st_ino for number, path in stored_segments(folder).items()}
    train_here(tmp_path, **SAVING)
    after = {number: path.stat().st_ino for number, path in stored_segments(folder).items()}
    needed = {n for path in list_checkpoints(folder) for n in Checkpoint.read(path).segments}
    assert set(after) == needed
    assert latest(tmp_path).segments == range(44, 60)  # of 5 rows; 80 of 300 are live
    assert all(before[number] == after[number] for number in range(44, 55))


@pytest.mark.slow
def test_a_damaged_segment_sends_the_run_back_to_a_checkpoint_without_it(tmp_path, capsys):
    for run in ("calm", "harmed"):
        train_here(tmp_path / run, **SAVING)
    os.truncate(stored_segments(tmp_path / "harmed/checkpoints")[59], 100)
    train_here(tmp_path / "harmed", **SAVING)
    assert "segment-000000000059.safetensors" in capsys.readouterr().err
    assert outcome(tmp_path / "harmed") == outcome(tmp_path / "calm")
    assert stored_segments(tmp_path / "harmed/checkpoints")[59].stat().st_size > 100


def test_a_segment_that_several_checkpoints_need_costs_none_of_them(tmp_path):
    train_here(tmp_path, stop_after=480, **SAVING)
    stored_segments(tmp_path / "checkpoints")[1].unlink()
    before = snapshot(tmp_path)
    with pytest.raises(BadInput, match=r"01\.safetensors is missing.*--load_path"):
        train_here(tmp_path, **SAVING)
    assert snapshot(tmp_path) == before


Q_LAMBDA = {"alg": "q_lambda", "soap": True, "num_env": 8, "nsteps": 8}
Q_LAMBDA |= {"learning_starts": 0, "lr": 0.005, "lrschedule": "linear", "log_interval": 10}


def test_pengs_returns_stop_at_a_death_and_bootstrap_at_a_cut():
    learner = learner_for(env="CartPole-v1", gamma=0.5, lam=0.5, **Q_LAMBDA)
    learner._best_values = lambda observations: observations[..., 0]
    values = np.array([[10, 20, 30, 40]] * 3, "f4").T
    never = np.zeros((3, 3), bool)
    died, cut = never.copy(), never.copy()
    died[1, 1] = cut[1, 2] = True
    rewards, first, memory = np.ones((3, 3), "f4"), np.zeros((4, 3), bool), np.zeros((3, 0))
    played = Rollout(values[..., None], first, None, never, None, rewards, died, cut, None, memory)
    assert learner.batch_of(learner._with_values(played)).returns.T.tolist() == [
        [9.4375, 13.75, 21],
        [6.25, 1, 21],
        [11, 20, 21],
    ]


def test_q_lambda_does_not_learn_from_a_step_that_was_cut_off():
    learner = learner_for(env="CartPole-v1", **Q_LAMBDA)
    output = learner.network(np.ones((1, 2, 4), "f4"))

    def loss(returns):
        fields = {
            "actions": [[0, 0]],
            "returns": tf.constant([returns]),
            "truncated": [[False, True]],
        }
        return float(learner.loss(output, types.SimpleNamespace(**fields))["loss"])

    assert loss([1.0, 1.0]) == loss([1.0, 50.0]) != loss([50.0, 1.0])


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "exploring"), [(0, 1), (0.8, 0.2)])
def test_q_lambda_reaches_the_known_values_of_a_chain(lam, exploring, tmp_path):
    """With lambda 0 from random play too; above 0, returns follow the policy that played."""
    chain = {"env": "Toy/Corridor-v0", "gamma": 0.8, "buffer_size": 2000, **ONE_THREAD}
    chain |= {"lam": lam, "exploration_fraction": exploring, "value_range": 2}
    train_here(tmp_path, num_timesteps=10_000, **Q_LAMBDA, **chain)
    found = load_policy(latest(tmp_path)).act(np.eye(5, dtype="f4")[:4], None, None, None)
    assert found.actions.tolist() == [1, 1, 1, 1]
    assert found.values == pytest.approx([0.512, 0.64, 0.8, 1], abs=0.04)


def test_q_lambda_resumes_exactly(tmp_path):
    settings = Q_LAMBDA | ONE_THREAD | {"env": "CartPole-v1", "buffer_size": 320}
    train_here(tmp_path / "calm", num_timesteps=768, **settings)
    for stop_after in (400, 768):
        train_here(tmp_path / "paused", num_timesteps=768, stop_after=stop_after, **settings)
    assert outcome(tmp_path / "paused") == outcome(tmp_path / "calm")


def test_playing_while_learning_repeats_itself_on_any_threads_and_resumes_exactly(tmp_path):
    settings = Q_LAMBDA | {"env": "Toy/Catch-v0", "network": "cnn_fast", "frame_size": 18}
    settings |= {"play_while_learning": True, "standardize_observations": True}
    settings |= {"observation_warmup": 32, "num_timesteps": 512, "workers": 1}
    train_here(tmp_path / "in_turn", threads=1, **settings)
    for stop_after in (256, 512):
        train_here(tmp_path / "at_once", threads=2, stop_after=stop_after, **settings)
    assert outcome(tmp_path / "at_once") == outcome(tmp_path / "in_turn")
    assert float(rows(tmp_path / "at_once/progress.csv")[-1]["grad_norm"]) > 0


def test_q_lambdas_first_values_stay_near_0_under_a_slight_tilt():
    learner = learner_for(env="CartPole-v1", **Q_LAMBDA)
    learner.network.weights["policy/bias"].assign([1.0, -1.0])
    assert 0 < float(learner.network(np.zeros((1, 2, 4), "f4")).values[0, 0]) < 1  # if flat: 70
