"""Printing results, tables and the progress bar in the terminal."""

import math
import os
import sys
import time
from collections import deque
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.text import Text

_PLAIN_SECONDS = 10.0
_BAR_SECONDS = 0.25
_RATE_READINGS = 120


def say(message: str) -> None:
    print(message, flush=True)


def table(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Format `rows` as lines of text. The first `left` columns align left, and the rest right."""
    from tabulate import tabulate

    sides = ["left"] * left + ["right"] * (len(rows[0]) - left) if rows else None
    options: dict[str, Any] = {"disable_numparse": True, "preserve_whitespace": True}
    return tabulate(rows, tablefmt="plain", colalign=sides, **options).splitlines()


class _DetailedProgress(Progress):
    details = ""

    def get_renderables(self) -> Iterable[RenderableType]:
        yield from super().get_renderables()
        if self.details:
            yield Text(self.details, no_wrap=True, overflow="ellipsis")


class ProgressBar:
    """A live bar on a terminal; elsewhere a plain line every ten seconds."""

    def __init__(
        self, done: int, total: int, unit: str = "steps", stream: TextIO | None = None
    ) -> None:
        self._total, self._unit, self._stream = total, unit, stream or sys.stdout
        self._readings = deque([(time.monotonic(), done)], maxlen=_RATE_READINGS)
        self._bar: _DetailedProgress | None = None
        if self._stream.isatty() and os.environ.get("TERM") != "dumb":
            self._bar = _DetailedProgress(
                BarColumn(bar_width=None),
                TaskProgressColumn(),
                TextColumn("{task.description}", markup=False),
                console=Console(file=self._stream),
                auto_refresh=False,
                transient=True,
                expand=True,
            )
            self._task = self._bar.add_task("starting", total=total, completed=done)
        self._interval = _BAR_SECONDS if self._bar else _PLAIN_SECONDS

    def __enter__(self) -> "ProgressBar":
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    @property
    def due(self) -> bool:
        """Whether `update` would redraw now, so that its text is worth working out."""
        return time.monotonic() - self._readings[-1][0] >= self._interval

    def update(self, done: int, score: float | str, details: str = "") -> None:
        """Redraw, if due. `score` may be a short text instead; `details` go below the bar."""
        now = time.monotonic()
        if now - self._readings[-1][0] < self._interval:
            return
        self._total = max(self._total, done)  # a run's last update can overshoot its total
        then, done_then = self._readings[0]
        self._readings.append((now, done))
        rate = (done - done_then) / (now - then)
        left = timedelta(seconds=round(max(self._total - done, 0) / rate)) if rate > 0 else "?"
        if not isinstance(score, str):
            score = f"score {'-' if math.isnan(score) else format(score, ',.1f')}"
        line = (
            f"{done:,}/{self._total:,} {self._unit}  "
            f"{score}  "
            f"{rate:,.{0 if rate >= 10 else 2}f} {self._unit}/s  {left} left"
        )
        if self._bar:
            self._bar.details = details
            self._bar.update(
                self._task, total=self._total, completed=done, description=line, refresh=True
            )
        else:
            print(f"{line}  {details}".rstrip(), file=self._stream, flush=True)
