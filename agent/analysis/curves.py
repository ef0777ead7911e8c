"""Computes the points of learning curves, for one run and for the mean of several seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agent.analysis.logs import FINAL_EPISODES, LoggedRun
from agent.analysis.readers.metrics import EVALUATION_MEANS
from agent.analysis.readers.scores import EPISODES
from agent.errors import BadInput
from agent.scores.running_score import opening_games

SCORE, EVALUATION = "score", "evaluation"
POINTS = 500


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray

    def resampled(self, start: float, stop: float) -> "Curve":
        grid = np.linspace(start, stop, POINTS if stop > start else 1)
        return Curve(grid, np.interp(grid, self.x, self.y))


@dataclass(frozen=True)
class Axes:
    x: str = "steps"  # or "frames", or "time" in minutes
    y: str = SCORE  # or EVALUATION, a column of progress.csv, or a TensorBoard tag
    window: int = FINAL_EPISODES
    yardstick: bool = False  # whether to add the stored learning curve of `--preset best`


def run_curve(run: LoggedRun, axes: Axes) -> Curve | None:
    """One run's curve of `axes.y` against `axes.x`, or None if it has not logged `axes.y`."""
    if axes.y == EVALUATION:
        if not run.evaluation or not run.evaluation.curve:
            return None
        (steps, values), seconds = np.array(run.evaluation.curve).T, None
    elif axes.y != SCORE:
        names: Sequence[str] = EVALUATION_MEANS if axes.y.lower() == "eval_mean" else [axes.y]
        if (series := run.series(*names)) is None:
            return None
        steps, seconds, values, _ = series
    elif len(values := run.log.scores) == 0:
        return None
    else:
        steps, seconds = np.empty(0) if axes.x == "time" else run.steps_of_scores(), run.log.seconds
        if run.log.kind == EPISODES:  # other kinds of log hold means, which need no smoothing
            values = running_scores(run, axes.window)
            last = slice(-len(values), None)
            steps, seconds = steps[last], None if seconds is None else seconds[last]
    if axes.x != "time":
        return Curve(steps * run.config.frames_per_step if axes.x == "frames" else steps, values)
    if seconds is None:
        raise BadInput(f"{run.path} has not logged the time beside {axes.y}: use --x steps.")
    return Curve(seconds / 60, values)


def running_scores(run: LoggedRun, window: int) -> np.ndarray:
    """The mean of the last `window` scores after each episode, for a learning curve.

    With N parallel environments, short episodes end first and would bias the mean. So the curve
    starts only once 1.25 N episodes have ended, and its early points are reweighted.
    """
    means, at_once = trailing_mean(run.log.scores, window), run.envs_at_once
    if not (opening := min(opening_games(at_once, window), len(means))):
        return means
    first = min(at_once * 5 // 4, opening)
    counts = np.unique(np.linspace(first, opening, POINTS).round().astype(int))
    weighted = [run.score_after(count, window) for count in counts]
    means[first - 1 : opening] = np.interp(np.arange(first, opening + 1), counts, weighted)
    return means[first - 1 :]


def trailing_mean(values: np.ndarray, window: int) -> np.ndarray:
    """At each place, the mean of the last `window` values, or of all so far if there are fewer."""
    sums = values.cumsum()
    means = np.empty_like(sums)
    means[:window] = sums[:window] / np.arange(1, len(sums[:window]) + 1)
    np.subtract(sums[window:], sums[:-window], out=means[window:])
    means[window:] /= window
    return means


def band(curves: Sequence[Curve]) -> tuple[Curve, np.ndarray, np.ndarray] | None:
    """The curves' mean, minimum and maximum, over the range of x that all of them cover."""
    start, stop = max(curve.x[0] for curve in curves), min(curve.x[-1] for curve in curves)
    if stop < start:
        return None
    aligned = [curve.resampled(start, stop) for curve in curves]
    values = np.array([curve.y for curve in aligned])
    return Curve(aligned[0].x, values.mean(axis=0)), values.min(axis=0), values.max(axis=0)
