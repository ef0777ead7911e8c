import json
import signal

import pytest

from agent.signals import StopSignals
from agent.training.callbacks import evaluation
from agent.training.run import StopReason
from agent.training.trainer import train
from tests.helpers import command_here, latest, outcome, request, rows, train_here

PLAIN = {"env": "CartPole-v1", "num_env": 4, "num_timesteps": 600}
EXAMINED = PLAIN | {"eval_interval": 100, "eval_episodes": 2, "lr": 0.01, "alpha": 0.5}


def evaluations(run):
    return [
        (int(r["total_timesteps"]), float(r["eval_mean"])) for r in rows(run / "evaluations.csv")
    ]


@pytest.mark.slow
def test_evaluating_changes_nothing_and_the_best_is_kept_and_used(tmp_path):
    train_here(tmp_path / "examined", **EXAMINED)
    train_here(tmp_path / "plain", **EXAMINED | {"eval_interval": 0})
    for part in ("weights", "progress.csv", "0.monitor.csv"):
        assert outcome(tmp_path / "examined")[part] == outcome(tmp_path / "plain")[part]
    scores = evaluations(tmp_path / "examined")
    assert [step for step, _ in scores] == [100, 200, 300, 400, 500, 600]

    line = ["evaluate", "--checkpoint", tmp_path / "examined", "--episodes=1", "--json"]
    best = json.loads(command_here(*line, "--which=best").stdout)
    assert best["agent_steps"] == max(scores, key=lambda each: each[1])[0]
    assert best["which"] == "best by evaluation score"


@pytest.mark.parametrize("steps", [100, 200])
@pytest.mark.slow
def test_an_evaluation_that_a_signal_cut_short_is_made_up_on_resume(steps, tmp_path, monkeypatch):
    settings, signals, real = (
        EXAMINED | {"num_timesteps": steps},
        StopSignals(),
        evaluation.play_episodes,
    )

    def signalled(*arguments, **options):
        signals.received = signal.SIGTERM
        return real(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "play_episodes", signalled)
        result = train(request(log_path=str(tmp_path / "broken"), **settings), signals)
    assert (result.stop_reason, latest(tmp_path / "broken").agent_steps) == (
        StopReason.SIGNALLED,
        100,
    )
    assert evaluations(tmp_path / "broken") == []
    for name in ("broken", "straight"):
        train_here(tmp_path / name, **settings)
    assert evaluations(tmp_path / "broken") == evaluations(tmp_path / "straight")
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "straight")
