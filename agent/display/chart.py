"""Drawing a run's progress and learning curve, as a column of the live window."""

import math
from datetime import timedelta

import cv2
import numpy as np

from agent.display.panel import (
    BAR,
    CHOSEN,
    DIM,
    MARGIN,
    TEXT,
    TRACK,
    draw_box,
    draw_text,
    empty_column,
)
from agent.display.scene import Progress
from agent.display.summaries import count

_WIDTH = 460
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, _WIDTH - 24, 136, 574  # the edges of the plot
_LEVEL_COLORS = {"random": DIM, "human": (110, 200, 140)}
# The plot grows up to this many times taller to take in the human score, but no more, because the
# curve would look flat.
_MAX_STRETCH = 10


def draw_chart(progress: Progress, curve: np.ndarray) -> np.ndarray:
    canvas = empty_column(_WIDTH)
    _draw_heading(canvas, progress, curve)
    steps, scores, means = curve.reshape(-1, 3).T
    low, high = score_range(np.concatenate([scores, means]), progress.levels)
    # The axis of steps grows with the run, so that the start of a long run is not a sliver.
    last = min(progress.total, _round_up(max(progress.steps, 1000)))

    def x_of(step: float) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * step / last)

    def y_of(score: float) -> int:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (score - low) / (high - low))

    for tick in _ticks(low, high):
        draw_box(canvas, _LEFT, y_of(tick), _RIGHT - _LEFT, 1, TRACK)
        draw_text(canvas, _short(tick), _LEFT - 8, y_of(tick) + 4, align=1)
    for tick in _ticks(0, last):
        draw_box(canvas, x_of(tick), _TOP, 1, _BOTTOM - _TOP + 4, TRACK)
        draw_text(canvas, _short(tick), x_of(tick), _BOTTOM + 20, align=0.5)
    draw_text(canvas, "steps", (_LEFT + _RIGHT) // 2, _BOTTOM + 42, align=0.5)
    if progress.averaged:  # a dot stands for an episode that has ended
        for step, score in zip(steps, scores, strict=True):
            cv2.circle(canvas, (x_of(step), y_of(score)), 2, BAR, cv2.FILLED, cv2.LINE_AA)
    for name, level in progress.levels.items():
        label, color = f"{name} {level:,.10g}", _LEVEL_COLORS[name]
        if level > high:
            draw_text(canvas, f"{label}: above this chart", _RIGHT, _TOP - 8, color, align=1)
            continue
        for left in range(_LEFT, _RIGHT - 5, 10):
            draw_box(canvas, left, y_of(level), 6, 1, color)
        # A rising curve leaves the upper left and the lower right free for the labels.
        x, align = (_LEFT + 6, 0) if level > (low + high) / 2 else (_RIGHT - 6, 1)
        draw_text(
            canvas, label, x, y_of(level) + (-7 if name == "human" else 16), color, align=align
        )
    if line := [(x_of(step), y_of(mean)) for step, mean in zip(steps, means, strict=True)]:
        cv2.polylines(canvas, [np.array(line, np.int32)], False, CHOSEN, 2, cv2.LINE_AA)
        cv2.circle(canvas, line[-1], 4, CHOSEN, cv2.FILLED, cv2.LINE_AA)
    return canvas


def _draw_heading(canvas: np.ndarray, progress: Progress, curve: np.ndarray) -> None:
    title, subtitle = "learning curve", "no training episode has ended yet"
    if curve.size:
        mean = curve[-1, -1]
        name = progress.score_name if progress.averaged else "score so far"
        title = f"{name} {mean:z,.{1 if abs(mean) >= 2 else 2}f}"
    if progress.averaged:
        subtitle = f"over the last {count(progress.averaged, 'training episode')}"
    draw_text(canvas, title, MARGIN, 36, CHOSEN if curve.size else TEXT, 0.8)
    draw_text(canvas, subtitle, MARGIN, 60)
    draw_text(canvas, f"{progress.steps:,} of {progress.total:,} steps", MARGIN, 90, TEXT)
    if progress.seconds_left is not None:
        left = timedelta(seconds=round(progress.seconds_left))
        draw_text(canvas, f"{left} left", _RIGHT, 90, TEXT, align=1)
    width = _RIGHT - MARGIN
    draw_box(canvas, MARGIN, 98, width, 6, TRACK)
    draw_box(canvas, MARGIN, 98, round(width * progress.steps / progress.total), 6, BAR)


def score_range(scores: np.ndarray, levels: dict[str, float]) -> tuple[float, float]:
    """The scores at the bottom and the top of the plot."""
    shown = [*scores, *levels.values()] or [0, 1]
    if scores.size and levels:
        near = [*scores, levels["random"]]
        if np.ptp(shown) > _MAX_STRETCH * np.ptp(near) > 0:
            shown = near
    padding = 0.07 * (max(np.ptp(shown), abs(shown[0]) / 10) or 1)  # never 0, even if all are equal
    return min(shown) - padding, max(shown) + padding


def _round_up(number: float) -> float:
    """The first of 1, 2, 5, 10, 20, 50 and so on, or of their tenths, that reaches `number`."""
    power = 10.0 ** math.floor(math.log10(number))
    return next(digit * power for digit in (1, 2, 5, 10) if digit * power >= number)


def _ticks(low: float, high: float) -> np.ndarray:
    gap = _round_up((high - low) / 7)
    return gap * np.arange(math.ceil(low / gap), math.floor(high / gap) + 1)


def _short(number: float) -> str:
    for unit, letter in (1e6, "M"), (1e3, "k"):
        if abs(number) >= unit:
            return f"{number / unit:g}{letter}"
    return f"{number:g}"
