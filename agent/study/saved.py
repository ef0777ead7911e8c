"""Finding the runs in a folder, and reading how far each has come without loading its weights."""

import os
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.errors import BadInput
from agent.scores.stats import STOP_SCORE_EPISODES
from agent.storage.checkpoint import read_header
from agent.storage.finding import FOLDER, list_checkpoints
from envs.names import title_of
from envs.protocol import Spaces

_OF_IDENTITY = ("given", "identity")


@dataclass(frozen=True, eq=False)
class SavedRun:
    checkpoint: Path
    settings: dict[str, Any]
    spaces: Spaces
    steps: int
    budget: int
    last_step: int  # `budget`, or just below it under --protocol atari100k, which forbids overshoot
    scores: list[float]  # of the last 100 episodes
    # Early in a run only the short episodes have ended. This mean score corrects for that bias.
    opening_score: float | None
    evaluated_steps: int
    training: dict[str, Any]  # the settings that the user gave, and the run's `Identity`

    @property
    def directory(self) -> Path:
        return self.checkpoint.parent.parent

    @property
    def game(self) -> str:
        return title_of(str(self.settings.get("env")))

    @property
    def score(self) -> float | None:
        if self.opening_score is not None:
            return self.opening_score
        return statistics.fmean(self.scores) if self.scores else None

    def has_reached(self, steps: int, stop_score: float | None) -> bool:
        """Whether `train` would have nothing to do, if told to stop at `steps` or `stop_score`."""
        interval = self.settings.get("eval_interval")
        if interval and self.steps // interval > self.evaluated_steps // interval:
            return False  # a signal interrupted an evaluation, which is still due
        steps = self.last_step if steps == self.budget else steps
        last = self.scores[-STOP_SCORE_EPISODES:]
        if stop_score is not None and len(last) == STOP_SCORE_EPISODES:
            return self.steps >= steps or statistics.fmean(last) >= stop_score
        return self.steps >= steps

    @property
    def finished(self) -> bool:
        return self.has_reached(self.budget, self.settings.get("stop_score"))


def read_saved(directory: Path) -> SavedRun | None:
    """Read the header of the newest checkpoint that has a readable one. No checksum is verified."""
    for path in list_checkpoints(directory / FOLDER):
        try:
            values = read_header(path)
            stats, spaces = values["training"]["tally"], values["spaces"]
            return SavedRun(
                path,
                values["config"],
                Spaces.from_saved(spaces),
                int(values["agent_steps"]),
                int(values["config"]["num_timesteps"]),
                int(values["training"]["last_step"]),
                [float(episode[0]) for episode in stats["recent"]],
                stats["opening"]["score"],
                int(stats["evaluated_steps"]),
                {key: value for key, value in values["training"].items() if key in _OF_IDENTITY},
            )
        except (BadInput, LookupError, TypeError, ValueError):
            continue
    return None


def run_directories(folder: Path) -> Iterator[Path]:
    """`folder` itself if it is a run directory, or else all those below it, sorted by name."""
    for place, children, _ in os.walk(folder):
        children.sort()
        if FOLDER in children and list_checkpoints(Path(place, FOLDER)):
            children.clear()
            yield Path(place)


def output_path(directory: Path) -> Path:
    """The file, next to the run directory, that holds what a study's run printed."""
    return directory.with_name(f"{directory.name}.log")
