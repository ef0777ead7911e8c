"""Copying a run directory to another machine, in an order that keeps the copy resumable."""

import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from agent.storage.atomic import write_atomically
from agent.storage.finding import FOLDER, checkpoint_name, list_checkpoints

_BATCH_BYTES = 64 << 20


class Change(NamedTuple):
    name: str  # relative to the run directory
    data: bytes | None  # None if the file is gone
    offset: int = 0  # where in the file `data` begins


class _Sent(NamedTuple):
    stamp: tuple[int, int]  # the file's size and modification time
    size: int
    checksum: int


class Mirror:
    """Reads a run directory for `apply_changes` to copy. It sends only what has changed."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._sent: dict[str, _Sent] = {}
        self._round: Iterator[Change] = iter(())
        self.caught_up = True  # whether `next_batch` has reached the end of the directory's changes

    def next_batch(self) -> list[Change]:
        if self.caught_up:
            self._round = self._changes()
        batch, size, self.caught_up = [], 0, False
        for change in self._round:
            batch.append(change)
            if (size := size + len(change.data or b"")) >= _BATCH_BYTES:
                return batch
        self.caught_up = True
        return batch

    def assume_copied(self) -> None:
        for _ in self._changes():
            pass

    def _changes(self) -> Iterator[Change]:
        """Yield logs and replay data, then the checkpoints that need them, then deletions."""
        # Listing the checkpoints first ensures that every file that they need is in `others`.
        checkpoints = list_checkpoints(self._directory / FOLDER)[::-1]
        if not checkpoints:
            return  # `train` would refuse a directory with logs but no checkpoint
        others = [
            path
            for path in sorted(self._directory.rglob("[!.]*"))
            if path.is_file() and not path.match(f"{FOLDER}/step-*")
        ]
        # The checkpoint of step 0 needs no other file, so it can go first.
        first = [path for path in checkpoints if path.name == checkpoint_name(0)]
        paths = {str(p.relative_to(self._directory)): p for p in first + others + checkpoints}
        complete = True
        for name, path in paths.items():
            try:
                yield from self._change(name, path)
            except FileNotFoundError:  # the run just deleted this file; the next pass catches up
                complete = False
        for name in sorted(self._sent.keys() - paths.keys(), reverse=True) if complete else ():
            del self._sent[name]
            yield Change(name, None)

    def _change(self, name: str, path: Path) -> Iterator[Change]:
        status, sent = path.stat(), self._sent.get(name)
        stamp = (status.st_size, status.st_mtime_ns)
        if sent and sent.stamp == stamp:
            return
        data = path.read_bytes()
        grown = sent and zlib.crc32(data[: sent.size]) == sent.checksum
        offset = sent.size if sent and grown else 0
        self._sent[name] = _Sent(stamp, len(data), zlib.crc32(data))
        yield Change(name, data[offset:], offset)


def apply_changes(directory: Path, changes: Iterable[Change]) -> None:
    for name, data, offset in changes:
        path = directory / name
        if data is None:
            path.unlink(missing_ok=True)
        elif offset:
            with path.open("r+b") as file:
                file.seek(offset)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
