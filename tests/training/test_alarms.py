import dataclasses

import numpy as np
import pytest

from agent.config.settings import Config
from agent.interfaces import FinishedEpisode
from agent.scores.stats import RunStats
from agent.training.callbacks.alarms import Alarms
from agent.training.callbacks.progress import standing
from agent.training.run import Run
from tests.helpers import configure, train_here


@pytest.fixture(autouse=True)
def _yardstick(monkeypatch):
    """From random play on Seaquest, 68.4, to 1,000 more at 100,000 steps."""
    curves = {"seaquest": np.array([[0, 100_000], [68.4, 1068.4]])}
    monkeypatch.setattr("agent.scores.yardstick.yardstick_curves", lambda: curves)


def warnings(config, score=0.0, capped=False, entropy=1.0):
    """(step, message) over a run of one game every 5,000 steps, saved and restored at each."""
    stats, given, state = RunStats(), [], Alarms(config, 6).get_state()
    for step in range(5000, config.num_timesteps, 5000):
        game = FinishedEpisode(score(step) if callable(score) else score, 100, capped)
        stats.count_update(step, 1.0, [game], {"policy_entropy": entropy})
        alarms = Alarms(config, 6)
        alarms.set_state(state)
        given += [(step, message) for message in alarms.check(stats)]
        state = alarms.get_state()
    return given


LONG = Config(env="pong", num_timesteps=1_200_000)


@pytest.mark.parametrize(
    ("symptom", "step", "words"),
    [
        ({"entropy": 0.001}, 10_000, "entropy has collapsed"),
        ({"capped": True}, 25_000, "frame cap"),
        ({"score": -20.4}, 400_000, "still the random policy's"),
    ],
)
def test_each_warning_is_given_once(symptom, step, words):
    ((when, message),) = warnings(LONG, **symptom)
    assert when == step
    assert words in message


def test_a_run_that_loses_what_it_had_learned_is_told_soon():
    def score(step):
        return -20 if step <= 100_000 else 18 if step <= 700_000 else -1

    ((when, message),) = warnings(LONG, score=score)
    assert when == 770_000  # 14 games of -1 among 20: more than a third of the 38 that were gained
    assert "average 4.7, after a mean score of 18.0" in message


@pytest.mark.parametrize("growth", [0, 30])
def test_scattered_scores_are_no_loss(growth):
    random, config = np.random.default_rng(0), Config(env="CartPole-v1", num_timesteps=10_000_000)
    assert warnings(config, lambda step: random.exponential(1 + growth * step / 1e7)) == []


def test_no_false_alarms():
    assert warnings(LONG, score=-18) == []
    assert warnings(dataclasses.replace(LONG, difficulty=1), score=-21) == []
    assert warnings(Config(env="seaquest", num_timesteps=1_200_000), score=400) == []
    assert warnings(Config(env="pong", num_timesteps=100_000), score=-21) == []
    assert warnings(Config(env="CartPole-v1", num_timesteps=100_000), capped=True) == []


@pytest.mark.parametrize(("step", "count"), [(30_000, 0), (40_000, 1)])
def test_no_run_is_far_behind_in_its_first_steps(step, count):
    stats = RunStats()
    stats.count_update(step, 1.0, [FinishedEpisode(0.0, 100, False)] * 50, {})
    assert len(Alarms(Config(env="seaquest"), 6).check(stats)) == count


def test_a_real_run_warns(tmp_path, capsys):
    train_here(tmp_path, network="mlp", frame_size=8, max_frames=60, num_timesteps=800)
    assert capsys.readouterr().err.count("ran into the frame cap of 60") == 1


def test_a_short_run_that_falls_far_behind_is_told_early():
    short = Config(env="seaquest", num_timesteps=100_000)
    ((when, message),) = warnings(short, score=228.4)
    assert when == 65_000  # its gain of 160 is under a quarter of 650, but not of 600
    assert "228.4, far behind the 718.4 of --preset best" in message
    assert warnings(short, score=330) == []
    assert warnings(dataclasses.replace(short, flicker=0.5), score=0) == []


@pytest.mark.parametrize(
    ("game", "steps", "words"),
    [
        ("seaquest", 84_000, "10% of human (preset best: 2%)"),
        ("seaquest", 200_000, "10% of human"),
        ("CartPole-v1", 84_000, ""),
    ],
)
def test_a_score_is_put_beside_a_humans_and_the_yardsticks(game, steps, words, tmp_path):
    run = Run(*configure(env=game), tmp_path)
    assert standing(run) == ""
    run.stats.count_update(steps, 1.0, [FinishedEpisode(4267, 100, False)], {})
    assert standing(run) == words
