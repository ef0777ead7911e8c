"""Aggregates over games, with stratified bootstrap intervals (Agarwal et al. 2021).

A *method* is one algorithm with its settings, run with several seeds. Its `Scores` are one array
for each game, with the runs on the last axis. The bootstrap adds a leading axis of resamples.
"""

from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np

Scores = Sequence[np.ndarray]
RESAMPLES = 10_000
_AT_ONCE = 1_000_000  # how many resampled scores are held in memory


class Estimate(TypedDict):
    value: float
    ci95: list[float] | None  # the 95% confidence interval; None if any game has just one run


def median(scores: Scores) -> np.ndarray:
    """The median over games of each game's mean score."""
    return np.median([game.mean(axis=-1) for game in scores], axis=0)


def mean(scores: Scores) -> np.ndarray:
    return np.mean([game.mean(axis=-1) for game in scores], axis=0)


def interquartile_mean(scores: Scores, trim: float | None = None) -> np.ndarray:
    """The mean score without the lowest and highest fraction `trim` of runs. Games weigh alike."""
    trim = trimmed_share(scores) if trim is None else trim
    runs = np.concatenate(scores, axis=-1)
    weights = np.concatenate([np.full(game.shape[-1], 1 / game.shape[-1]) for game in scores])
    order = np.argsort(runs, axis=-1)
    edges = np.clip(weights[order].cumsum(axis=-1) / len(scores), trim, 1 - trim)
    kept = np.diff(edges, axis=-1, prepend=trim)
    # Round off floating-point error, so that equal scores tie whatever the number of runs.
    return np.average(np.take_along_axis(runs, order, -1), -1, kept).round(10)


def trimmed_share(*methods: Scores) -> float:
    """The share of runs to cut from each end for the interquartile mean: a quarter.

    If all games have equally many runs, the share is rounded down to a whole number of runs, to
    match the rliable library.
    """
    runs, *others = {game.shape[-1] for scores in methods for game in scores}
    total = runs * len(methods[0])
    return 0.25 if others else total // 4 / total


def probability_of_improvement(ours: Scores, theirs: Scores) -> np.ndarray:
    """The chance that a run of `ours` beats a run of `theirs` on a random game. Ties count half."""

    def on_game(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        leads = sum(np.sign(x[..., [run]] - y).sum(axis=-1) for run in range(x.shape[-1]))
        return np.asarray(leads / (x.shape[-1] * y.shape[-1]) + 1) / 2

    return np.mean([on_game(x, y) for x, y in zip(ours, theirs, strict=True)], axis=0)


def performance_profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the share of runs that score above it. Each game weighs the same."""
    shares = ((game[..., None] > thresholds).mean(axis=-2) for game in scores)
    return np.asarray(sum(shares)) / len(scores)


def estimate(statistic: Callable[..., np.ndarray], *methods: Scores) -> Estimate:
    bounds = interval(statistic, *methods)
    return {
        "value": float(statistic(*methods)),
        "ci95": None if bounds is None else bounds.tolist(),
    }


def interval(
    statistic: Callable[..., np.ndarray], *methods: Scores, resamples: int = RESAMPLES
) -> np.ndarray | None:
    """The 95% bootstrap interval of `statistic`, resampling the runs within each game."""
    counts = [len(game) for scores in methods for game in scores]
    if min(counts) == 1:  # resampling a single run would wrongly show no spread
        return None
    random, at_once = np.random.default_rng(0), max(1, _AT_ONCE // sum(counts))

    def draw(size: int) -> np.ndarray:
        return statistic(
            *([random.choice(np.sort(game), (size, len(game))) for game in s] for s in methods)
        )

    draws = [draw(min(at_once, resamples - done)) for done in range(0, resamples, at_once)]
    return np.percentile(np.concatenate(draws), [2.5, 97.5], axis=0)
