"""A training run as its callbacks and its caller see it."""

import enum
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, SupportsFloat

from agent.config.settings import Config
from agent.interfaces import Metrics
from agent.scores.stats import RunStats
from agent.storage.identity import Identity
from envs.protocol import Spaces


class StopReason(enum.Enum):
    FINISHED = enum.auto()  # the budget is spent
    SCORE_REACHED = enum.auto()
    PAUSED = enum.auto()  # by `stop_after`
    CALLBACK = enum.auto()
    SIGNALLED = enum.auto()


class Run:
    """A run's progress, as passed to callbacks. They can read it, and call `log` and `stop`."""

    def __init__(
        self, config: Config, spaces: Spaces, directory: Path, identity: Identity | None = None
    ) -> None:
        self.config, self.spaces, self.directory = config, spaces, directory
        self.identity = identity or Identity.of_new_run(config, spaces)
        self.given = config.given  # the names of the settings that the user chose
        self.stats = RunStats(config.num_env, config.games if spaces.own_actions else ())
        self.stop_reason: StopReason | None = None  # None while it trains, and if it fails
        self.trained = False  # whether this command trained; False if the run had already ended
        self.logged: Metrics = {}
        self.new_evaluation: dict[str, Any] | None = None  # a result that the loop has yet to log
        self.stop_requested = False

    @property
    def steps(self) -> int:
        """Agent steps so far, over all environments."""
        return self.stats.steps

    @property
    def updates(self) -> int:
        return self.stats.updates

    @property
    def games(self) -> int:
        """The number of finished episodes so far."""
        return self.stats.games

    @property
    def seconds(self) -> float:
        """The time spent training, without start-up, pauses or evaluations."""
        return self.stats.seconds

    @property
    def scores(self) -> tuple[float, ...]:
        """The last 100 episodes' raw scores, oldest first.

        In a multi-game run, each entry is instead `joint_score`: a mean over all the games.
        """
        return tuple(episode.score for episode in self.stats.recent)

    @property
    def mean_score(self) -> float:
        """The mean of `scores`; NaN before the first episode has ended."""
        return self.stats.mean_score

    @property
    def latest_score(self) -> float:
        """The mean of the last 20 of `scores`, which `stop_score` is compared with."""
        return self.stats.latest_score

    @property
    def metrics(self) -> Mapping[str, float]:
        """The latest update's losses and other figures, and the values passed to `log`."""
        return MappingProxyType(self.stats.metrics | self.logged)

    def log(self, **values: SupportsFloat) -> None:
        """Add columns to progress.csv and TensorBoard. A value holds until it is logged again.

        The first row fixes the file's columns: a name that comes later goes to TensorBoard alone.
        """
        if taken := values.keys() & {*self._counts(), *self.stats.metrics}:
            raise ValueError(f"{min(taken)} is one of the run's own columns: choose another name")
        self.logged |= {name: float(value) for name, value in values.items()}

    def stop(self) -> None:
        """Save and stop once this update has been recorded. The run can be resumed."""
        self.stop_requested = True

    def progress_row(self) -> Metrics:
        return self._counts() | dict(sorted((self.logged | self.stats.metrics).items()))

    def _counts(self) -> Metrics:
        stats = self.stats
        return {
            "total_timesteps": stats.steps,
            "frames": stats.steps * self.config.frames_per_step,
            "nupdates": stats.updates,
            "games_played": stats.games,
            "eprewmean": stats.mean_score,
            **{f"eprewmean/{game}": score for game, score in stats.mean_by_game.items()},
            "eplenmean": stats.mean_length,
            "fps": stats.steps / stats.seconds if stats.seconds else 0.0,
            "time_elapsed": stats.seconds,
        }

    @property
    def evaluation_due(self) -> bool:
        interval, stats = self.config.eval_interval, self.stats
        return interval > 0 and stats.steps // interval > stats.evaluated_steps // interval

    def reason_to_stop(self) -> StopReason | None:
        """Why the run should stop now, apart from signals. A due evaluation postpones the stop."""
        config = self.config
        if self.evaluation_due:
            return None
        if config.stop_score is not None and self.stats.reached(config.stop_score):
            return StopReason.SCORE_REACHED
        if self.steps >= config.budget_end:
            return StopReason.FINISHED
        if config.stop_after is not None and self.steps >= config.stop_after:
            return StopReason.PAUSED
        return StopReason.CALLBACK if self.stop_requested else None
