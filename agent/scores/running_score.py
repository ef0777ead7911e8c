"""Corrects the mean score at the start of a run, when only the short episodes have ended.

All environments start together, so short episodes end first, and those usually score less. A plain
mean of the latest episodes therefore rises at first even if nothing is learned. Once each
environment has played about two episodes, they end at scattered times and the plain mean is right.
The early part of a run that needs the correction is called its opening.
"""

import numpy as np


def opening_games(at_once: int, window: int) -> int:
    """The number of episodes after which a plain mean of the last `window` scores is unbiased.

    `at_once` is the number of environments that play at the same time.
    """
    return window + 2 * at_once if at_once > 1 and window > 1 else 0


def opening_score(
    scores: np.ndarray, lengths: np.ndarray, ends: np.ndarray, at_once: int, window: int
) -> float:
    """The corrected mean of the last `window` episodes, given all of a run's episodes so far.

    `ends` is the run's total step count when each episode ended, in the same unit as `lengths`.
    Each episode is weighted by 1 / its chance of being in the window (Horvitz and Thompson 1952).
    That chance is proportional to the number of episodes that started at a time from which an
    episode of this length would have ended inside the window.
    """
    if ends[-1] <= lengths.sum():  # every step belongs to a finished episode, so there is no bias
        return float(scores[-window:].mean())
    first = max(len(scores) - max(window, at_once), 0)
    starts, spans = np.concatenate([np.zeros(at_once), ends]), at_once * lengths[first:]
    chances = starts.searchsorted(ends[-1] - spans, "right")
    if first:
        chances -= starts.searchsorted(ends[first - 1] - spans, "right")
    chances = np.maximum(chances, at_once / 2)  # limits the weight of any single episode
    return float(np.average(scores[first:], weights=chances.min() / chances))
