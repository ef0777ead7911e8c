"""What a run logs against its steps, in CSV files, in evaluations.npz or for TensorBoard."""

import contextlib
import functools
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agent.analysis.readers.events import Events, is_event_file, read_events
from agent.analysis.readers.tables import NoHeader, Table, column_name, read_table
from agent.analysis.readers.text import MAX_LOG_BYTES, open_binary
from agent.errors import BadInput
from agent.storage.logs import EVALUATIONS, PROGRESS

ARCHIVE = "evaluations.npz"  # of Stable-Baselines3's EvalCallback
EVENTS = "TensorBoard events"
# As we, Stable-Baselines3, and Tianshou from and before 1.0 name them.
EVALUATION_MEANS = ("eval_mean", "eval/mean_reward", "test/returns_stat/mean", "test/reward")
# As we, later baselines, Stable-Baselines3 and RLlib name them.
_STEP_COLUMNS = (
    "total_timesteps",
    "misc/total_timesteps",
    "time/total_timesteps",
    "steps",
    "timesteps_total",
)
_TIME_COLUMNS = ("time_elapsed", "misc/time_elapsed", "time/time_elapsed")
_ARCHIVE_ERRORS = (
    *(ValueError, KeyError, TypeError, AttributeError, MemoryError),  # from its arrays
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),  # from its packing
)


class Series(NamedTuple):
    steps: np.ndarray
    seconds: np.ndarray | None
    values: np.ndarray
    source: str  # the file's name, or EVENTS


class Metrics:
    """The logs in one run's folders. Each is read when it is first asked for."""

    def __init__(self, folders: Sequence[Path], game_count: int = 1) -> None:
        """If an agent played several games, the steps are those of each."""
        self.folders, self._game_count = folders, game_count

    def series(self, *names: str) -> Series | None:
        """The finite values, in the order of their steps, of the first name that has any."""
        for found in self._candidates([column_name(name) for name in names]):
            if series := _tidy(found):
                return series._replace(steps=series.steps / self._game_count)
        return None

    def last_step(self) -> int | None:
        """The highest step count in progress.csv."""
        found = map(_tidy, self._from_table(PROGRESS, _STEP_COLUMNS))
        return next((int(series.steps[-1]) // self._game_count for series in found if series), None)

    @functools.cached_property
    def events(self) -> Events:
        """A tag's values are those of the first folder that has it."""
        merged = Events({}, {})
        for folder in reversed(self.folders):
            events = read_events(
                [path for path in folder.glob("*") if is_event_file(path.name) and path.is_file()]
            )
            merged.scalars.update(events.scalars)
            merged.texts.update(events.texts)
        return merged

    def _find(self, name: str) -> Path | None:
        return next((folder / name for folder in self.folders if (folder / name).exists()), None)

    def _candidates(self, names: Sequence[str]) -> Iterator[Series]:
        if set(names) & set(EVALUATION_MEANS) and (archive := self._find(ARCHIVE)):
            yield _read_archive(archive)
        yield from self._from_table(PROGRESS, names)
        yield from self._from_table(EVALUATIONS, names)
        for name in names:
            if (rows := self.events.scalars.get(name)) is not None:
                yield Series(rows[:, 0], rows[:, 1], rows[:, 2], EVENTS)

    def _from_table(self, file: str, names: Sequence[str]) -> Iterator[Series]:
        path, wanted = self._find(file), (*_STEP_COLUMNS, *_TIME_COLUMNS, *names)
        table: Table | None = None
        with contextlib.suppress(NoHeader):  # any program may write a progress.csv
            if path:
                table = read_table(path, _STEP_COLUMNS, wanted, _STEP_COLUMNS)
        if table is None:
            return
        columns = table.columns
        steps = next(columns[name] for name in _STEP_COLUMNS if name in columns)
        if table.open_ended and len(steps) > 1 and steps[-1] < steps[-2]:
            steps[-1] = np.nan  # the row was cut inside this number
        seconds = next((columns[name] for name in _TIME_COLUMNS if name in columns), None)
        yield from (Series(steps, seconds, columns[n], file) for n in names if n in columns)


def _tidy(series: Series) -> Series | None:
    steps, seconds, values, source = series
    known = np.flatnonzero(np.isfinite(steps) & np.isfinite(values))
    order = known[np.argsort(steps[known], kind="stable")]
    timed = seconds[order] if seconds is not None and np.isfinite(seconds[order]).all() else None
    return Series(steps[order], timed, values[order], source) if len(order) else None


def _read_archive(path: Path) -> Series:
    """`results` has a row of scores for each of `timesteps`."""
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
