"""The running totals of a training run."""

import math
import statistics
from collections import deque
from collections.abc import Iterable

from agent.interfaces import FinishedGame, State

RECENT_GAMES = 100
STOP_SCORE_GAMES = 20


class Tally:
    def __init__(self) -> None:
        self.steps = self.updates = self.games = 0
        self.seconds = 0.0
        self.recent: deque[FinishedGame] = deque(maxlen=RECENT_GAMES)
        self.best_score: float | None = None  # among checkpoints
        self.best_steps: int | None = None

    def count_update(self, steps: int, seconds: float, games: list[FinishedGame]) -> None:
        self.steps = steps
        self.updates += 1
        self.seconds += seconds
        self.games += len(games)
        self.recent.extend(games)

    def count_checkpoint(self) -> None:
        if self.recent and (self.best_score is None or self.mean_score > self.best_score):
            self.best_score, self.best_steps = self.mean_score, self.steps

    @property
    def mean_score(self) -> float:
        return _mean(game.score for game in self.recent)

    @property
    def mean_length(self) -> float:
        return _mean(game.length for game in self.recent)

    def reached(self, score: float) -> bool:
        last = list(self.recent)[-STOP_SCORE_GAMES:]
        return len(last) == STOP_SCORE_GAMES and _mean(game.score for game in last) >= score

    def get_state(self) -> State:
        return vars(self) | {"recent": [list(game) for game in self.recent]}

    def set_state(self, state: State) -> None:
        self.steps, self.updates, self.games = state["steps"], state["updates"], state["games"]
        self.seconds = state["seconds"]
        self.best_score, self.best_steps = state["best_score"], state["best_steps"]
        self.recent = deque((FinishedGame(*game) for game in state["recent"]), RECENT_GAMES)


def _mean(values: Iterable[float]) -> float:
    return statistics.fmean(list(values) or [math.nan])
