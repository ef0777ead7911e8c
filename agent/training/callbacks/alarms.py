"""Early warnings that a run is going nowhere. Each is given once in a run."""

import math
import statistics

import numpy as np

from agent.config.settings import Config
from agent.interfaces import State
from agent.messages import warn
from agent.playing.evaluation import reference_for
from agent.scores.stats import RunStats
from agent.scores.yardstick import expected_score
from agent.training.callbacks.base import Callback
from agent.training.run import Run
from envs.scores import Reference

COLLAPSED_ENTROPY = 0.01  # of the uniform policy's
COLLAPSED_STEPS = 10_000
LONG_RUN = 1_000_000
LOST_SHARE = 1 / 3  # of what the run had gained over its first games
BEHIND_SHARE = 1 / 4  # of what the yardstick had gained over random play
BEHIND_FROM = 35_000  # steps; before that, the yardstick's curves are too coarse to compare with
_GAMES, _LATEST_GAMES = 10, 20
_ADVICE = "See docs/not_learning.md."


class Alarms(Callback):
    def __init__(self, config: Config, num_actions: int) -> None:
        self._config, self._spec = config, config.game_spec()
        self._reference = reference_for(self._spec)
        self._entropy_floor = COLLAPSED_ENTROPY * math.log(num_actions)
        self._given: list[str] = []
        self._last_exploring = 0  # the step at which entropy was last above the floor
        self._first: float | None = None  # the mean score of the first games
        self._peak: float | None = None  # the highest mean score since
        self._games = 0  # when those two were last looked at

    def on_update(self, run: Run) -> None:
        for message in self.check(run.stats):
            warn(message)

    def check(self, stats: RunStats) -> list[str]:
        if stats.metrics.get("policy_entropy", math.inf) >= self._entropy_floor:
            self._last_exploring = stats.steps
        checks = {"entropy": self._entropy, "cap": self._frame_cap, "random": self._random_level}
        checks |= {"lost": self._lost_ground, "behind": self._far_behind}
        due = {
            name: message
            for name, check in checks.items()
            if name not in self._given and (message := check(stats))
        }
        self._given += due
        return list(due.values())

    def _entropy(self, stats: RunStats) -> str | None:
        if stats.steps - self._last_exploring < COLLAPSED_STEPS:
            return None
        return (
            f"the policy's entropy has collapsed since step {self._last_exploring:,}: it no longer "
            "explores. If the score is poor, lower --lr or raise --ent_coef."
        )

    def _frame_cap(self, stats: RunStats) -> str | None:
        capped = sum(game.capped for game in list(stats.recent)[-_GAMES:])
        # Outside Atari, lasting until the time limit is often the aim.
        if not self._config.atari or capped < _GAMES / 2:
            return None
        cap = f"the frame cap of {self._config.max_frames:,}"
        return (
            f"{capped} recent games ran into {'a time limit' if self._config.wrapper else cap}. "
            "The agent may be idling or stuck in a loop: look with --view."
        )

    def _random_level(self, stats: RunStats) -> str | None:
        budget, reference = self._config.num_timesteps, self._reference
        if not reference or budget < LONG_RUN or stats.steps < budget / 3 or len(stats.recent) < 2:
            return None
        if not _past_first_round(stats):
            return None
        if _gain_at_most(stats, reference) > _slack(reference):
            return None
        return (
            f"a third of the run has passed and the score, {stats.score:.1f}, is still the "
            f"random policy's ({reference.random:g}). {_ADVICE}"
        )

    def _far_behind(self, stats: RunStats) -> str | None:
        if not self._reference or len(stats.recent) < _GAMES or not _past_first_round(stats):
            return None
        expected = expected_score(self._spec, stats.steps)
        if expected is None or stats.steps < BEHIND_FROM:
            return None
        gain = max(_gain_at_most(stats, self._reference), _slack(self._reference))
        if gain >= BEHIND_SHARE * (expected - self._reference.random):
            return None
        return (
            f"at step {stats.steps:,} the score is {stats.score:,.1f}, far behind the "
            f"{expected:,.1f} of --preset best. {_ADVICE}"
        )

    def _lost_ground(self, stats: RunStats) -> str | None:
        seen, self._games = self._games, stats.games
        if stats.games == seen or stats.games < _LATEST_GAMES or not _past_first_round(stats):
            return None
        scores = np.array([game.score for game in stats.recent])
        if self._first is None or self._peak is None:
            self._first = self._peak = stats.score
        self._peak = max(self._peak, stats.score)
        count = min(max(_LATEST_GAMES, stats.opening.at_once), len(scores))  # a whole round
        latest, gained = scores[-count:].mean(), self._peak - self._first
        noise = 5 * scores.std() / math.sqrt(_LATEST_GAMES)  # wide, since a run looks many times
        if gained <= noise or self._peak - latest <= max(LOST_SHARE * gained, noise):
            return None
        return (
            f"the run is losing what it had learned: its last {count} games average "
            f"{latest:,.1f}, after a mean score of {self._peak:,.1f}. `evaluate --which best` "
            "plays its best checkpoint. Next time, lower --lr or raise --ent_coef."
        )

    def get_state(self) -> State:
        return {
            "given": list(self._given),
            "last_exploring": self._last_exploring,
            "scores": [self._first, self._peak, self._games],
        }

    def set_state(self, state: State) -> None:
        self._given, self._last_exploring = list(state["given"]), state["last_exploring"]
        # A checkpoint of version 0.1 has none.
        self._first, self._peak, self._games = state.get("scores", (None, None, 0))


def _past_first_round(stats: RunStats) -> bool:
    """Until then only the short games have ended."""
    return stats.games >= 1.5 * stats.opening.at_once


def _gain_at_most(stats: RunStats, reference: Reference) -> float:
    """Over random play, giving the run two standard errors."""
    scores = [game.score for game in stats.recent]
    return stats.score + 2 * statistics.stdev(scores) / math.sqrt(len(scores)) - reference.random


def _slack(reference: Reference) -> float:
    """The published random scores come from a slightly different protocol."""
    return min(0.02 * (reference.human - reference.random), abs(reference.random) / 2)
