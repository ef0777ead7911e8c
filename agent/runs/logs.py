"""A run's CSV files and TensorBoard events: appended to, and rolled back on resume."""

import contextlib
import json
import os
import re
import struct
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from agent.interfaces import FinishedGame
from agent.runs.atomic import sync_directory

PROGRESS, MONITOR, EVENTS = "progress.csv", "0.monitor.csv", "tb/events.out.tfevents.0.atari-agent"
EVALUATIONS = "evaluations.csv"
NAMES = (PROGRESS, MONITOR, EVALUATIONS, "tb")
_EVALUATION_COLUMNS = ("total_timesteps", "time_elapsed", "eval_mean", "eval_std", "eval_capped")

# Yields the offset after each whole record. Counting records, not bytes, means that a log which
# has been saved again with other line ends is still cut in the right place.
RecordEnds = Callable[[IO[bytes]], Iterator[int]]


def _line_ends(file: IO[bytes]) -> Iterator[int]:
    for line in iter(file.readline, b""):
        if line.endswith(b"\n") and line.strip(b" \t\r\n,;"):
            yield file.tell()


def _event_ends(file: IO[bytes]) -> Iterator[int]:
    size, end = os.fstat(file.fileno()).st_size, 0
    while len(length := file.read(8)) == 8:
        end += 16 + struct.unpack("<Q", length)[0]  # a length, the data, and a checksum of each
        if end > size:
            return
        yield file.seek(end)


class _Log:
    """An append-only file, cut back to its first `records` records when it is opened."""

    def __init__(self, path: Path, record_ends: RecordEnds, records: int) -> None:
        path.parent.mkdir(exist_ok=True)
        self.path, self.records, end = path, 0, 0
        self._file = path.open("a+b")
        self._file.seek(0)
        for number, offset in zip(range(records), record_ends(self._file), strict=False):
            self.records, end = number + 1, offset
        self._file.truncate(end)
        self._file.seek(end)
        sync_directory(path.parent)

    def write(self, record: bytes) -> None:
        try:
            self._file.write(record)
            self._file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        self.records += 1

    def write_row(self, *cells: object) -> None:
        self.write(",".join(map(str, cells)).encode() + b"\n")

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a write that failed has been reported already
            self._file.close()


class RunLogs:
    def __init__(
        self, directory: Path, env_id: str, marks: Mapping[str, int], warn: Callable[[str], None]
    ) -> None:
        """`marks` is what `mark` returned at the checkpoint that the run goes on from."""
        kinds = {
            "progress": (PROGRESS, _line_ends),
            "monitor": (MONITOR, _line_ends),
            "evaluations": (EVALUATIONS, _line_ends),
            "events": (EVENTS, _event_ends),
        }
        self._logs = {
            kind: _Log(directory / name, record_ends, marks.get(kind, 0))
            for kind, (name, record_ends) in kinds.items()
        }
        for kind, log in self._logs.items():
            if log.records < marks.get(kind, 0):
                warn(
                    f"{log.path} has lost rows since the checkpoint; the run goes on without them."
                )
        monitor = self._logs["monitor"]
        if monitor.records < 1:
            heading = {"t_start": time.time(), "env_id": env_id, "l_unit": "agent_steps"}
            monitor.write_row(f"# {json.dumps(heading)}")
        if monitor.records < 2:
            monitor.write_row("r", "l", "t", "total_timesteps", "capped")
        if self._logs["evaluations"].records < 1:
            self._logs["evaluations"].write_row(*_EVALUATION_COLUMNS)
        if self._logs["events"].records < 1:
            self._write_event(0, {})

    def write_games(self, games: Sequence[FinishedGame], agent_steps: int, seconds: float) -> None:
        for game in games:
            self._logs["monitor"].write_row(
                round(game.score, 6), game.length, f"{seconds:.3f}", agent_steps, int(game.capped)
            )

    def write_progress(self, row: Mapping[str, float]) -> None:
        log = self._logs["progress"]
        if log.records == 0:
            log.write_row(*row)
        with log.path.open(encoding="utf-8-sig", errors="replace") as file:
            columns = re.findall(r"\w+", next(line for line in file if line.strip(" \t\r\n,;")))
        # An older release may have begun the file, so its columns rule.
        log.write_row(*(_cell(row.get(column)) for column in columns))
        self._write_event(int(row["total_timesteps"]), row)

    def write_evaluation(self, row: Mapping[str, float]) -> None:
        self._logs["evaluations"].write_row(*(_cell(row[name]) for name in _EVALUATION_COLUMNS))
        self._write_event(int(row["total_timesteps"]), {"eval_mean": row["eval_mean"]})

    def _write_event(self, step: int, scalars: Mapping[str, float]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        event = Event(wall_time=time.time(), step=step)
        for name, value in scalars.items():
            event.summary.value.add(tag=name, simple_value=value)
        if not scalars:
            event.file_version = "brain.Event:2"
        RecordWriter(self._logs["events"]).write(event.SerializeToString())

    def mark(self) -> dict[str, int]:
        return {kind: log.records for kind, log in self._logs.items()}

    def sync(self) -> None:
        """Before a checkpoint: no checkpoint may outlast the rows that it counts."""
        for log in self._logs.values():
            log.sync()

    def close(self) -> None:
        for log in self._logs.values():
            log.close()


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, int) else f"{value:.8g}"


def steps_logged(directory: Path) -> int:
    """The step of the last whole row of progress.csv, which may be growing or not there yet."""
    try:
        with (directory / PROGRESS).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
            return int(file.read().split(b"\n")[-2].partition(b",")[0])
    except (OSError, IndexError, ValueError):
        return 0
