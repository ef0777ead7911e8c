import io

from agent.display import terminal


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
