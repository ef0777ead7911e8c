"""A run's CSV files and TensorBoard events: writing them, rolling them back, and reading them."""

import contextlib
import csv
import functools
import io
import json
import os
import re
import shlex
import struct
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent.errors import BadInput
from agent.interfaces import FinishedEpisode, Metrics, State
from agent.storage.atomic import sync_directory

PROGRESS, MONITOR, EVENTS = "progress.csv", "0.monitor.csv", "tb/events.out.tfevents.0.atari-agent"
EVALUATIONS = "evaluations.csv"
NAMES = (PROGRESS, MONITOR, EVALUATIONS, "tb")
STEP = "total_timesteps"  # the first column of progress.csv and evaluations.csv
_MONITOR_HEADER = "r,l,t,total_timesteps,capped"
_EVALUATION_COLUMNS = (STEP, "time_elapsed", "eval_mean", "eval_std", "eval_capped")
_ROW_CHARACTERS = b"0123456789+-.e,infa\n"  # numbers, inf and nan, with commas between


class Mark(NamedTuple):
    """The length and checksum of a log at one moment. A checkpoint saves a mark for each log."""

    records: int = 0  # lines, or TensorBoard events
    size: int | None = 0  # in bytes; None in old checkpoints, which saved only `records`
    crc32: int = 0


Marks = Mapping[str, Mark]


def marks_as_state(marks: Marks) -> State:
    return {
        "logs": {kind: mark.records for kind, mark in marks.items()},
        "log_checksums": {kind: [mark.size, mark.crc32] for kind, mark in marks.items()},
    }


def saved_marks(training: State) -> Marks:
    checksums = training["log_checksums"]
    return {kind: Mark(count, *checksums[kind]) for kind, count in training["logs"].items()}


def _lines_after(data: bytes, mark: Mark, headings: Sequence[str]) -> list[bytes]:
    """The complete lines after `mark`. Raises `ValueError` for a line that no run would write."""
    lines = io.BytesIO(data.rstrip(b"\0")).readlines()  # a power loss can leave zeros at the end
    for index, line in enumerate(lines[mark.records :], mark.records):
        if index < len(headings):
            start = headings[index].encode()
            valid = start.startswith(line[: len(start)]) and b"\r" not in line
        else:
            valid = _is_row(line, header=lines[len(headings) - 1])
        if not valid:
            raise ValueError(f"line {index + 1:,} is not as a run writes it")
    return [line for line in lines[mark.records :] if line.endswith(b"\n")]


def _is_row(line: bytes, header: bytes) -> bool:
    """Whether the line has a number for each column, or is a row that a crash cut short."""
    if line.strip(_ROW_CHARACTERS) or b" " in header:
        return False
    first, *others = line.rstrip(b"\n").split(b",")
    try:
        numbers = [float(first), *(float(cell or "nan") for cell in others)]
    except ValueError:
        numbers = []
    return len(numbers) == len(header.strip(b",\n").split(b",")) or not line.endswith(b"\n")


def _events_after(data: bytes, mark: Mark) -> list[bytes]:
    """The TensorBoard events after `mark`. Each is: length (8 bytes), CRC (4), data, CRC (4)."""
    from tensorboard.summary.writer.record_writer import masked_crc32c

    events, file = [], io.BytesIO(data[mark.size :])
    while len(head := file.read(12)) == 12 and any(head):
        length, checksum = struct.unpack("<QI", head)
        if checksum != masked_crc32c(head[:8]) or length >= 1 << 32:
            raise ValueError("it holds more than TensorBoard's events")
        if len(body := file.read(length + 4)) == length + 4:
            events.append(head + body)
    return events


# By each log's key in a checkpoint: its file, and the function that splits it into records.
_LOGS: dict[str, tuple[str, Callable[[bytes, Mark], list[bytes]]]] = {
    "progress": (PROGRESS, functools.partial(_lines_after, headings=[STEP])),
    "monitor": (MONITOR, functools.partial(_lines_after, headings=["# {", _MONITOR_HEADER])),
    "evaluations": (EVALUATIONS, functools.partial(_lines_after, headings=[STEP])),
    "events": (EVENTS, _events_after),
}


def verify_logs(directory: Path, marks: Marks) -> Marks:
    """Refuse a log that someone has edited. Returns the position from which each log continues."""
    return {
        kind: _verify(directory / name, records_after, marks.get(kind, Mark()))
        for kind, (name, records_after) in _LOGS.items()
    }


def _verify(path: Path, records_after: Callable[[bytes, Mark], list[bytes]], mark: Mark) -> Mark:
    try:
        if not path.exists() or not (data := path.read_bytes()):
            return Mark()
        if mark.size is None:
            records = records_after(data, Mark())[: mark.records]
            if len(records) < mark.records:
                raise ValueError("it is shorter than at the checkpoint")
            kept = b"".join(records)
            return Mark(mark.records, len(kept), zlib.crc32(kept))
        if len(data) < mark.size:
            raise ValueError("it is shorter than at the checkpoint")
        if zlib.crc32(data[: mark.size]) != mark.crc32:
            raise ValueError("its checksum differs")
        # Resuming deletes the rows after `mark`, so raise an error if a user has written there.
        records_after(data, mark)
        return mark
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    except ValueError as reason:
        raise BadInput(
            f"{path} has been changed since the run wrote it ({reason}), so it is left alone.\n"
            "To resume, put the original back, or move the file away and the log starts again: "
            + shlex.join(["mv", str(path), f"{path}.changed"])
        ) from None


class _LogFile:
    """A file that is cut back to `mark` when it is opened, and then only appended to."""

    def __init__(self, path: Path, mark: Mark) -> None:
        path.parent.mkdir(exist_ok=True)
        self.path, self.mark, self.file = path, mark, path.open("ab")
        self.file.truncate(mark.size)
        sync_directory(path.parent)

    def write(self, record: bytes) -> None:
        try:
            self.file.write(record)
            self.file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        records, size, crc32 = self.mark
        self.mark = Mark(records + 1, (size or 0) + len(record), zlib.crc32(record, crc32))

    def write_row(self, *cells: object) -> None:
        self.write(",".join(map(str, cells)).encode() + b"\n")


class RunLogs:
    def __init__(
        self,
        directory: Path,
        env_id: str,
        settings: Mapping[str, Any],
        marks: Marks,
        warn: Callable[[str], None],
    ) -> None:
        """Open the logs, cut back to the checkpoint's `marks`. For a new run, `marks` is empty."""
        found, self._warn = verify_logs(directory, marks), warn
        self._logs = {kind: _LogFile(directory / _LOGS[kind][0], found[kind]) for kind in _LOGS}
        self.restarted = [kind for kind in marks if found[kind].records < marks[kind].records]
        for kind in self.restarted:
            warn(f"{self._logs[kind].path} is missing or empty, so it starts again from here.")
        self._several_games = "+" in str(settings.get("env"))
        self._columns: list[str] = []
        self._late_columns: set[str] = set()
        if found["progress"].records:  # a resumed run keeps the columns that its file has
            with self._logs["progress"].path.open("rb") as file:
                self._columns = file.readline().decode().strip().split(",")
        if not found["monitor"].records:
            heading = {"t_start": time.time(), "env_id": env_id, "l_unit": "agent_steps"}
            self._logs["monitor"].write_row(f"# {json.dumps(heading)}")
            game_column = ["game"] if self._several_games else []
            self._logs["monitor"].write_row(_MONITOR_HEADER, *game_column)
        if not found["evaluations"].records:
            self._logs["evaluations"].write_row(*_EVALUATION_COLUMNS)
        if not found["events"].records:
            from tensorboard.plugins.hparams.summary_v2 import hparams_pb

            self._write_event(file_version="brain.Event:2")
            self._write_event(summary=hparams_pb(dict(settings)))

    def write_episodes(
        self, episodes: Sequence[FinishedEpisode], steps: int, seconds: float
    ) -> None:
        for episode in episodes:
            score, length, capped = round(episode.score, 6), episode.length, int(episode.capped)
            game = [episode.game_id] if self._several_games else []
            self._logs["monitor"].write_row(score, length, f"{seconds:.3f}", steps, capped, *game)

    def write_progress(self, row: Mapping[str, float]) -> None:
        """Append a row to progress.csv. A metric with no column there goes only to TensorBoard."""
        log = self._logs["progress"]
        row = {re.sub(r"[^\w./]", "_", name): value for name, value in row.items()}
        if not self._columns:
            self._columns = list(row)
            log.write_row(*row)
        if late := row.keys() - {*self._columns, *self._late_columns}:
            self._late_columns |= late
            self._warn(
                f"{PROGRESS} keeps the columns of its first row, "
                f"so only TensorBoard gets {', '.join(sorted(late))}."
            )
        log.write_row(*(_cell(row.get(column)) for column in self._columns))
        self._write_scalars(int(row[STEP]), row)

    def write_evaluation(self, row: Mapping[str, float]) -> None:
        self._logs["evaluations"].write_row(*(_cell(row[name]) for name in _EVALUATION_COLUMNS))
        self._write_scalars(int(row[STEP]), {"eval_mean": row["eval_mean"]})

    def _write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        values = [{"tag": name, "simple_value": value} for name, value in scalars.items()]
        self._write_event(step=step, summary={"value": values})

    def _write_event(self, **fields: object) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        event = Event(wall_time=time.time(), **fields)
        RecordWriter(self._logs["events"]).write(event.SerializeToString())

    def mark(self) -> Marks:
        return {kind: log.mark for kind, log in self._logs.items()}

    def sync(self) -> None:
        """Flush the logs to disk. Call this before a checkpoint, which records their lengths."""
        for log in self._logs.values():
            os.fsync(log.file.fileno())

    def close(self) -> None:
        for log in self._logs.values():
            with contextlib.suppress(OSError):  # a write that failed has been reported already
                log.file.close()


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, int) else f"{value:.8g}"


def read_rows(
    path: Path, *columns: str, tail_bytes: int | None = None, growing: bool = True
) -> list[Metrics]:
    """The rows of a run's progress.csv or evaluations.csv, with the given columns or else all.

    An empty cell is NaN. The list is empty if the file is missing or is not a table of numbers.
    `tail_bytes` reads only the end of the file. While the file is `growing`, a last line without
    a newline is still being written, and is left out.
    """
    try:
        with path.open("rb") as file:
            header = file.readline()
            if tail_bytes and (start := path.stat().st_size - tail_bytes) > len(header):
                file.seek(start)
                file.readline()  # the rest of the row that `start` falls in
            lines = (header + file.read()).decode("utf-8-sig").splitlines(keepends=True)
        rows = csv.DictReader(line for line in lines if line.endswith("\n") or not growing)
        return [{name: float(row[name] or "nan") for name in columns or row} for row in rows]
    except (OSError, ValueError, KeyError, TypeError, csv.Error):
        return []


def read_episodes(directory: Path) -> list[tuple[int, FinishedEpisode]]:
    """The episodes that `RunLogs` has written, each with the run's step count at its end."""
    rows = csv.reader((directory / MONITOR).read_text().splitlines()[2:])
    return [
        (int(steps), FinishedEpisode(float(score), int(length), capped == "1", *map(int, game)))
        for score, length, _, steps, capped, *game in rows
    ]


class Reading(NamedTuple):
    steps: int
    seconds: float
    score: float


def read_progress(directory: Path, tail_bytes: int = 8192) -> list[Reading]:
    """The step count, training time and mean score in the last rows of a run's progress.csv."""
    rows = read_rows(directory / PROGRESS, STEP, "time_elapsed", "eprewmean", tail_bytes=tail_bytes)
    return [
        Reading(int(row[STEP]), row["time_elapsed"], row["eprewmean"])
        for row in rows
        if row[STEP].is_integer()
    ]


def steps_logged(directory: Path) -> int:
    return max((row.steps for row in read_progress(directory)), default=0)
