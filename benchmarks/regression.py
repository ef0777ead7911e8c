"""Each learner's speed and memory on Pong, against those of an earlier commit.

The machine's speed drifts by more than the differences sought. So both run at once and take turns:
one is suspended while the other has the machine for a second.
"""

import argparse
import contextlib
import itertools
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent.storage.logs import steps_logged
from benchmarks.harness import ROOT, megabytes, save_entry

RELEASED = "e696e5a"
TURN_SECONDS, POLL_SECONDS = 1.0, 0.02
# Flags, steps of warm-up, and steps timed.
WORK = {
    "a2c": ("--alg a2c", 400, 12_000),
    "acktr": ("--alg acktr", 1280, 12_800),
    "ppo": ("--alg ppo", 1024, 5120),
    "dqn": ("--alg dqn --learning_starts 100", 200, 1600),
    "feudal": ("--alg feudal", 640, 7680),
    "meta": ("--alg meta", 640, 4800),
    "ars": ("--alg ars --directions 4", 1, 70_000),
    "fast": ("--preset fast", 4000, 26_000),
}


class Contender:
    def __init__(self, process: subprocess.Popen[bytes], run: Path) -> None:
        self._process, self._run = process, run
        self.seconds = self.megabytes = 0.0

    @property
    def steps(self) -> int:
        return steps_logged(self._run)

    def check(self) -> None:
        if self._process.poll() is not None:
            raise SystemExit(f"training ended with status {self._process.returncode}")

    def take_turn(self, until_step: int) -> None:
        if self.steps >= until_step:
            return
        started = time.perf_counter()
        os.killpg(self._process.pid, signal.SIGCONT)
        while time.perf_counter() - started < TURN_SECONDS and self.steps < until_step:
            self.check()
            time.sleep(POLL_SECONDS)
        os.killpg(self._process.pid, signal.SIGSTOP)
        self.seconds += time.perf_counter() - started
        self.megabytes = max(self.megabytes, megabytes(self._process.pid))


@contextlib.contextmanager
def contender(source: Path, flags: Sequence[str]) -> Iterator[Contender]:
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, str(source / "train.py"), f"--log_path={run}", *flags]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, process_group=0) as process:
            try:
                yield Contender(process, Path(run))
            finally:
                os.killpg(process.pid, signal.SIGKILL)


def race(contenders: Sequence[Contender], until_step: int) -> None:
    while any(each.steps < until_step for each in contenders):
        for each in contenders:
            each.take_turn(until_step)


def compare(earlier: Path, name: str) -> dict[str, list[float]]:
    """Steps per second and MB: then, and now."""
    own, warmup, steps = WORK[name]
    flags = [*own.split(), "--env=Pong", "--log_interval=1", "--save_seconds=3600"]
    with contender(earlier, flags) as then, contender(ROOT, flags) as now:
        race((then, now), warmup)
        starts = {each: each.steps for each in (then, now)}
        then.seconds = now.seconds = then.megabytes = now.megabytes = 0.0
        race((then, now), warmup + steps)
        rates = [round((each.steps - start) / each.seconds, 1) for each, start in starts.items()]
        return {"steps_per_second": rates, "mb": [then.megabytes, now.megabytes]}


@contextlib.contextmanager
def source_of(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        yield Path(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default all: {', '.join(WORK)}")
    parser.add_argument("--against", default=RELEASED, help="a commit")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    results: dict[str, list[dict[str, list[float]]]] = {}
    with source_of(options.against) as earlier:
        for _, name in itertools.product(range(options.repeats), options.names or WORK):
            results.setdefault(name, []).append(compare(earlier, name))
            print(f"{name}, then and now: {results[name][-1]}", flush=True)
    for (name, runs), measure in itertools.product(results.items(), ("steps_per_second", "mb")):
        ratios = [round(run[measure][1] / run[measure][0], 3) for run in runs]
        print(f"{name} {measure}, now / then: median {statistics.median(ratios):.3f} of {ratios}")
    for name, runs in results.items():
        save_entry("regression", name, {"against": options.against, "runs": runs})


if __name__ == "__main__":
    main()
