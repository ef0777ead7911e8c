"""Finding and reading runs: ours, baselines' and Stable-Baselines3's. All write monitor files."""

import os
import re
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
from agent.runs.logs import EVALUATIONS, PROGRESS
from envs import names
from envs.errors import BadInput

FINAL_GAMES = 100
# As we, later baselines and Stable-Baselines3 name them.
_STEP_COLUMNS = ("total_timesteps", "misc/total_timesteps", "time/total_timesteps", "steps")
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


def load_runs(arguments: Sequence[str], env: str | None, warn: Callable[[str], None]) -> list[Run]:
    """Every run in or below each DIR or LABEL=DIR. `env` is for logs that name no game."""
    runs: dict[Path, Run | None] = {}
    for argument in arguments:
        label, path = None, Path(os.path.expanduser(argument))
        if "=" in argument and not os.path.exists(path):
            label, _, rest = argument.partition("=")
            path = Path(os.path.expanduser(rest))
        found = list(_find_monitors(path))
        if not found:
            raise BadInput(f"there is no run, that is no *monitor.csv, in or below {path}.")
        for directory, files in found:
            if directory.resolve() not in runs:
                runs[directory.resolve()] = run = _read_run(directory, files, label, env)
                if run is None:
                    warn(f"{directory} is left out: no game has ended there yet.")
    if not any(runs.values()):
        raise BadInput("no game has ended in any of these runs yet.")
    return [run for run in runs.values() if run]


def _find_monitors(path: Path) -> Iterator[tuple[Path, list[Path]]]:
    if os.path.isfile(path):
        yield path.parent, [path]
    for directory, folders, files in os.walk(path):
        folders.sort()
        # Dot files are an editor's locks or macOS's shadows.
        if monitors := sorted(
            f for f in files if f.lower().endswith("monitor.csv") and f[0] != "."
        ):
            yield Path(directory), [Path(directory, name) for name in monitors]


def _read_run(directory: Path, files: list[Path], label: str | None, env: str | None) -> Run | None:
    read = [monitor for file in files if (monitor := _read_monitor(file))]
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
    games = Games(columns["r"], columns["l"], columns["t"], columns.get("total_timesteps"))
    return (table.preamble, games) if len(games.scores) else None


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
    return {"env": name.game, "sticky": name.sticky}


def read_metric(run: Run, column: str) -> tuple[np.ndarray, np.ndarray | None, np.ndarray] | None:
    """Steps, seconds (if logged) and values of a column of progress.csv or evaluations.csv."""
    column = column.lower()
    for path in (run.path / PROGRESS, run.path / EVALUATIONS):
        wanted = (*_STEP_COLUMNS, *_TIME_COLUMNS, column)
        table = read_table(path, _STEP_COLUMNS, wanted, _STEP_COLUMNS) if path.exists() else None
        if table is None or not (known := np.isfinite(table.columns.get(column, []))).any():
            continue
        found = {name: values[known] for name, values in table.columns.items()}
        steps = next(found[name] for name in _STEP_COLUMNS if name in found)
        return steps, next((found[n] for n in _TIME_COLUMNS if n in found), None), found[column]
    return None


def logged_steps(run: Run) -> float | None:
    """The highest step count in the run's progress.csv, if it has one."""
    metrics = (read_metric(run, column) for column in _STEP_COLUMNS)
    return next((float(metric[2].max()) for metric in metrics if metric), None)
