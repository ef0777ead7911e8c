"""Every learner is seen to learn, and to keep what it has learned."""

from types import SimpleNamespace

import numpy as np
import pytest

from agent.api import Callback
from agent.config.learners import ALGORITHMS
from agent.playing.loading import load_policy
from tests.helpers import ONE_THREAD, latest, rows, train_here

SMALL = {
    "a2c": {"lr": 0.003, "alpha": 0.9},
    "acktr": {"num_env": 16, "nsteps": 5, "kfac_clip": 0.01},
    "ppo": {"nsteps": 32, "lr": 0.002},
    "dqn": {"num_env": 8, "train_freq": 16, "lr": 0.002, "learning_starts": 500}
    | {"target_network_update_freq": 200, "exploration_fraction": 0.05},
    "q_lambda": {"num_env": 8, "nsteps": 8, "lr": 0.002, "learning_starts": 0, "batch_size": 128}
    | {"exploration_fraction": 0.05, "value_range": 2},
    "rainbow": {"num_env": 8, "train_freq": 16, "lr": 0.002, "learning_starts": 500}
    | {"target_network_update_freq": 200, "buffer_size": 10_000, "hiddens": "32", "value_range": 2},
    "feudal": {"horizon": 2, "latent_size": 16, "nsteps": 5, "lr": 0.005, "alpha": 0.8}
    | {"goal_noise": 0, "intrinsic_coef": 0.02, "ent_coef": 0.003},
    "meta": {"nsteps": 5, "lr": 0.003},
    "ars": {"noise_std": 0.1, "lr": 0.1},
}


class Probation(Callback):
    """Once 100 games are nearly all won, a run goes on for a third as long again, and 300 games.

    Only those later games are judged, so a lucky streak proves nothing, and a collapse is seen.
    """

    def __init__(self):
        self.until, self.won = None, []

    def on_game(self, run, game):
        if self.until:
            self.won.append(game.score == 1)
        elif run.scores.count(1) >= 95:
            self.until = run.steps * 4 / 3

    def on_update(self, run):
        if len(self.won) >= 300 and run.steps >= self.until:
            run.stop()

    @property
    def passed(self):
        return len(self.won) >= 300 and np.mean(self.won[-300:]) >= 0.9


def learns(path, **settings):
    layout = {"workers": 1} if settings.get("alg") == "ars" else ONE_THREAD
    train_here(path, [probation := Probation()], **layout, **settings)
    return probation.passed


@pytest.mark.parametrize(
    ("chance", "passes"),
    [(lambda game: 0.97, True), (lambda game: 0.8, False), (lambda game: game < 300, False)],
    ids=["good", "80%", "collapse"],
)
def test_the_probation_tells_a_good_policy_from_others(chance, passes):
    random, probation, scores = np.random.default_rng(0), Probation(), []
    run = SimpleNamespace(stop=lambda: setattr(run, "stopped", True), stopped=False)
    while not run.stopped and len(scores) < 20_000:
        scores.append(float(random.random() < chance(len(scores))))
        run.steps, run.scores = len(scores), scores[-100:]
        probation.on_game(run, SimpleNamespace(score=scores[-1]))
        probation.on_update(run)
    assert probation.passed == passes


@pytest.mark.parametrize("alg", ALGORITHMS)
def test_corridor(alg, tmp_path):
    assert learns(tmp_path, alg=alg, env="Toy/Corridor-v0", num_timesteps=60_000, **SMALL[alg])


@pytest.mark.slow
@pytest.mark.parametrize("alg", [alg for alg in ALGORITHMS if alg != "ars"])
def test_catch_from_pixels(alg, tmp_path):
    pixels = {"network": "cnn_compact", "frame_size": 24, "standardize_observations": True}
    settings = SMALL[alg] | pixels
    if alg in ("feudal", "q_lambda"):  # without the SOAP of their presets, they waver from 70% up
        settings |= {"optimizer": "adam", "soap": True}
    if alg == "feudal":
        settings |= {"lr": 0.001, "epsilon": 1e-5}
        del settings["alpha"]
    assert learns(tmp_path, alg=alg, env="Toy/Catch-v0", num_timesteps=200_000, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["fast", "fast_a2c", "fast_acktr"])
def test_the_fast_presets_learn_catch(preset, tmp_path):
    assert learns(tmp_path, preset=preset, env="Toy/Catch-v0", num_timesteps=100_000)


@pytest.mark.slow
def test_best_learns_catch(tmp_path):
    """Its score may dip while its learning rate is high, so it is judged at the end of a run."""
    train_here(tmp_path, preset="best", env="Toy/Catch-v0", num_timesteps=30_000, **ONE_THREAD)
    won = [float(row["r"]) == 1 for row in rows(tmp_path / "0.monitor.csv")]
    assert np.mean(won[-300:]) >= 0.95  # random: 0.15


@pytest.mark.slow
@pytest.mark.parametrize("alg", ["a2c", "acktr", "ppo"])
def test_cartpole(alg, tmp_path):
    """With the algorithm's published settings and nothing else."""
    result = train_here(
        tmp_path, alg=alg, env="CartPole-v1", num_timesteps=600_000, stop_score=195, workers=1
    )
    assert result.stats.reached(195)  # random: 22


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"alg": "a2c", "lr": 0.01, "alpha": 0.9, "nsteps": 4, "num_timesteps": 100_000},
        {"alg": "ppo", "lr": 0.004, "nsteps": 8, "num_timesteps": 40_000},
    ],
    ids=["a2c", "ppo"],
)
@pytest.mark.parametrize("network", ["lstm", "mlp"])
def test_recall_needs_memory(settings, network, tmp_path):
    common = {"env": "Toy/Recall-v0", "num_env": 32}
    assert learns(tmp_path, network=network, **common, **settings) == (network == "lstm")


@pytest.mark.slow
def test_a_time_limit_is_not_learned_as_a_death(tmp_path):
    train_here(
        tmp_path, env="Toy/Endless-v0", max_frames=2, gamma=0.5, alpha=0.9, num_timesteps=16_000
    )
    policy = load_policy(latest(tmp_path))
    value = policy.act(np.ones((1, 1), np.float32), None, None, None).values.item()
    assert value == pytest.approx(2, abs=0.05)  # as a death: 1.25


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {
            "alg": "a2c",
            "value_head": "categorical",
            "optimizer": "adam",
            "soap": True,
            "alpha": None,
        },
        {"alg": "acktr", "value_head": "categorical", "anneal_entropy": True},
        {"alg": "acktr", "standardize_values": True, "network": "tests.plugins:vectors"},
        {"alg": "acktr", "kfac_passes": 2, "kfac_minibatches": 3},
        {"alg": "ppo", "value_head": "categorical", "optimizer": "kfac", "lr": 0.25},
    ],
    ids=str,
)
def test_the_actor_critics_share_their_parts(settings, tmp_path):
    settings = {k: v for k, v in (SMALL[settings["alg"]] | settings).items() if v is not None}
    result = train_here(
        tmp_path, env="Toy/Corridor-v0", num_timesteps=12_000, **ONE_THREAD, **settings
    )
    assert result.mean_score > 0.9
    (value,) = (
        load_policy(latest(tmp_path)).act(np.eye(5, dtype="f4")[3:4], None, None, None).values
    )
    assert value == pytest.approx(1, abs=0.3)  # a step from the prize; the policy alone gives 0


def test_acktr_logs_a_divergence_that_fits_its_trust_region(tmp_path):
    settings = {
        "kfac_momentum": 0,
        "kfac_damping": 1e-4,
        "vf_coef": 0,
        "lr": 100,
        "log_interval": 1,
    }
    train_here(
        tmp_path, alg="acktr", env="CartPole-v1", network="linear", num_timesteps=3200, **settings
    )
    logged = rows(tmp_path / "progress.csv")
    assert np.mean([float(row["kl"]) for row in logged]) == pytest.approx(0.001 / 2, rel=0.4)
    for row in logged:
        assert 0 < float(row["trust_scale"]) < 0.1
        assert float(row["kfac_failures"]) == 0 < float(row["kfac_seconds"])


@pytest.mark.parametrize(("lr", "moves"), [(0, False), (0.03, True)])
def test_ppo_logs_how_far_the_policy_moved(lr, moves, tmp_path):
    train_here(tmp_path, alg="ppo", env="CartPole-v1", nsteps=16, num_timesteps=128, lr=lr)
    (row,) = rows(tmp_path / "progress.csv")
    assert (float(row["approxkl"]) > 1e-3) == (float(row["clipfrac"]) > 0.1) == moves
