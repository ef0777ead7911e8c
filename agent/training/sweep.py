"""Many training runs, a few at a time, each in a process of its own."""

import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.display.terminal import ProgressBar, say, warn
from agent.runs.checkpoint import FOLDER, list_checkpoints
from agent.runs.logs import steps_logged
from agent.training.signals import StopSignals
from envs.processes import spawn

_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Job:
    directory: Path
    flags: Sequence[str]  # of `train`
    steps: int
    pauses: bool  # at those steps, rather than finishing

    @property
    def output(self) -> Path:
        return self.directory.with_name(f"{self.directory.name}.log")


def run_jobs(
    jobs: Sequence[Job], at_once: int, cores_each: int, entry_module: str, signals: StopSignals
) -> list[Job]:
    """Returns those that failed. On a stop signal the running ones save, and no more start."""
    waiting, failed, done = list(jobs), [], 0
    running: list[tuple[Job, subprocess.Popen[bytes]]] = []
    reached = {job.directory: min(steps_logged(job.directory), job.steps) for job in jobs}
    with ProgressBar(sum(reached.values()), sum(job.steps for job in jobs)) as bar:
        while running or (waiting and not signals.received):
            while waiting and len(running) < at_once and not signals.received:
                job = waiting.pop(0)
                running.append((job, _start(job, cores_each, entry_module)))
            time.sleep(_POLL_SECONDS)
            for job, process in list(running):
                reached[job.directory] = min(steps_logged(job.directory), job.steps)
                if process.poll() is None:
                    if signals.received:
                        process.send_signal(signal.SIGTERM)  # repeats do not hurry it
                    continue
                running.remove((job, process))
                if process.returncode == 0:
                    reached[job.directory], done = job.steps, done + 1
                    say(f"{job.directory.name}: {'paused' if job.pauses else 'done'}")
                elif not signals.received:
                    failed.append(job)
                    warn(f"{job.directory.name} failed: {_last_words(job, process.returncode)}")
            news = f"{done}/{len(jobs)} runs done" + (f", {len(failed)} failed" if failed else "")
            bar.update(sum(reached.values()), news)
    return failed


def _start(job: Job, cores: int, entry_module: str) -> subprocess.Popen[bytes]:
    # The job's own flags come last and so win. A run that exists keeps its threads.
    flags = [f"--workers={cores}", f"--log_path={job.directory}", *job.flags]
    if not list_checkpoints(job.directory / FOLDER):
        flags.insert(0, f"--threads={cores}")
    job.output.parent.mkdir(parents=True, exist_ok=True)
    with job.output.open("ab") as output:
        return spawn(entry_module, (), ["train", *flags], output.fileno())


def _last_words(job: Job, status: int) -> str:
    if status not in (1, 2):
        return f"it was stopped by signal {abs(status) % 128}."
    text = job.output.read_text(errors="replace").strip()
    return (text.rpartition("\nerror: ")[2] if "error: " in text else text[-300:]).removeprefix(
        "error: "
    )
