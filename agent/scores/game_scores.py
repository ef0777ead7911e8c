"""The scores of a run that has several games: each game's own, and all of them on one scale."""

import math
import statistics
from collections import deque
from collections.abc import Sequence

from agent.interfaces import FinishedEpisode, Metrics
from envs.names import title
from envs.scores import reference_scores, without_human_score


def joint_score(roms: Sequence[str], scores: Sequence[float]) -> float:
    """The mean human-normalised score if every game has one; else the mean raw score.

    A game that has no score yet, NaN, counts as 0 on that scale.
    """
    if not without_human_score(roms):
        known = reference_scores()
        scores = [known[rom].normalize(score) for rom, score in zip(roms, scores, strict=True)]
    return statistics.fmean(0.0 if math.isnan(score) else score for score in scores)


class GameScores:
    def __init__(self, roms: Sequence[str], window: int) -> None:
        self._roms = roms
        self.recent = [deque[float](maxlen=window) for _ in roms]

    def add(self, game: FinishedEpisode) -> FinishedEpisode:
        """Returns it with the joint score of each game's latest, so short games weigh no more."""
        self.recent[game.game_id].append(game.score)
        latest = [scores[-1] if scores else math.nan for scores in self.recent]
        return game._replace(score=joint_score(self._roms, latest))

    def means(self) -> Metrics:
        """By title."""
        pairs = zip(self._roms, self.recent, strict=True)
        return {title(rom): statistics.fmean(scores or [math.nan]) for rom, scores in pairs}
