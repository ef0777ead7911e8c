"""The rule for a run's best agent: each is judged by the games that it went on to play.

A run is cut into stretches. The agent at the start of one gets the mean score of the games that end
in it. Earlier games would lag the policy, and give credit to an agent that has just collapsed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agent.interfaces import FinishedEpisode, State

BEST = "best.safetensors"  # beside the checkpoints
_LEAST_GAMES, _LEAST_STEPS = 20, 1000


class Score(NamedTuple):
    mean: float
    evaluated: bool = False  # on games of its own, by `eval_interval`


@dataclass
class Stretch:
    steps: int = 0  # at its start
    agent: State | None = None  # as it was then; a run's first stretch has none worth keeping
    games: int = 0
    total: float = 0.0

    def add(self, games: Sequence[FinishedEpisode]) -> None:
        self.games += len(games)
        self.total += sum(game.score for game in games)

    def score(self, steps: int, envs_at_once: int) -> Score | None:
        """None until it is over. At least half of its games must have begun within it."""
        if self.games < max(_LEAST_GAMES, 2 * envs_at_once) or steps < self.steps + _LEAST_STEPS:
            return None
        return Score(self.total / self.games)
