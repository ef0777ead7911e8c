"""Running `sweep` and `tune` as a user would, for the benchmarks of studies."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agent.storage.finding import find_checkpoint
from agent.study.saved import run_directories
from benchmarks.cluster import ON_LOOPBACK
from benchmarks.harness import ROOT


@contextlib.contextmanager
def started(words: Sequence[str], home: Path) -> Iterator[subprocess.Popen[str]]:
    """A command in the folder `home`. It is killed if it is still there when the block ends."""
    home.mkdir(exist_ok=True)
    variables = os.environ | ON_LOOPBACK | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "agent", *words]
    with (
        (home / "output.txt").open("w") as output,
        subprocess.Popen(command, stdout=output, env=variables, cwd=home, text=True) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def timed(words: Sequence[str], home: Path) -> tuple[float, str]:
    """The seconds that a command takes, and what it prints."""
    began = time.monotonic()
    with started(words, home) as process:
        if process.wait():
            raise SystemExit(f"{words[0]} failed with status {process.returncode}")
    return round(time.monotonic() - began, 1), (home / "output.txt").read_text()


def wait_until(condition: Callable[[], object], process: subprocess.Popen[str]) -> None:
    while not condition():
        if process.poll() is not None:
            raise SystemExit(f"the command ended too early, with status {process.returncode}")
        time.sleep(0.1)


def weights(folder: Path) -> dict[str, str]:
    return {
        run.name: find_checkpoint(run, print).weights_sha256() for run in run_directories(folder)
    }
