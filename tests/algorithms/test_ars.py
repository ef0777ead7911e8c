import json

import numpy as np
import pytest

from agent.algorithms.ars.diversity import Bandit, log_diversity, rbf_kernel
from agent.algorithms.ars.learner import ARS, ascent
from agent.algorithms.ars.population import flatten, unflatten
from agent.algorithms.ars.trials import Candidates, NoiseTable, Trial, TrialPlayer
from envs.protocol import GameSpec
from tests.envs.playing import one_env
from tests.helpers import command, configure, latest, rows, train_here

TABLE = NoiseTable(np.arange(10, dtype=np.float32))
ROADS = {"alg": "ars", "env": "Toy/Crossroads-v0", "population": 4, "directions": 8}


def test_weights_make_a_round_trip():
    shapes = {"a": (1, 2), "b": (2,), "c": (1,)}
    back = unflatten(flatten({"c": [3], "b": [0, 0], "a": [[1, 2]]}, shapes), shapes)
    assert {name: each.tolist() for name, each in back.items()} == {
        "a": [[1, 2]],
        "b": [0, 0],
        "c": [3],
    }


def test_a_direction_is_read_only_and_whole():
    assert TABLE.direction(7, 3).tolist() == [7, 8, 9]
    assert set(TABLE.draw_offsets((200,), 3, np.random.default_rng(0))) == set(range(8))
    with pytest.raises(ValueError, match="read-only"):
        TABLE.direction(0, 3)[0] = 1
    for offset in (-1, 8):
        with pytest.raises(IndexError):
            TABLE.direction(offset, 3)


def test_a_weighted_sum_needs_a_weight_for_each_direction():
    with pytest.raises(ValueError, match="longer"):
        TABLE.weighted_sum([1, 2], [0, 1, 2], 3)


def test_the_step_keeps_the_best_pairs():
    returns, offsets = np.array([[1.0, 0], [6, 2], [2, 6]]), np.array([0, 5, 2])
    assert ascent(returns, offsets, TABLE, 2, 2).tolist() == [
        3,
        3,
    ]  # 4 (5, 6) - 4 (2, 3), over 2 x 2


def test_equal_returns_give_no_step():
    assert ascent(np.full((3, 2), 0.1), np.arange(3), TABLE, 2, 3).tolist() == [0, 0]


def test_the_rbf_kernel_and_its_slope():
    def k(y):
        return rbf_kernel(np.array([[0.0], [y]]))[0, 1]

    assert k(1) == pytest.approx(0.60653, abs=1e-5)
    assert (k(2 + 1e-6) - k(2 - 1e-6)) / 2e-6 == pytest.approx(-2 * k(2))


def test_diversity_is_a_determinant():
    left, right = [[1, 0]] * 5, [[0, 1]] * 5
    assert np.exp(log_diversity(np.array([left, right]))) == pytest.approx(1 - np.exp(-2))
    assert 0 < np.exp(log_diversity(np.array([left, right, right]))) < 1e-8


def test_a_large_population_has_a_diversity_and_a_lone_policy_starts_from_its_leader(tmp_path):
    common = {"alg": "ars", "env": "CartPole-v1", "directions": 2}
    train_here(tmp_path / "many", population=48, num_timesteps=12_000, **common)
    logged = [float(row["log_diversity"]) for row in rows(tmp_path / "many/progress.csv")]
    assert all(-1000 < value < -100 for value in logged)
    assert len(set(logged)) == len(logged) > 1
    many = latest(tmp_path / "many")
    train_here(tmp_path / "one", load_path=str(many.path), lr=0, num_timesteps=1, **common)
    assert many.policy["leader"] > 0
    assert latest(tmp_path / "one").weights_sha256() == many.weights_sha256()


def test_the_bandit_comes_to_prefer_the_arm_that_succeeds():
    bandit, random, chosen = Bandit(), np.random.default_rng(0), []
    for _ in range(100):
        chosen.append(bandit.choose(random))
        bandit.record(chosen[-1], random.random() < (0.2, 0.8)[chosen[-1]])
    assert sum(chosen[50:]) > 45


def test_a_trial_is_the_game_that_a_plain_loop_plays():
    spec = GameSpec("seaquest", ram=True, sticky=0.25, max_frames=5000, clip_rewards=False)
    graph = ARS.build_graph(*configure(alg="ars", env="Seaquest"))
    noise = np.random.default_rng(0).standard_normal(4000, "f4")
    members = np.zeros((2, 129 * 18), np.float32)
    members[1, -17] = 99  # always FIRE, if nothing else
    for member in range(2):
        result = TrialPlayer(spec, graph, noise, lambda: None).play(
            Candidates(members, None), Trial(member, 5, -2.0, 7)
        )
        kernel, bias = unflatten(
            members[member] - 2 * noise[5 : 5 + 129 * 18], graph.shapes
        ).values()
        (batch, now, _), seen = one_env(spec), []
        batch.start_evaluation(7, wrapper_state="")
        while not now.episode_ended[0]:
            seen.append(now.observations[0].copy())
            now.actions[0] = (seen[-1] @ kernel + bias).argmax()
            batch.step()
        assert result.episode == (now.scores[0], len(seen), now.capped[0], 0)
        np.testing.assert_allclose(result.moments.variance, np.var(seen, 0, np.float64), atol=1e-9)
        assert any(np.array_equal(result.sample_observation, each) for each in seen)


@pytest.mark.parametrize(
    "settings",
    [
        {"standardize_observations": False},
        {"top_directions": 4},
        {"network": "mlp", "optimizer": "adam"},
    ],
)
def test_it_solves_cartpole(settings, tmp_path):
    result = train_here(
        tmp_path, alg="ars", env="CartPole-v1", num_timesteps=400_000, stop_score=475, **settings
    )
    assert result.stats.reached(475)


def test_it_trains_and_each_member_is_evaluated_without_tensorflow(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('not to be used')")
    options, run = {"cwd": tmp_path}, tmp_path / "run"
    flags = [f"--{name}={value}" for name, value in ROADS.items()]
    done = command(
        "train",
        *flags,
        "--num_timesteps=2000",
        "--eval_interval=1000",
        "--log_path",
        run,
        **options,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert -80 < float(rows(run / "progress.csv")[-1]["log_diversity"]) < 0
    report = json.loads(
        command("evaluate", "--checkpoint", run, "--member=2", "--json", **options).stdout
    )
    assert (report["member"], report["protocol"]["greedy"]) == (2, True)
    refused = command("evaluate", "--checkpoint", run, "--member=4", **options)
    assert (refused.returncode, "holds members 0 to 3" in refused.stderr) == (2, True)
    assert len({latest(run).member(number).weights_sha256() for number in range(4)}) == 4
