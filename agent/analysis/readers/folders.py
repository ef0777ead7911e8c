"""Finds the folders that hold runs, and chooses the log that gives each run's scores."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agent.analysis.readers import scores
from agent.analysis.readers.metrics import ARCHIVE, Metrics, is_event_file
from agent.analysis.readers.scores import ScoreLog
from agent.errors import BadInput
from agent.storage.directory import CONFIG
from agent.storage.logs import EVALUATIONS, MONITOR, PROGRESS

Warn = Callable[[str], None]
_OUR_EVENTS = "tb"  # the subfolder in which our runs keep their TensorBoard events


@dataclass
class LogFolder:
    path: Path
    metrics: Metrics
    ours: bool
    standalone: bool  # true for our runs and for files given by path: never merged with subfolders
    label: str | None = None  # from LABEL=DIR
    monitors: set[str] = field(default_factory=set)  # its logs of episodes, like 0.monitor.csv
    logs: list[ScoreLog] = field(default_factory=list)  # filled by `read_scores`
    headings_above: Sequence[str] = ()  # JSON headings of a parent's monitor files, naming the game

    def read_scores(self, tag: str | None) -> None:
        if self.monitors:
            self.logs.append(scores.read_monitors(self.path, sorted(self.monitors)))
        if not (self.monitors and self.standalone):
            # If the monitor files are readable, a damaged file beside them does no harm.
            with contextlib.suppress(BadInput) if self.monitors else contextlib.nullcontext():
                self.logs += filter(None, [scores.scores_in_metrics(self.metrics, tag)])

    @property
    def has_training_scores(self) -> bool:
        return any(log.kind != scores.EVALUATIONS and log.extent for log in self.logs)

    def best_log(self, warn: Warn) -> ScoreLog:
        """The most detailed log (see KINDS) among those at least half as long as the longest."""
        half, place = max((log.extent for log in self.logs), default=0) / 2, scores.KINDS.index
        ranked = sorted(
            self.logs, key=lambda log: (log.extent < half, place(log.kind), -log.extent)
        )
        best, *others = ranked or [ScoreLog(self.path)]
        for other in others:
            if other.extent and place(other.kind) <= place(best.kind):
                warn(
                    f"left out: {other.source} in {other.folder}. That run is read from "
                    f"{best.source} in {best.folder}; name a file to read it instead."
                )
        return best


def find_folders(arguments: Sequence[str], warn: Warn) -> list[LogFolder]:
    """Each folder of logs in or below each DIR or LABEL=DIR, once, however many paths reach it."""
    by_real_path: dict[Path, LogFolder] = {}
    for label, path in map(_split_label, arguments):
        if is_file := os.path.isfile(path):
            found = {path.parent: [] if _is_metrics_file(path.name) else [path.name]}
        elif not os.path.isdir(path) or not (found := dict(_walk(path, warn))):
            raise BadInput(
                f"there is no run in or below {path}: no *monitor.csv, progress.csv, "
                "evaluations.npz or TensorBoard events."
            )
        for directory, monitors in found.items():
            ours = _is_ours(directory)
            metrics = Metrics([directory, directory / _OUR_EVENTS] if ours else [directory])
            new = LogFolder(directory, metrics, ours, standalone=ours)
            folder = by_real_path.setdefault(directory.resolve(), new)
            if label and folder.label not in (None, label):
                raise BadInput(f"{directory} is labelled both {folder.label} and {label}.")
            folder.label = label or folder.label
            folder.monitors.update(monitors)
            folder.standalone |= is_file
    return list(by_real_path.values())


def join_nested(found: Sequence[LogFolder], warn: Warn) -> list[LogFolder]:
    """Merge a folder's logs with the one run below it; if several runs are below, drop its logs."""
    runs = {folder.path.absolute(): folder for folder in found}
    for path in sorted(runs.keys() & {parent for p in runs for parent in p.parents}, reverse=True):
        top, below = runs[path], [runs[other] for other in runs if path in other.parents]
        if top.standalone:
            continue
        # A run may have subfolders that hold only its losses or evaluations. Those are not runs.
        runs_below = sum(each.has_training_scores or not top.has_training_scores for each in below)
        if runs_below > 1 or any(each.standalone for each in below):
            warn(f"left out, since it has runs below it: the logs in {top.path} itself.")
            headings = [heading for log in top.logs for heading in log.headings]
            for each in below:  # the parent's monitor files can still tell us the game
                each.headings_above = each.headings_above or headings
            del runs[path]
        else:
            for each in below:
                top.metrics = Metrics([*top.metrics.folders, *each.metrics.folders])
                top.logs += runs.pop(each.path.absolute()).logs
    return list(runs.values())


def _split_label(argument: str) -> tuple[str, Path]:
    """Split LABEL=DIR. Either may contain "=", so split where the rest is an existing path."""
    splits = [("", argument)]
    splits += [(argument[: m.start()], argument[m.end() :]) for m in re.finditer("=", argument)]
    options = [(label, Path(os.path.expanduser(path))) for label, path in splits]
    return next((each for each in options if os.path.exists(each[1])), options[:2][-1])


def _is_ours(folder: Path) -> bool:
    return (folder / CONFIG).exists() and (folder / EVALUATIONS).exists()


def _is_metrics_file(name: str) -> bool:
    return name in (PROGRESS, ARCHIVE) or is_event_file(name)


def _walk(top: Path, warn: Warn) -> Iterator[tuple[Path, list[str]]]:
    """Yields each folder that has logs, with the names of its monitor files."""
    visited = set()  # symbolic links are followed, and may form a loop
    walk = os.walk(top, onerror=lambda error: warn(f"left out: {error}"), followlinks=True)
    for name, subfolders, files in walk:
        folder = Path(name)
        visited.add(os.path.realpath(folder))
        subfolders[:] = sorted(f for f in subfolders if os.path.realpath(folder / f) not in visited)
        # Names that begin with a dot belong to editors' lock files and macOS's metadata.
        monitors = [f for f in files if f.lower().endswith("monitor.csv") and f[0] != "."]
        if _is_ours(folder):
            subfolders[:] = [f for f in subfolders if f != _OUR_EVENTS]
            monitors = [MONITOR] if MONITOR in files else monitors  # skip copies of monitor.csv
        if monitors and folder != top and folder.name in ("eval", "evaluation"):
            warn(f"left out, since they are not of training: the monitor files in {folder}.")
            monitors = []
        if len({re.sub(r"[\d.]", "", file.lower()) for file in monitors}) > 1:
            raise BadInput(
                f"{folder} has monitor files of different kinds, perhaps of training and of "
                f"evaluation ({', '.join(sorted(monitors)[:4])}): name the files to read."
            )
        if monitors or any(map(_is_metrics_file, files)):
            yield folder, monitors
