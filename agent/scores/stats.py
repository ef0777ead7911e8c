"""The counters and recent scores of a training run, on one game or on several."""

import math
import statistics
from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from agent.interfaces import FinishedEpisode, Metrics, State
from agent.scores.running_score import opening_games, opening_score
from envs.names import title
from envs.scores import reference_scores, without_human_score

RECENT_EPISODES = 100
STOP_SCORE_EPISODES = 20
# The current score is of the episodes that make up the last tenth of the steps, and at least 10.
CURRENT_SHARE, _LEAST_CURRENT_EPISODES = 0.1, 10


def joint_score(roms: Sequence[str], scores: Sequence[float]) -> float:
    """One score for several games: the mean of their human-normalised scores.

    If any game has no human score, it is the mean of the raw scores. A NaN counts as 0.
    """
    if not without_human_score(roms):
        known = reference_scores()
        scores = [known[rom].normalize(score) for rom, score in zip(roms, scores, strict=True)]
    return statistics.fmean(0.0 if math.isnan(score) else score for score in scores)


class RunStats:
    def __init__(self, envs_at_once: int = 1, several: Sequence[str] = ()) -> None:
        """`several` lists the games of a multi-game run, which is then scored by `joint_score`."""
        self.envs_at_once, self._roms = 1 if several else envs_at_once, several
        self.steps = self.updates = self.games = 0  # `games` counts finished episodes
        self.seconds = 0.0
        self.metrics: Metrics = {}  # of the latest update
        self.recent: deque[FinishedEpisode] = deque(maxlen=RECENT_EPISODES)
        self.unfinished_score = math.nan  # the mean score so far of the episodes being played
        self.evaluated_steps = 0  # the step count at the latest evaluation
        self._raw_scores = [deque[float](maxlen=RECENT_EPISODES) for _ in several]
        # The score, length and final step count of each early episode, for `opening_score`.
        self._opening: list[list[float]] = []
        self._corrected_score: float | None = None

    def count_update(
        self, steps: int, seconds: float, episodes: list[FinishedEpisode], metrics: Metrics
    ) -> list[FinishedEpisode]:
        """Count one update. Returns `episodes`, rescored by `joint_score` in a multi-game run."""
        episodes = [*map(self._with_joint_score, episodes)] if self._roms else episodes
        self.steps, self.metrics = steps, metrics
        self.updates += 1
        self.seconds += seconds
        self.games += len(episodes)
        self.recent.extend(episodes)
        self._opening += [[episode.score, episode.length, steps] for episode in episodes]
        opening_over = self.games > opening_games(self.envs_at_once, RECENT_EPISODES)
        # `_opening` is incomplete if the run resumed from an old checkpoint that did not store it.
        if opening_over or len(self._opening) != self.games:
            self._opening, self._corrected_score = [], None
        elif episodes:
            score = self._opening_score(RECENT_EPISODES)
            self._corrected_score = score if math.isfinite(score) else None
        return episodes

    def _opening_score(self, window: int) -> float:
        scores, lengths, ends = np.array(self._opening).T
        return opening_score(scores, lengths, ends, self.envs_at_once, window)

    def _with_joint_score(self, episode: FinishedEpisode) -> FinishedEpisode:
        """`episode`, with its score replaced by the `joint_score` of each game's last episode."""
        self._raw_scores[episode.game_id].append(episode.score)
        latest = [scores[-1] if scores else math.nan for scores in self._raw_scores]
        return episode._replace(score=joint_score(self._roms, latest))

    @property
    def mean_by_game(self) -> Metrics:
        """Each game's mean raw score, by its title. Empty for a run on one game."""
        return dict(zip(map(title, self._roms), map(_mean, self._raw_scores), strict=True))

    @property
    def mean_score(self) -> float:
        return _mean(episode.score for episode in self.recent)

    @property
    def score(self) -> float:
        """`mean_score`, corrected at the start of a run for short episodes ending first."""
        return self.mean_score if self._corrected_score is None else self._corrected_score

    @property
    def current_episodes(self) -> int:
        """How many of the latest episodes `current_score` is the mean of."""
        steps_back = np.cumsum([episode.length for episode in reversed(self.recent)])
        count = int(steps_back.searchsorted(CURRENT_SHARE * self.steps)) + 1
        # The environments start together, so any fewer than one episode of each would be now the
        # short episodes of a round and now the long ones.
        return min(max(count, _LEAST_CURRENT_EPISODES, self.envs_at_once), len(self.recent))

    @property
    def current_score(self) -> float:
        """The score of the agent as it is now. 100 long episodes can reach back half the run."""
        count = self.current_episodes
        if self._opening and self.games <= opening_games(self.envs_at_once, count):
            return self._opening_score(count)
        return _mean(episode.score for episode in list(self.recent)[-count:])

    @property
    def mean_length(self) -> float:
        return _mean(episode.length for episode in self.recent)

    @property
    def latest_score(self) -> float:
        return _mean(episode.score for episode in list(self.recent)[-STOP_SCORE_EPISODES:])

    def reached(self, score: float) -> bool:
        return len(self.recent) >= STOP_SCORE_EPISODES and self.latest_score >= score

    def get_state(self) -> State:
        """Metrics are saved as text, because JSON has no NaN."""
        counters = ("steps", "updates", "games", "seconds", "evaluated_steps")
        return {name: getattr(self, name) for name in counters} | {
            "metrics": {name: str(value) for name, value in self.metrics.items()},
            "recent": [list(episode) for episode in self.recent],
            "by_game": [list(scores) for scores in self._raw_scores],
            "opening": {"games": list(self._opening), "score": self._corrected_score},
        }

    def set_state(self, state: State) -> None:
        self.steps, self.updates, self.games = state["steps"], state["updates"], state["games"]
        self.seconds, self.evaluated_steps = state["seconds"], state["evaluated_steps"]
        self.metrics = {name: float(text) for name, text in state["metrics"].items()}
        self.recent = deque((FinishedEpisode(*each) for each in state["recent"]), RECENT_EPISODES)
        self._raw_scores = [deque(scores, RECENT_EPISODES) for scores in state["by_game"]]
        self._opening = list(state["opening"]["games"])
        self._corrected_score = state["opening"]["score"]


def _mean(values: Iterable[float]) -> float:
    return statistics.fmean(list(values) or [math.nan])
