"""A run's score: the mean of its latest games, without the bias of games that began together.

Of games that begin together the short ones end first, and a short game is usually a poor one. So at
first a plain mean rises though nothing is learned, and more slowly the more games are played at
once. After two rounds of games they are out of step, and the plain mean is right.
"""

import math
from collections.abc import Sequence

import numpy as np

from agent.interfaces import FinishedEpisode, State

_ROUNDS = 2


def opening_games(at_once: int, window: int) -> int:
    """Up to this many games, the window holds some of the first rounds."""
    return window + _ROUNDS * at_once if at_once > 1 and window > 1 else 0


def opening_score(
    scores: np.ndarray, lengths: np.ndarray, ends: np.ndarray, at_once: int, window: int
) -> float:
    """From all of a run's games so far. `ends` are its steps over all games, in the lengths' unit.

    Each game in the window is weighted inversely to its chance of being there (Horvitz and Thompson
    1952): to the number of games that began when one of its length would have ended in the window.
    """
    if ends[-1] <= lengths.sum():  # no game is in mid-play
        return float(scores[-window:].mean())
    first = max(len(scores) - max(window, at_once), 0)
    starts, spans = np.concatenate([np.zeros(at_once), ends]), at_once * lengths[first:]
    chances = starts.searchsorted(ends[-1] - spans, "right")
    if first:
        chances -= starts.searchsorted(ends[first - 1] - spans, "right")
    chances = np.maximum(chances, at_once / 2)  # no single game may outweigh the rest
    return float(np.average(scores[first:], weights=chances.min() / chances))


class Opening:
    """Follows a run's first games as it trains."""

    def __init__(self, at_once: int, window: int) -> None:
        self.at_once, self._window = at_once, window
        self._games: list[list[float]] = []  # score, length, end
        self.score: float | None = None  # None before the first game, and after the opening

    def add(self, games: Sequence[FinishedEpisode], steps: int, played: int) -> None:
        """`played` counts all of the run's games, with these."""
        self._games += [[game.score, game.length, steps] for game in games]
        if not len(self._games) == played <= opening_games(self.at_once, self._window):
            self._games, self.score = [], None
        elif games:
            scores, lengths, ends = np.array(self._games).T
            score = opening_score(scores, lengths, ends, self.at_once, self._window)
            self.score = score if math.isfinite(score) else None

    def get_state(self) -> State:
        return {"games": list(self._games), "score": self.score}

    def set_state(self, state: State) -> None:
        self._games, self.score = list(state.get("games", ())), state.get("score")
