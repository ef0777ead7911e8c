"""Runs as the lines of a table: once for `status`, and kept up to date for a sweep."""

import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.text import Text

from agent.display.summaries import count
from agent.display.terminal import table
from agent.study.status import STATES, RunStatus

_LIVE_SECONDS, _PLAIN_SECONDS = 1.0, 10.0
_MOST_PLAIN_ROWS = 16


def duration(seconds: float | None) -> str:
    return "?" if seconds is None else str(timedelta(seconds=round(min(seconds, 1e13))))


def size(amount: float) -> str:
    return f"{amount / 1e9:,.1f} GB" if amount >= 1e9 else f"{max(amount / 1e6, 0.1):,.1f} MB"


def status_table(runs: Iterable[tuple[str, RunStatus]]) -> list[str]:
    rows = [
        (
            printable(name),
            run.state,
            f"{min(run.steps, run.total_steps):,}/{run.total_steps:,}",
            _score(run),
            f"{run.rate:,.0f}" if run.rate else "-",
            duration(run.seconds_left) if run.steps_left and run.rate else "-",
        )
        for name, run in runs
    ]
    return table([("run", "state", "steps", "score", "steps/s", "time left"), *rows], left=2)


def running_table(runs: Iterable[tuple[str, RunStatus]]) -> list[str]:
    rows = []
    for name, run in runs:
        share = min(run.steps / max(run.total_steps, 1), 1.0)
        left = f"{duration(run.seconds_left)} left" if run.rate else "starting" * (not run.steps)
        rows.append((f"  {name}", f"{share:4.0%}", f"score {_score(run)}", left))
    return table(rows)


def totals(runs: Sequence[RunStatus], seconds_left: float | None) -> str:
    states = Counter(run.state for run in runs)
    parts = ", ".join(f"{states[state]:,} {state}" for state in STATES if states[state])
    left = f"; about {duration(seconds_left)} left" if seconds_left else ""
    return f"{count(len(runs), 'run')}: {parts}{left}"


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _score(run: RunStatus) -> str:
    return "-" if run.score is None else f"{round(run.score, 1) + 0.0:,.1f}"


class LiveLines:
    """On a terminal, lines that are redrawn in place; elsewhere they are printed now and then."""

    def __init__(self) -> None:
        self._live: Live | None = None
        self._shown_at = time.monotonic()
        if sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
            self._live = Live(console=Console(file=sys.stdout), auto_refresh=False, transient=True)
            self._live.start()

    def update(self, make_lines: Callable[[], list[str]]) -> None:
        """The last line is always shown; those before it, as far as there is room."""
        if time.monotonic() - self._shown_at < (_LIVE_SECONDS if self._live else _PLAIN_SECONDS):
            return
        *rows, last = make_lines()
        room = max(shutil.get_terminal_size().lines - 4, 1) if self._live else _MOST_PLAIN_ROWS
        more = [f"  and {len(rows) - room:,} more"] * (len(rows) > room)
        text = "\n".join([*rows[:room], *more, last])
        if self._live:
            self._live.update(Text(text), refresh=True)
        else:
            print(text, flush=True)
        self._shown_at = time.monotonic()

    def close(self) -> None:
        if self._live:
            self._live.stop()
