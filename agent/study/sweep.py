"""Training a list of jobs to their end, while showing how each stands."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Sequence

from agent.display.terminal import say
from agent.messages import warn
from agent.signals import StopSignals
from agent.study.display import LiveLines, running_table, totals
from agent.study.folder import record_failure, trim_checkpoints
from agent.study.jobs import Job, Outcome, Runner
from agent.study.saved import read_saved
from agent.study.status import RunStatus, run_status, seconds_left


def is_done(job: Job) -> bool:
    """Whether it has come as far as this sweep takes it."""
    saved = read_saved(job.directory)
    return saved is not None and saved.has_reached(job.config.last_step, job.config.stop_score)


def pauses(job: Job) -> bool:
    return job.config.last_step < job.config.num_timesteps


def run_sweep(jobs: Sequence[Job], runner: Runner, signals: StopSignals) -> list[Job]:
    """Returns those that failed. On a stop signal the running ones save, and no more start."""
    progress, failed = _Progress(jobs, runner), []
    for job in progress.unfinished:
        runner.submit(job)
    with signals.deferred(), contextlib.closing(LiveLines()) as display:
        while runner.busy:
            if signals.received:
                runner.stop()
            for job, outcome in runner.poll():
                if not outcome.status or (signals.received and is_done(job)):
                    _conclude(job)
                elif not signals.received:
                    failed.append(job)
                    report_failure(job, outcome)
                progress.note_end(job, outcome)
            progress.note_starts()
            display.update(progress.lines)
    return failed


def report_failure(job: Job, outcome: Outcome) -> str:
    reason = outcome.error or f"it was stopped by signal {outcome.status % 128}."
    record_failure(job.directory, reason)
    warn(f"{job.name} failed: {reason}")
    return reason


def job_status(job: Job, running: bool) -> RunStatus:
    """Counted towards the step at which this invocation stops."""
    status = run_status(job.directory, running=running)
    return dataclasses.replace(status, total_steps=job.config.last_step)


def _conclude(job: Job) -> None:
    saved, ending = read_saved(job.directory), "done"
    if saved and saved.finished:
        trim_checkpoints(job.directory, job.config.allow_unlocked)
    else:
        ending = "paused" if is_done(job) else "stopped by a callback"
    score = f", score {saved.score:,.1f}" if saved and saved.score is not None else ""
    say(f"{job.name}: {ending}{score}")


class _Progress:
    """Only the running jobs' files are read again, so a long sweep costs no more to show."""

    def __init__(self, jobs: Sequence[Job], runner: Runner) -> None:
        self._runner = runner
        self.unfinished = [job for job in jobs if not is_done(job)]
        self._statuses = {job: _in_state(job, "done") for job in jobs}
        for job in self.unfinished:
            self._statuses[job] = dataclasses.replace(self._statuses[job], state="waiting")
        self._started: dict[Job, float] = {}
        self._start_ups: list[float] = []  # the seconds of each job that were not its steps'

    def note_starts(self) -> None:
        for job in self._runner.running:
            self._started.setdefault(job, time.monotonic())

    def note_end(self, job: Job, outcome: Outcome) -> None:
        before = self._statuses[job]
        after = self._statuses[job] = _in_state(job, "failed" if outcome.status else "done")
        if job in self._started and after.rate and not outcome.status:
            training = (after.steps - before.steps) / after.rate
            self._start_ups.append(max(time.monotonic() - self._started[job] - training, 0.0))

    def lines(self) -> list[str]:
        running = {job: job_status(job, running=True) for job in self._runner.running}
        statuses = self._statuses | running
        start_up = statistics.median(self._start_ups or [0.0])
        labelled = [(status, job.label) for job, status in statuses.items()]
        left = seconds_left(labelled, self._runner.capacity, start_up)
        rows = running_table((job.name, status) for job, status in running.items())
        return [*rows, totals(list(statuses.values()), left)]


def _in_state(job: Job, state: str) -> RunStatus:
    return dataclasses.replace(job_status(job, running=False), state=state)
