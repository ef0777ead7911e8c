"""Finding the folders that hold a run."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from agent.analysis.readers.events import is_event_file
from agent.analysis.readers.metrics import ARCHIVE
from agent.storage.directory import CONFIG
from agent.storage.logs import EVALUATIONS, MONITOR, PROGRESS
from envs.errors import BadInput


def find_runs(path: Path, warn: Callable[[str], None]) -> dict[Path, list[str]]:
    """Each run in or below `path`, with the names of its monitor files, if it has any.

    Other logs in a folder above or below monitor files, or below one of our runs, are taken to be
    of those same runs.
    """
    if os.path.isfile(path):
        return {path.parent: [] if _is_other_log(path.name) else [path.name]}
    found = dict(_walk(path, warn)) if os.path.isdir(path) else {}
    whole = {folder for folder, monitors in found.items() if monitors or is_ours(folder)}
    above = {parent for folder in whole for parent in folder.parents}
    siblings = Counter(folder.parent for folder in found)
    runs = {f for f in found if f in whole or (f not in above and whole.isdisjoint(f.parents))}
    # Stable-Baselines3 puts a run's events one folder below its other logs.
    runs -= {f for f in runs - whole if f.parent in runs and siblings[f.parent] == 1}
    return {folder: monitors for folder, monitors in found.items() if folder in runs}


def is_ours(folder: Path) -> bool:
    return (folder / CONFIG).exists() and (folder / EVALUATIONS).exists()


def _is_other_log(name: str) -> bool:
    return name in (PROGRESS, ARCHIVE) or is_event_file(name)


def _walk(path: Path, warn: Callable[[str], None]) -> Iterator[tuple[Path, list[str]]]:
    visited = set()
    walk = os.walk(path, onerror=lambda error: warn(f"left out: {error}"), followlinks=True)
    for directory, folders, files in walk:
        visited.add(os.path.realpath(directory))
        folders[:] = [
            f for f in sorted(folders) if os.path.realpath(Path(directory, f)) not in visited
        ]
        # Dot files are an editor's locks or macOS's shadows.
        monitors = [f for f in files if f.lower().endswith("monitor.csv") and f[0] != "."]
        if MONITOR in files and is_ours(Path(directory)):
            monitors = [MONITOR]  # any other is somebody's copy
        if len({re.sub(r"[\d.]", "", name.lower()) for name in monitors}) > 1:
            raise BadInput(
                f"{directory} has monitor files of different kinds, perhaps of training and of "
                f"evaluation ({', '.join(sorted(monitors)[:4])}): name the files to read."
            )
        if monitors or any(map(_is_other_log, files)):
            yield Path(directory), monitors
