"""The running totals of a training run."""

import math
import statistics
from collections import deque
from collections.abc import Iterable, Sequence

from agent.interfaces import FinishedEpisode, Metrics, State
from agent.scores.game_scores import GameScores
from agent.scores.running_score import Opening

RECENT_EPISODES = 100
STOP_SCORE_EPISODES = 20


class RunStats:
    def __init__(self, envs_at_once: int = 1, several: Sequence[str] = ()) -> None:
        """With `several` games, named here, every score but those `by_game` is a joint one."""
        self.opening = Opening(1 if several else envs_at_once, RECENT_EPISODES)
        self.by_game = GameScores(several, RECENT_EPISODES)
        self.steps = self.updates = self.games = 0
        self.seconds = 0.0
        self.metrics: Metrics = {}  # of the latest update
        self.recent: deque[FinishedEpisode] = deque(maxlen=RECENT_EPISODES)
        self.evaluated_steps = 0  # of the latest evaluation

    def count_update(
        self, steps: int, seconds: float, games: list[FinishedEpisode], metrics: Metrics
    ) -> list[FinishedEpisode]:
        """Returns `games` with the scores that count."""
        games = [*map(self.by_game.add, games)] if self.by_game.recent else games
        self.steps, self.metrics = steps, metrics
        self.updates += 1
        self.seconds += seconds
        self.games += len(games)
        self.recent.extend(games)
        self.opening.add(games, steps, self.games)
        return games

    @property
    def mean_score(self) -> float:
        return _mean(game.score for game in self.recent)

    @property
    def score(self) -> float:
        """`mean_score`, corrected at the start of a run for short games ending first."""
        return self.mean_score if self.opening.score is None else self.opening.score

    @property
    def mean_length(self) -> float:
        return _mean(game.length for game in self.recent)

    @property
    def latest_score(self) -> float:
        return _mean(game.score for game in list(self.recent)[-STOP_SCORE_EPISODES:])

    def reached(self, score: float) -> bool:
        return len(self.recent) >= STOP_SCORE_EPISODES and self.latest_score >= score

    def get_state(self) -> State:
        metrics = {name: str(value) for name, value in self.metrics.items()}  # JSON has no NaN
        own: State = {"recent": [list(game) for game in self.recent], "metrics": metrics}
        own |= {"by_game": [list(scores) for scores in self.by_game.recent]}
        return vars(self) | own | {"opening": self.opening.get_state()}

    def set_state(self, state: State) -> None:
        self.steps, self.updates, self.games = state["steps"], state["updates"], state["games"]
        self.seconds = state["seconds"]
        self.opening.set_state(state.get("opening", {}))
        for scores, kept in zip(self.by_game.recent, state.get("by_game", ()), strict=True):
            scores.clear()
            scores.extend(kept)
        self.metrics = {name: float(text) for name, text in state["metrics"].items()}
        self.evaluated_steps = state["evaluated_steps"]
        self.recent = deque((FinishedEpisode(*game) for game in state["recent"]), RECENT_EPISODES)


def _mean(values: Iterable[float]) -> float:
    return statistics.fmean(list(values) or [math.nan])
