"""Training a list of jobs to their end, while showing their progress."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from agent.display.terminal import say
from agent.errors import BadInput
from agent.messages import warn
from agent.signals import StopSignals
from agent.storage.directory import RunDirectory
from agent.storage.finding import FOLDER, list_checkpoints
from agent.study.jobs import Job, Runner
from agent.study.process import CommandResult
from agent.study.saved import read_saved
from agent.study.status import RunStatus, record_failure, run_status, status_table, totals

LABEL = "method.txt"
# Seconds between progress displays: on a terminal, and when the output goes to a file or pipe.
_TERMINAL_SECONDS, _PLAIN_SECONDS = 1.0, 10.0
_MOST_PLAIN_ROWS = 16


def run_sweep(jobs: Sequence[Job], runner: Runner, signals: StopSignals) -> list[Job]:
    """Train the jobs that are not done yet, and return those that failed."""
    statuses = {job: _status(job, "done" if job.is_done() else "waiting") for job in jobs}
    runner.waiting.extend(job for job in jobs if statuses[job].state == "waiting")

    def on_end(job: Job, result: CommandResult) -> None:
        if not result.status or (signals.received and job.is_done()):
            statuses[job] = _status(job, "done")
            _conclude(job)
        elif not signals.received:
            statuses[job] = _status(job, "failed")
            report_failure(job, result)

    def summary(running: dict[Job, RunStatus]) -> str:
        return totals(list((statuses | running).values()), runner.capacity)

    run_queue(runner, signals, on_end, summary)
    return [job for job in jobs if statuses[job].state == "failed"]


def run_queue(
    runner: Runner,
    signals: StopSignals,
    on_end: Callable[[Job, CommandResult], None],
    summary: Callable[[dict[Job, RunStatus]], str],
) -> None:
    """Poll `runner` until it has no jobs left, showing the running jobs and a `summary` line.

    `on_end` may queue more jobs. After a stop signal the running jobs save, and no more start.
    """
    on_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    live = Live(console=Console(file=sys.stdout), auto_refresh=False, transient=True)
    shown_at = time.monotonic()
    with signals.deferred(), live if on_terminal else contextlib.nullcontext():
        while runner.busy:
            if signals.received:
                runner.stop()
            for job, result in runner.poll():
                on_end(job, result)
            if time.monotonic() - shown_at < (_TERMINAL_SECONDS if on_terminal else _PLAIN_SECONDS):
                continue
            running = {job: _status(job, "running") for job in runner.running}
            rows = max(shutil.get_terminal_size().lines - 4, 1) if on_terminal else _MOST_PLAIN_ROWS
            lines = status_table({job.name: running[job] for job in list(running)[:rows]})
            text = "\n".join([*lines, summary(running)])
            if on_terminal:
                live.update(Text(text), refresh=True)
            else:
                print(text, flush=True)
            shown_at = time.monotonic()


def _status(job: Job, state: str) -> RunStatus:
    """The job's status, with --stop_after as its total steps if that is below `num_timesteps`."""
    status = run_status(job.directory, label=job.label, running=state == "running")
    return status._replace(state=state, total_steps=job.config.last_step)


def report_failure(job: Job, result: CommandResult) -> str:
    reason = result.error or f"it was stopped by signal {result.status % 128}."
    record_failure(job.directory, reason)
    warn(f"{job.name} failed: {reason}")
    return reason


def _conclude(job: Job) -> None:
    saved, ending = read_saved(job.directory), "done"
    if saved and saved.finished:
        trim_checkpoints(job.directory, job.config.allow_unlocked)
    else:
        ending = "paused" if job.is_done() else "stopped by a callback"
    score = f", score {saved.score:,.1f}" if saved and saved.score is not None else ""
    say(f"{job.name}: {ending}{score}")


def write_labels(labels: Mapping[Path, str]) -> None:
    """Write each run's method.txt, which holds the label that `plot` and `report` show for it."""
    for directory, label in labels.items():
        path, content = directory / LABEL, f"{label}\n".encode()
        if not path.is_file() or path.read_bytes() != content:
            directory.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def trim_checkpoints(directory: Path, allow_unlocked: bool = False) -> None:
    """Keep only the last checkpoint, from which the run can be extended, and the best agent."""
    folder = directory / FOLDER
    if len(list_checkpoints(folder)) < 2:
        return
    run = RunDirectory(directory, warn, allow_unlocked)
    with contextlib.closing(run), contextlib.suppress(BadInput):
        last = run.open()  # takes the lock, and verifies the checkpoint that is to stay
        if last and last.path == list_checkpoints(folder)[0]:
            run.set_best_aside(last)
            run.prune(keep=1)
