"""How a run finds its best agent: each agent is scored by the episodes that come after it.

A run is cut into stretches of steps. The agent at the start of a stretch gets the mean score of the
episodes that end in that stretch. If it were scored by the episodes before it, an agent that has
just collapsed would get the credit for its predecessors' good play.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agent.interfaces import FinishedEpisode, State

BEST = "best.safetensors"  # in the folder of checkpoints
_MIN_EPISODES, _MIN_STEPS = 20, 1000


class Score(NamedTuple):
    mean: float
    evaluated: bool = False  # True if the score is from --eval_interval, not from training


@dataclass
class Stretch:
    steps: int = 0  # the run's step count when this stretch of training began
    agent: State | None = None  # the agent at that step; None for the untrained agent
    games: int = 0  # the number of episodes that have ended in the stretch
    total: float = 0.0  # the sum of their scores

    def add(self, episodes: Sequence[FinishedEpisode]) -> None:
        self.games += len(episodes)
        self.total += sum(episode.score for episode in episodes)

    def score(self, steps: int, envs_at_once: int) -> Score | None:
        """The stretch's mean score, or None while it has too few steps or episodes to judge by."""
        # Two episodes per environment ensure that at least half were played wholly in this stretch.
        enough_episodes = self.games >= max(_MIN_EPISODES, 2 * envs_at_once)
        enough_steps = steps >= self.steps + _MIN_STEPS
        return Score(self.total / self.games) if enough_episodes and enough_steps else None
