"""A run directory: opening it for one process at a time, and deleting its old checkpoints."""

import contextlib
import dataclasses
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from agent.errors import BadInput, RunFailure
from agent.scores.best import BEST, Score
from agent.storage import logs
from agent.storage.atomic import PARTIAL_SUFFIX, check_writable, sync_directory
from agent.storage.checkpoint import Checkpoint
from agent.storage.config_file import CONFIG
from agent.storage.container import UnreadableCheckpoint
from agent.storage.finding import (
    FOLDER,
    KEPT,
    checkpoint_name,
    list_checkpoints,
    newest_checkpoint,
    saved_best,
)
from agent.storage.identity import IDENTITY
from agent.storage.locks import LOCK, claim, still_claims
from agent.storage.segments import stored_segments

KEPT_CHECKPOINTS = 3
_NAMED_GAMES = 5
OWN_NAMES = (CONFIG, IDENTITY, FOLDER, KEPT, LOCK, *logs.NAMES)


def safe_name(text: str) -> str:
    """Make `text` fit for a folder's name. A long list of games is cut short and gets a hash."""
    if len(games := text.split("+")) > _NAMED_GAMES + 1:
        text = "+".join([*games[:_NAMED_GAMES], f"{zlib.crc32(text.encode()):08x}"])
    return re.sub(r"[^\w.+-]|\+(?![A-Z])", "_", text)


class RunDirectory:
    def __init__(
        self, path: Path, warn: Callable[[str], None], allow_unlocked: bool = False
    ) -> None:
        self.path, self._warn, self._allow_unlocked = path, warn, allow_unlocked
        self._checkpoints = path / FOLDER
        self.best_path = self._checkpoints / BEST
        self._lock: IO[bytes] | None = None

    def open(self) -> Checkpoint | None:
        """Lock an existing run and return its newest checkpoint; None if there is no run yet."""
        check_writable(self.path)
        if (self.path / LOCK).exists() or list_checkpoints(self._checkpoints):
            self._claim()
        checkpoint = self.newest()
        if checkpoint is None:
            self._check_unused()
        elif checkpoint.training is None:
            raise BadInput(
                f"{checkpoint.path} holds an agent alone; start from it with --load_path."
            )
        return checkpoint

    def create(self) -> None:
        self._claim()
        self._checkpoints.mkdir(exist_ok=True)
        self._check_unused()  # another process may have used the directory since `open`
        sync_directory(self.path.parent)

    def _check_unused(self) -> None:
        files = [self.path / name for name in (CONFIG, IDENTITY, *logs.NAMES)]
        agents = [*list_checkpoints(self._checkpoints), *list_checkpoints(self.path / KEPT)]
        if found := next(filter(Path.exists, [*files, self.best_path, *agents]), None):
            raise BadInput(
                f"{self.path} already holds {found.relative_to(self.path)}, but no run that can be "
                "resumed. It will not be overwritten: choose another --log_path."
            )

    def _claim(self) -> None:
        self._lock = self._lock or claim(self.path, self._allow_unlocked)

    def check_claim(self) -> None:
        """Stop if the directory was moved or deleted, because another run may now have its path."""
        if self._lock and not still_claims(self._lock, self.path):
            raise RunFailure(
                f"{self.path} or its {LOCK} was moved or deleted while the run trained. "
                "To resume from the last checkpoint, give the place where it is now as --log_path."
            )

    def newest(self) -> Checkpoint | None:
        return newest_checkpoint(self._checkpoints, self._warn, to_resume=True)

    def checkpoint_path(self, agent_steps: int) -> Path:
        return self._checkpoints / checkpoint_name(agent_steps)

    def continue_from(self, checkpoint: Checkpoint) -> None:
        """Roll the directory back to `checkpoint`: remove half-written files and later saves."""
        for folder in (self.path, self._checkpoints, self.path / KEPT):
            for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
                partial.unlink()
        newest_first = list_checkpoints(self._checkpoints)
        for damaged in reversed(newest_first[: newest_first.index(checkpoint.path)]):
            damaged.replace(self._checkpoints / "last.damaged")
        for agent in list_checkpoints(self.path / KEPT):
            if agent.name > checkpoint.path.name:
                agent.unlink()
        for number, path in stored_segments(self._checkpoints).items():
            if number >= checkpoint.segments.stop:
                path.unlink()
        self.set_best_aside(checkpoint)

    def set_best_aside(self, latest: Checkpoint) -> None:
        """Copy the best checkpoint to `best_path`, which runs of release 0.3 or older lack."""
        with contextlib.suppress(UnreadableCheckpoint):
            if not self.best_path.exists() and (best := saved_best(latest)):
                dataclasses.replace(best, path=self.best_path, training=None).write()

    def best_score(self) -> Score | None:
        """The saved best agent's score. That agent can be newer than the resumed checkpoint."""
        try:
            return Checkpoint.read(self.best_path).score if self.best_path.exists() else None
        except UnreadableCheckpoint as error:
            self._warn(f"{error} The best agent from here on will replace it.")
            return None

    def prune(self, keep: int = KEPT_CHECKPOINTS) -> None:
        """Keep only the newest `keep` checkpoints, and the replay buffer files that they need."""
        for path in list_checkpoints(self._checkpoints)[keep:]:
            path.unlink(missing_ok=True)
        unneeded = stored_segments(self._checkpoints)
        for path in list_checkpoints(self._checkpoints) if unneeded else ():
            with contextlib.suppress(UnreadableCheckpoint):
                needed = Checkpoint.read(path).segments
                unneeded = {n: file for n, file in unneeded.items() if n not in needed}
        for path in unneeded.values():
            path.unlink(missing_ok=True)

    def close(self) -> None:
        if self._lock:
            self._lock.close()
