"""Finding the folders that hold logs."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from agent.analysis.readers.events import is_event_file
from agent.analysis.readers.metrics import ARCHIVE
from agent.errors import BadInput
from agent.storage.directory import CONFIG
from agent.storage.logs import EVALUATIONS, MONITOR, PROGRESS

OUR_EVENTS = "tb"  # the folder in one of our runs that is for TensorBoard
_OF_EVALUATION = ("eval", "evaluation")


def find_logs(path: Path, warn: Callable[[str], None]) -> dict[Path, list[str]]:
    """Each folder of logs in or below `path`, with the names of its monitor files."""
    if os.path.isfile(path):
        return {path.parent: [] if _is_other_log(path.name) else [path.name]}
    return dict(_walk(path, warn)) if os.path.isdir(path) else {}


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
        if is_ours(Path(directory)):
            folders[:] = [f for f in folders if f != OUR_EVENTS]
            monitors = [MONITOR] if MONITOR in files else monitors  # any other is somebody's copy
        if monitors and Path(directory) != path and Path(directory).name in _OF_EVALUATION:
            warn(f"left out, since they are not of training: the monitor files in {directory}.")
            monitors = []
        if len({re.sub(r"[\d.]", "", name.lower()) for name in monitors}) > 1:
            raise BadInput(
                f"{directory} has monitor files of different kinds, perhaps of training and of "
                f"evaluation ({', '.join(sorted(monitors)[:4])}): name the files to read."
            )
        if monitors or any(map(_is_other_log, files)):
            yield Path(directory), monitors
