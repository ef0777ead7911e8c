import io
import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from agent.cli.train import outcome
from agent.display import summaries, terminal
from agent.interfaces import FinishedEpisode
from agent.scores import yardstick
from agent.training.callbacks.progress import ProgressDisplay, restore_progress
from agent.training.run import Run, StopReason
from tests.helpers import configure


def test_off_a_terminal_progress_is_a_plain_line_every_ten_seconds(monkeypatch):
    clock, stream = iter([0, 5, 10, 15, 20]), io.StringIO()
    monkeypatch.setattr(terminal, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with terminal.ProgressBar(1000, 100_000, stream=stream) as bar:
        for done, score in ((2000, 0), (3000, float("nan")), (4000, 0), (5000, -20.26)):
            bar.update(done, score)
    assert stream.getvalue().splitlines() == [
        "3,000/100,000 steps  score -  200 steps/s  0:08:05 left",
        "5,000/100,000 steps  score -20.3  200 steps/s  0:07:55 left",
    ]


@pytest.fixture
def ten_seconds_a_call(monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count(0, 10).__next__)
    monkeypatch.setattr(terminal, "time", clock)


@pytest.fixture
def watch(ten_seconds_a_call, tmp_path, capsys):
    """Gives a run of Pong, and a function that counts an update and returns the progress line."""
    run, display = Run(*configure(num_env=1, num_timesteps=3950), tmp_path), ProgressDisplay()

    def line_after(steps, episodes, metrics=()):
        if not run.updates:
            display.on_start(run)
        run.stats.count_update(steps, 1.0, episodes, dict(metrics))
        display.on_update(run)
        return capsys.readouterr().out.rstrip()

    yield run, line_after
    display.on_end(run)


def test_a_run_shows_its_trend_and_losses_and_never_more_than_all(watch):
    run, line_after = watch
    metrics = {"policy_entropy": 1.7918, "value_loss": 0.012345, "grad_norm": 3.0}
    metrics["policy_loss"] = float("nan")
    for update in range(40):
        line = line_after(run.steps + 100, [FinishedEpisode(update - 20, 100, False)], metrics)
    assert line == (
        "4,000/4,000 steps  score 14.5  5.00 steps/s  0:00:00 left  "
        "100% of human  trend ▁▁▂▃▄▄▅▆▇█ from -20.0  entropy 1.79  value loss 0.0123"
    )
    assert outcome(finished(run)).endswith("last 10 episodes: 14.5. That is 100% of human.")


def finished(run):
    run.stop_reason = StopReason.FINISHED
    return run


def test_long_episodes_show_their_score_so_far(watch):
    run, line_after = watch
    run.stats.unfinished_score = -3.5
    assert "score so far -3.5  5.00 steps/s  0:12:50 left  no episode has" in line_after(100, [])
    assert "The unfinished ones have scored -3.5 on average" in outcome(finished(run))
    line = line_after(1000, [FinishedEpisode(-21, 800, False)])
    assert "score -21.0" in line
    assert "unfinished episodes score -3.5 so far" in line


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"env": "Pong"}, "14.6 on this game (100% of human), in roughly 8 minutes of one"),
        ({"env": "Enduro", "preset": "ppo"}, "a median of 100% of human on 1 game, in roughly 8"),
        ({"env": "Pong", "preset": "fast"}, None),
        ({"env": "Pong", "alg": "ars"}, None),
        ({"env": "CartPole-v1"}, None),
    ],
)
def test_published_settings_are_told_what_a_preset_would_do(settings, hint, monkeypatch, tmp_path):
    curves = {"pong": np.array([[0, 600_000], [-21, 14.6]])}
    monkeypatch.setattr(yardstick, "yardstick_curves", lambda: curves)
    monkeypatch.setattr(yardstick, "yardstick_rates", lambda: {"pong": 1234})
    monkeypatch.setattr(summaries, "read_preset", lambda _: {"num_timesteps": 600_000})
    config, spaces = configure(threads=1, workers=1, **settings)
    plan = summaries.training_plan(config, spaces, tmp_path)
    assert f"--preset best got {hint}" in plan if hint else "--preset best" not in plan


def test_restoring_the_games_shows_its_progress(ten_seconds_a_call, capsys):
    with restore_progress() as on_restore:
        on_restore(0, 9000)
        on_restore(3000, 9000)
    assert capsys.readouterr().out.splitlines()[-1] == (
        "3,000/9,000 steps  restoring the environments  150 steps/s  0:00:40 left"
    )
