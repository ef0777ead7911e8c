"""A run's CSV files and TensorBoard events: appended to, and rolled back on resume."""

import csv
import json
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent.interfaces import FinishedEpisode, State
from agent.storage.log_file import NUMBER, Heading, LogFile, Mark, read_events, table_reader, verify

PROGRESS, MONITOR, EVENTS = "progress.csv", "0.monitor.csv", "tb/events.out.tfevents.0.atari-agent"
EVALUATIONS = "evaluations.csv"
NAMES = (PROGRESS, MONITOR, EVALUATIONS, "tb")
_MONITOR_HEADER = "r,l,t,total_timesteps,capped"
_EVALUATION_COLUMNS = ("total_timesteps", "time_elapsed", "eval_mean", "eval_std", "eval_capped")
_KINDS = {
    "progress": (PROGRESS, table_reader(Heading(b"total_timesteps", rb"(?:,[\w./\x80-\xff]+)*"))),
    "monitor": (
        MONITOR,
        table_reader(
            Heading(b'# {"t_start": ', rb"[ -~]*"),
            Heading(_MONITOR_HEADER.encode(), rb"(?:,game)?"),
            cells=rb"%s(?:\.0)?,\d+,\d+\.\d{3},\d+,[01](?:,\d+)?" % NUMBER,
        ),
    ),
    "evaluations": (EVALUATIONS, table_reader(Heading(",".join(_EVALUATION_COLUMNS).encode()))),
    "events": (EVENTS, read_events),
}

Marks = Mapping[str, Mark]


def marks_as_state(marks: Marks) -> State:
    """The entries of a checkpoint's training state that say how far the logs had come."""
    return {
        "logs": {kind: mark.records for kind, mark in marks.items()},
        "log_checksums": {kind: [mark.size, mark.crc32] for kind, mark in marks.items()},
    }


def saved_marks(training: State) -> Marks:
    checksums = training.get("log_checksums", {})
    return {
        kind: Mark(int(count), *map(int, checksums[kind])) if checksums else Mark(int(count), None)
        for kind, count in training["logs"].items()
    }


def verify_logs(directory: Path, marks: Marks) -> Marks:
    """Refuses a log that someone else has changed. Returns where each goes on."""
    return {
        kind: verify(directory / name, read, marks.get(kind, Mark()))
        for kind, (name, read) in _KINDS.items()
    }


class RunLogs:
    def __init__(
        self,
        directory: Path,
        env_id: str,
        settings: Mapping[str, Any],
        marks: Marks,
        warn: Callable[[str], None],
    ) -> None:
        """`marks` is what `mark` returned at the checkpoint that the run goes on from."""
        found, self._warn = verify_logs(directory, marks), warn
        self._logs = {kind: LogFile(directory / _KINDS[kind][0], found[kind]) for kind in _KINDS}
        self.restarted = [k for k in _KINDS if found[k].records < marks.get(k, Mark()).records]
        for kind in self.restarted:
            warn(f"{self._logs[kind].path} is missing or empty, so it starts again from here.")
        self._several = len(str(settings.get("env")).split("+")) > 1
        self._columns: list[str] = []
        self._late_columns: set[str] = set()
        if found["progress"].records:  # an older release may have begun it, so its columns rule
            with self._logs["progress"].path.open("rb") as file:
                self._columns = file.readline().decode().strip().split(",")
        if not found["monitor"].records:
            heading = {"t_start": time.time(), "env_id": env_id, "l_unit": "agent_steps"}
            self._logs["monitor"].write_row(f"# {json.dumps(heading)}")
            self._logs["monitor"].write_row(_MONITOR_HEADER + ",game" * self._several)
        if not found["evaluations"].records:
            self._logs["evaluations"].write_row(*_EVALUATION_COLUMNS)
        if not found["events"].records:
            from tensorboard.plugins.hparams.summary_v2 import hparams_pb

            self._write_event(file_version="brain.Event:2")
            self._write_event(summary=hparams_pb(dict(settings)))

    def write_episodes(
        self, games: Sequence[FinishedEpisode], agent_steps: int, seconds: float
    ) -> None:
        for game in games:
            row = round(game.score, 6), game.length, f"{seconds:.3f}", agent_steps, int(game.capped)
            self._logs["monitor"].write_row(*row, *[game.game_id] * self._several)

    def write_progress(self, row: Mapping[str, float]) -> None:
        """The first row fixes the columns. A later name goes to TensorBoard alone."""
        log = self._logs["progress"]
        row = {re.sub(r"[^\w./]", "_", name): value for name, value in row.items()}
        if not self._columns:
            self._columns = list(row)
            log.write_row(*row)
        if late := row.keys() - {*self._columns, *self._late_columns}:
            self._late_columns |= late
            self._warn(
                f"{PROGRESS} has its columns from its first row, "
                f"so only TensorBoard gets {', '.join(sorted(late))}."
            )
        log.write_row(*(_cell(row.get(column)) for column in self._columns))
        self._write_scalars(int(row["total_timesteps"]), row)

    def write_evaluation(self, row: Mapping[str, float]) -> None:
        self._logs["evaluations"].write_row(*(_cell(row[name]) for name in _EVALUATION_COLUMNS))
        self._write_scalars(int(row["total_timesteps"]), {"eval_mean": row["eval_mean"]})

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


class Reading(NamedTuple):
    steps: int
    seconds: float
    score: float


def read_progress(directory: Path, tail_bytes: int = 8192) -> list[Reading]:
    """The last whole rows of progress.csv, which may be growing or not there yet."""
    try:
        with (directory / PROGRESS).open("rb") as file:
            heading = file.readline(tail_bytes)
            start = file.seek(max(len(heading), file.seek(0, os.SEEK_END) - tail_bytes))
            lines = file.read().split(b"\n")[start > len(heading) : -1]
        return [
            Reading(
                int(row["total_timesteps"]), float(row["time_elapsed"]), float(row["eprewmean"])
            )
            for row in csv.DictReader(line.decode("utf-8-sig") for line in [heading, *lines])
        ]
    except (OSError, ValueError, KeyError, TypeError, csv.Error):
        return []


def steps_logged(directory: Path) -> int:
    return max((row.steps for row in read_progress(directory)), default=0)
