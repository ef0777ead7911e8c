"""How far runs have come, read from their files alone so that any process can ask."""

import contextlib
import heapq
import itertools
import json
import math
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from agent.display.summaries import count
from agent.display.terminal import table
from agent.errors import BadInput
from agent.storage.atomic import write_atomically
from agent.storage.locks import is_claimed
from agent.storage.logs import read_progress
from agent.study.jobs import Job
from agent.study.saved import output_path, read_saved, run_directories

STATES = ("running", "failed", "stopped", "waiting", "done")
PLAN = "sweep.json"
_FAILED = "The run failed: "


class RunStatus(NamedTuple):
    directory: Path
    state: str
    steps: int
    total_steps: int
    label: str = ""  # the name of the run's method, such as "acktr lr=0.1"
    score: float | None = None  # the mean of the last 100 episodes
    rate: float | None = None  # recent steps per second
    error: str | None = None

    @property
    def steps_left(self) -> int:
        return 0 if self.state == "done" else max(self.total_steps - self.steps, 0)

    @property
    def seconds_left(self) -> float | None:
        if not self.steps_left:
            return 0.0
        return self.steps_left / self.rate if self.rate else None


def run_status(
    directory: Path, planned_steps: int = 0, label: str = "", running: bool | None = None
) -> RunStatus:
    """Read a run's progress. Unless `running` is given, a locked directory means it is running."""
    saved, rows = read_saved(directory), read_progress(directory)
    steps, score = (saved.steps, saved.score) if saved else (0, None)
    total, error = max(planned_steps, saved.budget if saved else 0), None
    if is_claimed(directory) if running is None else running:
        state = "running"
        if rows and rows[-1].steps > steps:  # a live run's log is ahead of its last checkpoint
            steps, score = rows[-1].steps, None if math.isnan(rows[-1].score) else rows[-1].score
    elif saved and saved.has_reached(total, saved.settings.get("stop_score")):
        state = "done"
    elif error := _recorded_failure(directory):
        state = "failed"
    else:
        state = "stopped" if saved else "waiting"
    # The median ignores the slow update after each start, which includes compiling.
    gaps = ((b.steps - a.steps, b.seconds - a.seconds) for a, b in itertools.pairwise(rows))
    rates = [gained / seconds for gained, seconds in gaps if gained > 0 and seconds > 0]
    rate = statistics.median(rates) if rates else None
    return RunStatus(directory, state, steps, total, label, score, rate, error)


def folder_status(folder: Path) -> list[RunStatus]:
    """Each run under `folder`, and each run that a sweep has planned there."""
    if not folder.is_dir():
        raise BadInput(f"there is no folder {folder}.")
    runs = dict.fromkeys(run_directories(folder), (0, ""))
    for place in {folder, *(run.parent for run in runs if run != folder)}:
        runs |= read_plan(place)
    if not runs:
        raise BadInput(f"there are no runs in {folder}: give a run directory or a folder of them.")
    return [run_status(run, *runs[run]) for run in sorted(runs)]


def write_plan(folder: Path, jobs: Sequence[Job]) -> None:
    """List a sweep's runs, so that `status` knows of those that have not begun."""
    runs = (
        json.dumps({"name": job.name, "method": job.label, "steps": job.config.num_timesteps})
        for job in jobs
    )
    write_atomically(folder / PLAN, ('{"runs": [\n' + ",\n".join(runs) + "\n]}\n").encode())


def read_plan(folder: Path) -> dict[Path, tuple[int, str]]:
    """The step budget and the method's name of each run that `write_plan` listed in `folder`."""
    try:
        runs = json.loads((folder / PLAN).read_bytes())["runs"]
        return {folder / run["name"]: (int(run["steps"]), str(run["method"])) for run in runs}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def record_failure(directory: Path, reason: str) -> None:
    """Append `reason` to the run's .log file: in full, then as one line for `status` to read."""
    text = f"error: {reason}\n\n{_FAILED}{' '.join(reason.split())[:500]}\n"
    with contextlib.suppress(OSError), output_path(directory).open("ab") as output:
        output.write(text.encode(errors="backslashreplace"))


def _recorded_failure(directory: Path) -> str | None:
    try:
        with output_path(directory).open("rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - 4096))
            last = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    except (OSError, ValueError):
        return None
    return last.removeprefix(_FAILED) if last.startswith(_FAILED) else None


def seconds_left(runs: Sequence[RunStatus], at_once: int) -> float | None:
    """The time until all runs end. An unknown speed is taken from runs with the same label."""
    rates = defaultdict(list)
    for run in runs:
        if run.rate:
            rates[run.label].append(run.rate)
    if not rates:
        return None
    typical = {label: statistics.median(values) for label, values in rates.items()}
    fallback = statistics.median(typical.values())
    durations = [
        run.steps_left / (run.rate or typical.get(run.label, fallback))
        for run in sorted(runs, key=lambda run: run.state != "running")
        if run.state != "failed"
    ]
    return finishing_time(durations, at_once)


def finishing_time(durations: Sequence[float], at_once: int) -> float:
    """The total time for jobs of these `durations`, run in order and `at_once` at a time."""
    places = [0.0] * at_once
    for seconds in durations:
        heapq.heapreplace(places, places[0] + seconds)
    return max(places)


def status_table(runs: Mapping[str, RunStatus]) -> list[str]:
    rows = [
        (
            printable(name),
            run.state,
            f"{min(run.steps, run.total_steps):,}/{run.total_steps:,}",
            "-" if run.score is None else f"{run.score:z,.1f}",
            f"{run.rate:,.0f}" if run.rate else "-",
            duration(run.seconds_left) if run.seconds_left else "-",
        )
        for name, run in runs.items()
    ]
    return table([("run", "state", "steps", "score", "steps/s", "time left"), *rows], left=2)


def totals(runs: Sequence[RunStatus], at_once: int) -> str:
    """One line with the number of runs in each state and, if `at_once` > 0, the time left."""
    states = Counter(run.state for run in runs)
    parts = ", ".join(f"{states[state]:,} {state}" for state in STATES if states[state])
    seconds = at_once and seconds_left(runs, at_once)
    left = f"; about {duration(seconds)} left" if seconds else ""
    return f"{count(len(runs), 'run')}: {parts}{left}"


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e13))))


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
