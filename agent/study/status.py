"""How far runs have come, from their files alone, so that any process can tell."""

import heapq
import itertools
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.errors import BadInput
from agent.storage.locks import is_claimed
from agent.storage.logs import Reading, read_progress
from agent.study.folder import PLAN, failure_of
from agent.study.saved import read_saved, run_directories

STATES = ("running", "failed", "stopped", "waiting", "done")


@dataclass(frozen=True)
class RunStatus:
    directory: Path
    state: str
    steps: int
    total_steps: int
    score: float | None = None  # the mean of the last 100 games
    rate: float | None = None  # steps a second, of late
    error: str | None = None

    @property
    def steps_left(self) -> int:
        return 0 if self.state == "done" else max(self.total_steps - self.steps, 0)

    @property
    def seconds_left(self) -> float | None:
        if not self.steps_left:
            return 0.0
        return self.steps_left / self.rate if self.rate else None


def run_status(directory: Path, planned_steps: int = 0, running: bool | None = None) -> RunStatus:
    """Unless it is given, `running` is whether a process holds the directory's lock."""
    saved, rows = read_saved(directory), read_progress(directory)
    running = is_claimed(directory) if running is None else running
    steps, score = (saved.steps, saved.score) if saved else (0, None)
    if running and rows and rows[-1].steps > steps:  # after a crash, such rows are done again
        steps, score = rows[-1].steps, None if math.isnan(rows[-1].score) else rows[-1].score
    total, error = max(planned_steps, saved.budget if saved else 0), None
    if running:
        state = "running"
    elif saved and saved.has_reached(total, saved.settings.get("stop_score")):
        state = "done"
    elif error := failure_of(directory):
        state = "failed"
    else:
        state = "stopped" if saved else "waiting"
    return RunStatus(directory, state, steps, total, score, _rate(rows), error)


def folder_status(folder: Path) -> list[tuple[RunStatus, str]]:
    """Each run under `folder`, or planned there by a sweep, with the label of its method."""
    if not folder.is_dir():
        raise BadInput(f"there is no folder {folder}.")
    planned = dict.fromkeys(run_directories(folder), (0, ""))
    for place in {folder, *(run.parent for run in planned if run != folder)}:
        planned |= read_plan(place)
    if not planned:
        raise BadInput(f"there are no runs in {folder}: give a run directory or a folder of them.")
    return [(run_status(run, steps), label) for run, (steps, label) in sorted(planned.items())]


def seconds_left(
    runs: Sequence[tuple[RunStatus, str]], at_once: int, start_up: float = 0.0
) -> float | None:
    """For all of them. One that has no rate yet takes that of its method, or of the others."""
    rates = defaultdict(list)
    for run, label in runs:
        if run.rate:
            rates[label].append(run.rate)
    typical = {label: statistics.median(values) for label, values in rates.items()}
    unfinished = [(run, label) for run, label in runs if run.steps_left and run.state != "failed"]
    if unfinished and not typical:
        return None
    fallback = statistics.median(typical.values()) if typical else 0.0
    unfinished.sort(key=lambda each: each[0].state != "running")
    durations = (
        run.steps_left / (run.rate or typical.get(label, fallback))
        + start_up * (run.state != "running")
        for run, label in unfinished
    )
    return finishing_time(list(durations), at_once)


def finishing_time(durations: Sequence[float], at_once: int) -> float:
    """When the last job ends, if each starts as soon as one of `at_once` places is free."""
    places = [0.0] * max(at_once, 1)
    for seconds in durations:
        heapq.heapreplace(places, places[0] + seconds)
    return max(places)


def _rate(rows: Sequence[Reading]) -> float | None:
    """From differences, since the first update of every start includes compiling."""
    gaps = ((b.steps - a.steps, b.seconds - a.seconds) for a, b in itertools.pairwise(rows))
    rates = [steps / seconds for steps, seconds in gaps if steps > 0 and seconds > 0]
    return statistics.median(rates) if rates else None


def read_plan(folder: Path) -> dict[Path, tuple[int, str]]:
    try:
        runs = json.loads((folder / PLAN).read_bytes())["runs"]
        return {folder / run["name"]: (int(run["steps"]), str(run["method"])) for run in runs}
    except (OSError, ValueError, LookupError, TypeError):
        return {}
