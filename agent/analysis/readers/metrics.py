"""Reads the values that a run logs against its steps: CSV columns, TensorBoard tags and .npz."""

import array
import contextlib
import functools
import struct
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agent.analysis.readers.tables import NoHeader, column_name, read_table
from agent.analysis.readers.text import MAX_LOG_BYTES, open_binary
from agent.errors import BadInput
from agent.storage.logs import EVALUATIONS, PROGRESS

ARCHIVE = "evaluations.npz"  # written by Stable-Baselines3's EvalCallback
EVENTS = "TensorBoard events"
# The names under which we, Stable-Baselines3, and new and old Tianshou log an evaluation's mean.
EVALUATION_MEANS = ("eval_mean", "eval/mean_reward", "test/returns_stat/mean", "test/reward")
_PREFIXES = ("", "misc/", "time/")  # column prefixes: ours, baselines', Stable-Baselines3's
_STEP_COLUMNS = (*(f"{prefix}total_timesteps" for prefix in _PREFIXES), "steps", "timesteps_total")
_TIME_COLUMNS = tuple(f"{prefix}time_elapsed" for prefix in _PREFIXES)
_ARCHIVE_ERRORS = (
    *(ValueError, KeyError, TypeError, AttributeError, MemoryError),  # from bad arrays
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),  # from a bad zip file
)


class Series(NamedTuple):
    steps: np.ndarray
    seconds: np.ndarray | None
    values: np.ndarray
    source: str  # the name of the file that was read, or "TensorBoard events"


class Events(NamedTuple):
    scalars: dict[str, Series]  # by tag
    texts: dict[str, str]


class Metrics:
    """The logs in one run's folders. A file is read only when something in it is asked for."""

    def __init__(self, folders: Sequence[Path], game_count: int = 1) -> None:
        """Steps are divided by `game_count`, to give one game's share of a run on several games."""
        self.folders, self._game_count = folders, game_count

    def series(self, *names: str) -> Series | None:
        """The finite values, sorted by step, of the first of `names` that has any, or else None."""
        for steps, seconds, values, source in self._candidates(list(map(column_name, names))):
            finite = np.flatnonzero(np.isfinite(steps) & np.isfinite(values))
            if len(rows := finite[np.argsort(steps[finite], kind="stable")]):
                timed = seconds is not None and np.isfinite(seconds := seconds[rows]).all()
                steps = steps[rows] / self._game_count
                return Series(steps, seconds if timed else None, values[rows], source)
        return None

    @functools.cached_property
    def last_step(self) -> int:
        """The highest step count in progress.csv, or 0 if there is none."""
        found = self._from_table(PROGRESS, _STEP_COLUMNS)
        highest = (steps[np.isfinite(steps)].max(initial=0) for steps, *_ in found)
        return int(next(highest, 0)) // self._game_count

    @functools.cached_property
    def events(self) -> Events:
        """All the TensorBoard data. If several folders log a tag, the first folder's is used."""
        merged = Events({}, {})
        for scalars, texts in map(_read_events, reversed(self.folders)):
            merged.scalars.update(scalars)
            merged.texts.update(texts)
        return merged

    def _find(self, name: str) -> Path | None:
        return next((folder / name for folder in self.folders if (folder / name).exists()), None)

    def _candidates(self, names: Sequence[str]) -> Iterator[Series]:
        if set(names) & set(EVALUATION_MEANS) and (archive := self._find(ARCHIVE)):
            yield _read_archive(archive)
        yield from self._from_table(PROGRESS, names)
        yield from self._from_table(EVALUATIONS, names)
        yield from (self.events.scalars[name] for name in names if name in self.events.scalars)

    def _from_table(self, file: str, names: Sequence[str]) -> list[Series]:
        path, wanted = self._find(file), (*_TIME_COLUMNS, *names)
        with contextlib.suppress(NoHeader):  # without a step column, it is not a training log
            if path and (table := read_table(path, _STEP_COLUMNS, wanted, _STEP_COLUMNS)):
                columns = table.columns
                steps = next(columns[name] for name in _STEP_COLUMNS if name in columns)
                seconds = next((columns[name] for name in _TIME_COLUMNS if name in columns), None)
                return [Series(steps, seconds, columns[n], file) for n in names if n in columns]
        return []


def _read_archive(path: Path) -> Series:
    """Each evaluation's mean from an evaluations.npz, whose `results` has a row per evaluation."""
    with open_binary(path) as file:
        try:
            if sum(each.file_size for each in zipfile.ZipFile(file).infolist()) > MAX_LOG_BYTES:
                raise ValueError("it unpacks to more than 1 GiB")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                steps, scores = (archive[name].astype(float) for name in ("timesteps", "results"))
            if steps.ndim != 1 or len(scores) != len(steps) or not scores.size:
                raise ValueError("results must have a row for each of timesteps")
        except _ARCHIVE_ERRORS as error:
            raise BadInput(f"{path} is not an archive of evaluations: {error}.") from None
    return Series(steps, None, scores.reshape(len(steps), -1).mean(axis=1), ARCHIVE)


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.startswith(".")


def _read_events(folder: Path) -> Events:
    """Read the TensorBoard files. Where a resumed run went back in steps, its newer values win."""
    points: dict[str, array.array[float]] = defaultdict(lambda: array.array("d"))
    events, start = Events({}, {}), None
    # The name of an event file holds its creation time, so sorting puts the oldest first.
    paths = sorted(path for path in folder.glob("*") if is_event_file(path.name) and path.is_file())
    for event in (event for path in paths for event in _records(path)):
        start = event.wall_time if start is None else start
        for value in event.summary.value:
            if (number := _scalar(value)) is not None:
                points[value.tag].extend((event.step, event.wall_time - start, number))
            elif value.tensor.string_val:
                events.texts[value.tag] = value.tensor.string_val[0].decode(errors="replace")
    for tag, flat in points.items():
        rows = np.frombuffer(flat).reshape(-1, 3)
        lowest_step_from_here_on = np.minimum.accumulate(rows[::-1, 0])[::-1]
        steps, seconds, values = rows[rows[:, 0] == lowest_step_from_here_on].T
        events.scalars[column_name(tag)] = Series(steps, seconds, values, EVENTS)
    return events


def _scalar(value: Any) -> float | None:
    """Decode a number: PyTorch writes a simple value or one float, TensorFlow 2 packed bytes."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    if tensor.tensor_shape.dim:
        return None
    if tensor.dtype == 1 and len(tensor.tensor_content) == 4:  # 1 stands for float32
        return float(struct.unpack("<f", tensor.tensor_content)[0])
    return next(iter(tensor.float_val or tensor.double_val), None)


def _records(path: Path) -> Iterator[Any]:
    """Yields each complete event in a file. TensorBoard's own loader would import TensorFlow.

    A record is a length, its checksum, the event, and the event's checksum.
    """
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

    checksum_of = functools.cache(masked_crc32c)  # it is slow, and the same lengths recur
    with open_binary(path) as file:
        bytes_left = path.stat().st_size
        while len(head := file.read(12)) == 12 and any(head):
            length, checksum = struct.unpack("<QI", head)
            try:
                if checksum != checksum_of(head[:8]):
                    raise DecodeError
                if (bytes_left := bytes_left - length - 16) < 0:
                    return  # the last record is still being written
                yield Event.FromString(file.read(length + 4)[:-4])
            except DecodeError:
                raise BadInput(f"{path} is damaged, or is not a TensorBoard event file.") from None
