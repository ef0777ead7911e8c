"""What the uploader needs of a tracker: a module NAME_run with `prepare` and `TrackedRun`."""

import enum
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from agent.storage.atomic import write_atomically

FOLDER = "tracking"
PROJECT = "atari-agent"
# Each series of rows has a step of its own name, by which a tracker tells how much of it it has.
PROGRESS_STEP, EVALUATION_STEP, VIDEO_STEP = "total_timesteps", "eval_timesteps", "video_timesteps"

Row = dict[str, float]


class Ending(enum.StrEnum):
    FINISHED = enum.auto()
    STOPPED = enum.auto()  # to be resumed
    FAILED = enum.auto()


class Subject(NamedTuple):
    """Which run goes to which tracker."""

    tracker: str
    directory: str
    settings: dict[str, Any]

    @property
    def name(self) -> str:
        return Path(self.directory).name

    def file(self, suffix: str) -> Path:
        return Path(self.directory, FOLDER, self.tracker + suffix)

    def lasting_id(self) -> str:
        """Written down before the tracker hears of it, so that no crash can make a second run.

        A copy of a run gets its own for as long as the original is there.
        """
        path = self.file(".id")
        owner = path.with_name(f".{self.tracker}.owner")  # hidden, so Ray's copies leave it out
        original = Path(os.fsdecode(owner.read_bytes())) if owner.exists() else path
        if not path.exists() or (original.exists() and not original.samefile(path)):
            self.file(".json").unlink(missing_ok=True)
            write_atomically(path, uuid.uuid4().hex.encode())
        write_atomically(owner, os.fsencode(path))
        return path.read_text().strip()


class Tracker(Protocol):
    """Making one opens the tracked run, or creates it, and gives it the settings."""

    def last_step(self, series: str) -> float:
        """Of the rows that it had when it was opened; -1 for none."""

    def log_rows(self, series: str, rows: Sequence[Row]) -> None: ...

    def log_video(self, step: int, path: Path) -> None: ...

    def finish(self, ending: Ending) -> None: ...
