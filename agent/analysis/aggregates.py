"""Aggregates over games, with stratified bootstrap intervals (Agarwal et al. 2021).

Scores are one array for each game, with the runs along its last axis. Any leading axis holds
bootstrap resamples.
"""

from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np

Scores = Sequence[np.ndarray]
RESAMPLES = 10_000
_AT_ONCE = 100  # resamples; bounds the memory


class Estimate(TypedDict):
    value: float
    ci95: list[float] | None  # None if there is just one run to a game: resampling shows nothing


def median(scores: Scores) -> np.ndarray:
    """Of the games' means."""
    return np.median([game.mean(axis=-1) for game in scores], axis=0)


def mean(scores: Scores) -> np.ndarray:
    return np.mean([game.mean(axis=-1) for game in scores], axis=0)


def interquartile_mean(scores: Scores) -> np.ndarray:
    """Of all runs, without the lowest and the highest quarter."""
    ordered = np.sort(np.concatenate(scores, axis=-1))
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1)


def probability_of_improvement(ours: Scores, theirs: Scores) -> np.ndarray:
    """That a random run of `ours` beats one of `theirs` on a random game. A tie counts half."""
    from scipy.stats import rankdata

    def on_game(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        n, m = x.shape[-1], y.shape[-1]
        ranks = rankdata(np.concatenate([x, y], axis=-1), axis=-1)[..., :n]
        return (ranks.sum(axis=-1) - n * (n + 1) / 2) / (n * m)  # Mann and Whitney's U

    return np.mean([on_game(x, y) for x, y in zip(ours, theirs, strict=True)], axis=0)


def estimate(statistic: Callable[..., np.ndarray], *methods: Scores) -> Estimate:
    """A percentile interval, resampling the runs within each game of each method."""
    value = float(statistic(*methods))
    if any(all(len(game) == 1 for game in scores) for scores in methods):
        return {"value": value, "ci95": None}
    random = np.random.default_rng(0)

    def resampled(scores: Scores) -> Scores:
        return [random.choice(np.sort(game), (_AT_ONCE, len(game))) for game in scores]

    draws = [statistic(*map(resampled, methods)) for _ in range(RESAMPLES // _AT_ONCE)]
    return {"value": value, "ci95": np.percentile(draws, [2.5, 97.5]).tolist()}
