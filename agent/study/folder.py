"""What a sweep itself writes in its folder, and what it clears away."""

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from agent.errors import BadInput
from agent.messages import warn
from agent.storage.atomic import write_atomically
from agent.storage.checkpoint import FOLDER, list_checkpoints
from agent.storage.directory import RunDirectory
from agent.study.jobs import Job, output_path

PLAN, LABEL = "sweep.json", "method.txt"
_FAILED = "The run failed: "


def write_plan(folder: Path, jobs: Sequence[Job]) -> None:
    """So that `status` knows of the runs that have not begun."""
    runs = (
        json.dumps({"name": job.name, "method": job.label, "steps": job.config.num_timesteps})
        for job in jobs
    )
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / PLAN, ('{"runs": [\n' + ",\n".join(runs) + "\n]}\n").encode())


def write_labels(labels: Mapping[Path, str]) -> None:
    """`plot` and `report` name a run's method by this file."""
    for directory, label in labels.items():
        path, content = directory / LABEL, f"{label}\n".encode()
        if not path.is_file() or path.read_bytes() != content:
            directory.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def record_failure(directory: Path, reason: str) -> None:
    line = f"\n{_FAILED}{' '.join(reason.split())[:500]}\n"
    with contextlib.suppress(OSError), output_path(directory).open("ab") as output:
        output.write(line.encode(errors="backslashreplace"))


def failure_of(directory: Path) -> str | None:
    """Why the run failed, if that is the last that was heard of it."""
    try:
        with output_path(directory).open("rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - 4096))
            last = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    except (OSError, ValueError):
        return None
    return last.removeprefix(_FAILED) if last.startswith(_FAILED) else None


def trim_checkpoints(directory: Path, allow_unlocked: bool = False) -> None:
    """Keep a finished run's last checkpoint, by which it can be extended, and its best agent."""
    folder = directory / FOLDER
    if len(list_checkpoints(folder)) < 2:
        return
    run = RunDirectory(directory, warn, allow_unlocked)
    with contextlib.closing(run), contextlib.suppress(BadInput):
        last = run.open()  # takes the lock, and verifies the one that is to stay
        if last and last.path == list_checkpoints(folder)[0]:
            run.set_best_aside(last)
            run.prune(keep=1)
