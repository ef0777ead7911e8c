"""Each learner's speed, CPU time and memory, against those of an earlier commit.

The machine's speed drifts by more than the differences sought. So both run at once and take turns:
one is suspended while the other has the machine for a second.
"""

import argparse
import contextlib
import functools
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import psutil

from agent.storage.logs import steps_logged
from benchmarks.harness import GAMES, ROOT, WORST_GAME, megabytes, save_entry, summary

RELEASED = "f30288e"
TURN_SECONDS, POLL_SECONDS = 1.0, 0.02
# Flags, steps of warm-up, and steps timed.
WORK = {
    "a2c": ("--alg a2c", 400, 8000),
    "acktr": ("--alg acktr", 10_880, 12_800),
    "ppo": ("--alg ppo", 1024, 4096),
    "dqn": ("--alg dqn --learning_starts 100", 200, 1600),
    "feudal": ("--alg feudal", 640, 7680),
    "meta": ("--alg meta", 640, 4800),
    "ars": ("--alg ars --directions 4", 1, 70_000),
    "fast": ("--preset fast", 4000, 16_000),
    "best": ("--preset best", 8000, 9000),  # the warm-up passes SOAP's first, frequent renewals
    "impala": ("--alg a2c --network impala_cnn", 160, 1600),
    "lstm": ("--alg a2c --network cnn_lstm", 400, 6000),
}
Pair = dict[str, list[float]]  # by measure, its value for each of two contenders


class Contender:
    def __init__(self, process: subprocess.Popen[bytes], run: Path) -> None:
        self._process, self._run = process, run
        self.seconds = self.megabytes = 0.0

    @property
    def steps(self) -> int:
        return steps_logged(self._run)

    @property
    def cpu_seconds(self) -> float:
        parent = psutil.Process(self._process.pid)
        return sum(sum(each.cpu_times()[:2]) for each in (parent, *parent.children()))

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
def contender(
    source: Path, flags: Sequence[str], prefix: Sequence[str] = ()
) -> Iterator[Contender]:
    with tempfile.TemporaryDirectory() as run:
        command = [*prefix, sys.executable, str(source / "train.py"), f"--log_path={run}", *flags]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, process_group=0) as process:
            try:
                yield Contender(process, Path(run))
            finally:
                os.killpg(process.pid, signal.SIGKILL)


def race(contenders: Sequence[Contender], until_step: int) -> None:
    while any(each.steps < until_step for each in contenders):
        for each in contenders:
            each.take_turn(until_step)


def compare(earlier: Path, name: str, game: str, prefix: Sequence[str] = ()) -> Pair:
    """Each measure then, and now. `prefix` goes before the earlier one's command."""
    own, warmup, steps = WORK[name]
    flags = [*own.split(), f"--env={game}", "--log_interval=1", "--save_seconds=3600"]
    with contender(earlier, flags, prefix) as then, contender(ROOT, flags) as now:
        both = then, now
        race(both, warmup)
        starts = [(each.steps, each.cpu_seconds) for each in both]
        then.seconds = now.seconds = then.megabytes = now.megabytes = 0.0
        race(both, warmup + steps)
        results: Pair = {"steps_per_second": [], "steps_per_cpu_second": []}
        for each, (first_step, cpu_before) in zip(both, starts, strict=True):
            done, cpu_seconds = each.steps - first_step, each.cpu_seconds - cpu_before
            results["steps_per_second"].append(round(done / each.seconds, 1))
            results["steps_per_cpu_second"].append(round(done / cpu_seconds, 1))
        return results | {"mb": [then.megabytes, now.megabytes]}


@contextlib.contextmanager
def source_of(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        yield Path(folder)


def repeated(
    name: str, measure: Callable[[str], Pair], games: Sequence[str], repeats: int
) -> dict[str, list[Pair]]:
    """Prints each measure's ratio of the second contender to the first."""
    runs: dict[str, list[Pair]] = {game: [] for game in games}
    for _, game in itertools.product(range(repeats), games):
        runs[game].append(measure(game))
    for key in runs[games[0]][0]:
        ratios = {game: [pair[key][1] / pair[key][0] for pair in runs[game]] for game in games}
        print(f"{name} {key}: {summary(ratios)}", flush=True)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default all: {', '.join(WORK)}")
    parser.add_argument("--against", default=RELEASED, help="a commit")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--games", nargs="+", default=[*GAMES, WORST_GAME])
    options = parser.parse_args()
    with source_of(options.against) as earlier:
        for name in options.names or WORK:
            measure = functools.partial(compare, earlier, name)
            runs = repeated(name, measure, options.games, options.repeats)
            save_entry("regression", name, {"against": options.against, "runs": runs})


if __name__ == "__main__":
    main()
