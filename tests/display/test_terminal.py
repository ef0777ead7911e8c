import io
import itertools
from types import SimpleNamespace

import pytest

from agent.config.settings import Config
from agent.display import terminal
from agent.interfaces import FinishedEpisode
from agent.scores.stats import RunStats
from agent.training.callbacks.progress import ProgressDisplay, restore_progress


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


def test_a_run_shows_its_trend_and_losses_and_never_more_than_all(ten_seconds_a_call, capsys):
    metrics = {"policy_entropy": 1.7918, "value_loss": 0.012345, "grad_norm": 3.0}
    metrics["policy_loss"] = float("nan")
    run = SimpleNamespace(steps=0, games=1, metrics=metrics, config=Config(num_timesteps=3950))
    run.stats, run.spaces = RunStats(), SimpleNamespace(own_actions=())
    run.stats.count_update(0, 0.0, [FinishedEpisode(19, 100, False)], {})
    display = ProgressDisplay()
    display.on_start(run)
    for update in range(40):
        run.steps, run.mean_score = run.steps + 100, update - 20.0
        display.on_update(run)
    display.on_end(run)
    assert capsys.readouterr().out.splitlines()[-1] == (
        "4,000/4,000 steps  score 19.0  10 steps/s  0:00:00 left  "
        "112% of human  trend ▁▂▃▃▄▅▆▆▇█ from -20.0  entropy 1.79  value loss 0.0123"
    )


def test_restoring_the_games_shows_its_progress(ten_seconds_a_call, capsys):
    with restore_progress() as on_restore:
        on_restore(0, 9000)
        on_restore(3000, 9000)
    assert capsys.readouterr().out.splitlines()[-1] == (
        "3,000/9,000 steps  restoring the environments  150 steps/s  0:00:40 left"
    )
