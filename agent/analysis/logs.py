"""Finding and reading runs: ours, baselines' and Stable-Baselines3's. All write monitor files."""

import contextlib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from agent.analysis.tables import read_table
from agent.config.files import read_settings
from agent.config.resolve import saved_config
from agent.config.settings import Config
from agent.runs.directory import CONFIG
from agent.runs.logs import EVALUATIONS, MONITOR, PROGRESS
from envs import names
from envs.errors import BadInput

FINAL_GAMES = 100
# As we, later baselines and Stable-Baselines3 name them.
_STEP_COLUMNS = (
    "total_timesteps",
    "misc/total_timesteps",
    "time/total_timesteps",
    "time/total timesteps",
    "steps",
)
_TIME_COLUMNS = ("time_elapsed", "misc/time_elapsed", "time/time_elapsed")


@dataclass(frozen=True)
class Games:
    """Whole games, in the order in which they ended."""

    scores: np.ndarray
    lengths: np.ndarray  # in the log's own unit
    seconds: np.ndarray
    steps: np.ndarray | None  # the run's agent steps at each end, where the log says


@dataclass(frozen=True)
class Run:
    path: Path
    label: str | None  # the method's name, if the user gave one
    config: Config  # of a foreign run: the game, and the published protocol that its id implies
    ours: bool
    games: Games
    monitors: Sequence[Games] = field(repr=False)  # file by file
    heading: str  # of the first monitor file

    @property
    def final_score(self) -> float:
        return float(self.games.scores[-FINAL_GAMES:].mean())

    @functools.cached_property
    def logged_steps(self) -> int | None:
        """The highest step count in progress.csv, if there is one that can be read."""
        metrics = (read_metric(self, column) for column in _STEP_COLUMNS)
        with contextlib.suppress(BadInput):
            return next((int(metric[2].max()) for metric in metrics if metric), None)
        return None


def load_runs(arguments: Sequence[str], env: str | None, warn: Callable[[str], None]) -> list[Run]:
    """Every run in or below each DIR or LABEL=DIR. `env` is for logs that name no game."""
    folders: dict[Path, Path] = {}  # all three by real path
    files: dict[Path, set[str]] = defaultdict(set)
    labels: dict[Path, str] = {}
    for argument in arguments:
        label, path = "", Path(os.path.expanduser(argument))
        if "=" in argument and not os.path.exists(path):
            label, _, rest = argument.partition("=")
            path = Path(os.path.expanduser(rest))
        found = list(_find_monitors(path, warn))
        if not found:
            raise BadInput(f"there is no run, that is no *monitor.csv, in or below {path}.")
        for directory, filenames in found:
            real = directory.resolve()
            folders.setdefault(real, directory)
            files[real].update(filenames)
            if label and labels.setdefault(real, label) != label:
                raise BadInput(f"{directory} is labelled both {labels[real]} and {label}.")
    runs = []
    for real, directory in folders.items():
        if run := _read_run(directory, sorted(files[real]), labels.get(real), env):
            runs.append(run)
        else:
            warn(f"{directory} is left out: no game has ended there yet.")
    if not runs:
        raise BadInput("no game has ended in any of these runs yet.")
    return runs


def _find_monitors(path: Path, warn: Callable[[str], None]) -> Iterator[tuple[Path, list[str]]]:
    if not os.path.isdir(path):
        yield from [(path.parent, [path.name])] if os.path.isfile(path) else []
        return
    visited = set()
    walk = os.walk(path, onerror=lambda error: warn(f"left out: {error}"), followlinks=True)
    for directory, folders, files in walk:
        visited.add(os.path.realpath(directory))
        folders[:] = [
            f for f in sorted(folders) if os.path.realpath(Path(directory, f)) not in visited
        ]
        # Dot files are an editor's locks or macOS's shadows.
        monitors = [f for f in files if f.lower().endswith("monitor.csv") and f[0] != "."]
        if CONFIG in files and EVALUATIONS in files and MONITOR in files:
            monitors = [MONITOR]  # our run; any other is somebody's copy
        if len({re.sub(r"[\d.]", "", name.lower()) for name in monitors}) > 1:
            raise BadInput(
                f"{directory} has monitor files of different kinds, perhaps of training and of "
                f"evaluation ({', '.join(sorted(monitors)[:4])}): name the files to read."
            )
        if monitors:
            yield Path(directory), monitors


def _read_run(directory: Path, files: list[str], label: str | None, env: str | None) -> Run | None:
    read = [monitor for file in files if (monitor := _read_monitor(directory / file))]
    if not read:
        return None
    headings, monitors = zip(*read, strict=True)
    starts = np.array(
        [float(_heading_field(h, "t_start", r"\d+(?:\.\d+)?") or "nan") for h in headings]
    )
    offsets = np.nan_to_num(starts - np.fmin.reduce(starts))
    seconds = np.concatenate(
        [m.seconds + offset for m, offset in zip(monitors, offsets, strict=True)]
    )
    order = np.argsort(seconds, kind="stable")
    games = Games(
        np.concatenate([monitor.scores for monitor in monitors])[order],
        np.concatenate([monitor.lengths for monitor in monitors])[order],
        seconds[order],
        monitors[0].steps[order] if len(monitors) == 1 and monitors[0].steps is not None else None,
    )
    ours = games.steps is not None and (directory / CONFIG).exists()
    if ours:
        config = saved_config(read_settings(directory / CONFIG), str(directory / CONFIG))
    else:
        config = Config(**_foreign_game(directory, headings, env))
    return Run(directory, label, config, ours, games, monitors, headings[0])


def _read_monitor(path: Path) -> tuple[str, Games] | None:
    table = read_table(path, ("r",), ("r", "l", "t", "total_timesteps"), ("l", "total_timesteps"))
    if table is None:
        return None
    columns = table.columns
    if missing := {"l", "t"} - set(columns):
        raise BadInput(f"{path} has no column {min(missing)!r}: expected r, l and t.")
    if table.open_ended and len(columns["t"]) > 1 and columns["t"][-1] < columns["t"][-2]:
        columns = {name: column[:-1] for name, column in columns.items()}  # cut inside its time
    for name, column in columns.items():
        wrong = ~np.isfinite(column) | ((name == "l") & ((column < 0) | (column != column.round())))
        if wrong.any():
            game = wrong.argmax()
            raise BadInput(f"{path}: {name} of game {game + 1} is {column[game]:g}, or is blank.")
    scores, lengths, steps = columns["r"], columns["l"], columns.get("total_timesteps")
    if len(scores) == 0:
        return None
    return table.preamble, Games(scores, lengths, _one_clock(scores, lengths, columns["t"]), steps)


def _heading_field(heading: str, key: str, pattern: str) -> str | None:
    """The heading was JSON once, but a spreadsheet splits it and doubles its quotes."""
    match = re.search(rf'{key}["\u201d]*:\s*["\u201c]*({pattern})', heading, re.IGNORECASE)
    return match[1] if match else None


def _foreign_game(directory: Path, headings: Sequence[str], env: str | None) -> dict[str, Any]:
    ids = {_heading_field(h, "env_id", r'[^"\u201d}\n]+') for h in headings} - {"null", "None"}
    named = sorted(each for each in ids if each) or ([env] if env else [])
    if len(named) != 1:
        problem = f"mix the games {named}" if named else "do not name their game: give --env"
        raise BadInput(f"the monitor files in {directory} {problem}.")
    try:
        name = names.resolve(named[0])
    except BadInput:  # an environment that is not installed here can still be reported on
        return {"env": named[0]}
    return {"env": name.game, "sticky": name.sticky or 0.0}


def read_metric(run: Run, column: str) -> tuple[np.ndarray, np.ndarray | None, np.ndarray] | None:
    """Steps, seconds (if logged) and values of a column of progress.csv or evaluations.csv."""
    column = column.lower()
    for path in (run.path / PROGRESS, run.path / EVALUATIONS):
        wanted = (*_STEP_COLUMNS, *_TIME_COLUMNS, column)
        table = read_table(path, _STEP_COLUMNS, wanted, _STEP_COLUMNS) if path.exists() else None
        if table is None or column not in table.columns:
            continue
        known = np.isfinite(table.columns[column])
        if table.open_ended:  # any number may be the start of a longer one
            known[-1:] = False
        if not known.any():
            continue
        found = {name: values[known] for name, values in table.columns.items()}
        steps = next(found[name] for name in _STEP_COLUMNS if name in found)
        return steps, next((found[n] for n in _TIME_COLUMNS if n in found), None), found[column]
    return None


def _one_clock(scores: np.ndarray, lengths: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Time falls back where a resumed run appended to the file, or a spreadsheet sorted it."""
    falls = np.flatnonzero(np.diff(seconds) < 0) + 1
    steps = [np.diff(column) for column in (scores, lengths)]
    sorted_by_column = any((step > 0).any() != (step < 0).any() for step in steps)
    restarts = (seconds[falls] <= 2 * seconds[0]).all()
    if len(falls) > len(seconds) / 10 or (sorted_by_column and not restarts):
        return seconds
    carried = np.zeros_like(seconds)
    carried[falls] = seconds[falls - 1]
    return seconds + carried.cumsum()
