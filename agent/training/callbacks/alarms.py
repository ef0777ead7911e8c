"""Warnings that a run is not learning (docs/not_learning.md). Each is given once in a run."""

import math

import numpy as np

from agent.config.settings import Config
from agent.interfaces import State
from agent.messages import warn
from agent.playing.evaluation import reference_for
from agent.scores.stats import RunStats
from agent.scores.yardstick import expected_score
from agent.training.callbacks import Callback
from agent.training.run import Run

_COLLAPSED_ENTROPY = 0.01  # as a share of the uniform policy's entropy
_COLLAPSED_STEPS = 10_000
_LONG_RUN_STEPS = 1_000_000
_FIRST_COMPARISON_STEP = 35_000  # before this, the curves of --preset best have too few points
_FEW_EPISODES, _LATEST_EPISODES = 10, 20
_ADVICE = "See docs/not_learning.md."


class Alarms(Callback):
    def __init__(self, config: Config, num_actions: int) -> None:
        self._config, self._spec = config, config.game_spec()
        self._reference = reference_for(self._spec)
        self._entropy_floor = _COLLAPSED_ENTROPY * math.log(num_actions)
        self._given: list[str] = []
        self._last_exploring = 0  # the last step at which the entropy was above the floor
        self._first: float | None = None  # the mean score of the first episodes
        self._peak: float | None = None  # the highest mean score so far
        self._episodes = 0  # how many episodes had ended at the previous check

    def on_update(self, run: Run) -> None:
        for message in self.check(run.stats):
            warn(message)

    def check(self, stats: RunStats) -> list[str]:
        """The warnings that are due now, and have not been given before."""
        found = {"entropy": self._collapsed_entropy(stats)}
        if stats.games != self._episodes:
            self._episodes = stats.games
            found["cap"] = self._frame_cap(stats)
            # Short episodes end first and bias the mean, so wait until enough episodes have ended.
            if stats.games >= max(_FEW_EPISODES, 1.5 * stats.envs_at_once):
                scores = np.array([episode.score for episode in stats.recent])
                found["lost"] = self._lost_ground(stats, scores)
                found |= self._low_score(stats, scores[-stats.current_episodes :])
        due = {name: text for name, text in found.items() if text and name not in self._given}
        self._given += due
        return list(due.values())

    def _collapsed_entropy(self, stats: RunStats) -> str | None:
        if stats.metrics.get("policy_entropy", math.inf) >= self._entropy_floor:
            self._last_exploring = stats.steps
        if stats.steps - self._last_exploring < _COLLAPSED_STEPS:
            return None
        return (
            f"the policy's entropy has collapsed since step {self._last_exploring:,}: it no longer "
            "explores. If the score is poor, lower --lr or raise --ent_coef."
        )

    def _frame_cap(self, stats: RunStats) -> str | None:
        capped = sum(episode.capped for episode in list(stats.recent)[-_FEW_EPISODES:])
        # Outside Atari, lasting until the time limit is often the aim.
        if not self._config.atari or capped < _FEW_EPISODES / 2:
            return None
        cap = f"the frame cap of {self._config.max_frames:,}"
        return (
            f"{capped} recent episodes ran into {'a time limit' if self._config.wrapper else cap}. "
            "The agent may be idling or stuck in a loop: look with --view."
        )

    def _low_score(self, stats: RunStats, scores: np.ndarray) -> dict[str, str]:
        """Compares the score with random play, and with --preset best at the same step."""
        if not (reference := self._reference):
            return {}
        found, budget, score = {}, self._config.num_timesteps, stats.current_score
        # The gain over random play, plus two standard errors so that bad luck gives no warning.
        gain = score - reference.random + 2 * scores.std(ddof=1) / math.sqrt(len(scores))
        # Count a gain below `margin` as none, since the published random score had other rules.
        margin = min(0.02 * (reference.human - reference.random), abs(reference.random) / 2)
        if budget >= _LONG_RUN_STEPS and stats.steps >= budget / 3 and gain <= margin:
            found["random"] = (
                f"a third of the run has passed and the score, {score:.1f}, is still the "
                f"random policy's ({reference.random:g}). {_ADVICE}"
            )
        expected = expected_score(self._spec, stats.steps)
        if expected is None or stats.steps < _FIRST_COMPARISON_STEP:
            return found
        if max(gain, margin) < (expected - reference.random) / 4:
            found["behind"] = (
                f"at step {stats.steps:,} the score is {score:,.1f}, far behind the "
                f"{expected:,.1f} of --preset best. {_ADVICE}"
            )
        return found

    def _lost_ground(self, stats: RunStats, scores: np.ndarray) -> str | None:
        if len(scores) < _LATEST_EPISODES:
            return None
        if self._first is None or self._peak is None:
            self._first = self._peak = stats.score
        self._peak = max(self._peak, stats.score)
        latest = scores[-max(_LATEST_EPISODES, stats.envs_at_once) :]
        gained, lost = self._peak - self._first, self._peak - latest.mean()
        # Five standard errors, because a run makes this comparison thousands of times.
        noise = 5 * scores.std() / math.sqrt(_LATEST_EPISODES)
        if gained <= noise or lost <= max(gained / 3, noise):
            return None
        return (
            f"the run is losing what it had learned: its last {len(latest)} episodes average "
            f"{latest.mean():,.1f}, after a mean score of {self._peak:,.1f}. `evaluate --which "
            "best` plays its best agent. Next time, lower --lr or raise --ent_coef."
        )

    def get_state(self) -> State:
        scores = [self._first, self._peak, self._episodes]
        return {"given": [*self._given], "last_exploring": self._last_exploring, "scores": scores}

    def set_state(self, state: State) -> None:
        self._given, self._last_exploring = list(state["given"]), state["last_exploring"]
        self._first, self._peak, self._episodes = state["scores"]
