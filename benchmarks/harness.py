"""Running train.py as a user would, reading what it wrote, and keeping the results."""

import contextlib
import csv
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from agent.machine import usable_cores
from agent.storage.logs import steps_logged

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks" / "results"
GAMES = ("Pong", "MsPacman", "RoadRunner")
WORST_GAME = "UpNDown"  # for the kernels: its whole screen scrolls
_LIBRARIES = ("tensorflow", "numba", "ale-py", "numpy", "scipy")


@contextlib.contextmanager
def training(
    run: Path, flags: Sequence[str], variables: dict[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """A training process, which is killed if it is still there when the block ends."""
    command = [sys.executable, str(ROOT / "train.py"), f"--log_path={run}", *flags]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env=os.environ | (variables or {})
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def train(run: Path, flags: Sequence[str], seconds: float = 1) -> list[tuple[int, float]]:
    """Train to the end. Returns, every so many `seconds`, the step reached and the memory in MB."""
    readings = []
    with training(run, flags) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                readings.append((steps_logged(run), megabytes(process.pid)))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
    if process.returncode:
        raise SystemExit(f"training failed with status {process.returncode}")
    return readings


def evaluate(*flags: str) -> dict[str, Any]:
    command = [sys.executable, str(ROOT / "evaluate.py"), "--json", *flags]
    report = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return {"game": report["game"], "mean": report["mean"], "ci95": report["ci95"]}


def megabytes(pid: int) -> float:
    """Proportional set size (Linux) of a process and all below it."""
    parent = psutil.Process(pid)
    family = [parent, *parent.children(recursive=True)]
    return round(sum(process.memory_full_info().pss for process in family) / 1e6, 1)


def read_rows(path: Path) -> list[dict[str, float]]:
    """The whole rows of one of a run's CSV files, which may be growing or not there yet."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return [{column: float(cell) for column, cell in row.items()} for row in rows]


def rate(flags: Sequence[str], warmup: int, steps: int) -> tuple[float, float]:
    """Steps per second over about `steps` after a warm-up, and the most memory seen in MB."""
    with tempfile.TemporaryDirectory() as run:
        own = [f"--stop_after={warmup + steps}", "--log_interval=1"]
        readings = train(Path(run), [*flags, *own], seconds=5)  # a reading takes CPU time from it
        rows = [
            row for row in read_rows(Path(run, "progress.csv")) if row["total_timesteps"] >= warmup
        ]
    done, seconds = (rows[-1][name] - rows[0][name] for name in ("total_timesteps", "time_elapsed"))
    return round(done / seconds, 1), max(size for _, size in readings)


def summary(ratios: dict[str, list[float]]) -> str:
    """The median of each game's repeats, and the geometric mean of those of `GAMES`."""
    medians = {game: statistics.median(each) for game, each in ratios.items()}
    if medians.keys() >= set(GAMES):
        medians["geometric mean"] = statistics.geometric_mean(medians[game] for game in GAMES)
    return ", ".join(f"{name} {median:.2f}" for name, median in medians.items())


def machine() -> dict[str, Any]:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].split("\n")[0].strip("\t: ")
    own = {"cpu": cpu, "cores": usable_cores(), "python": platform.python_version()}
    return own | {library: metadata.version(library) for library in _LIBRARIES}


def save_results(name: str, results: dict[str, Any]) -> None:
    _write(RESULTS / f"{name}.json", {"machine": machine()} | results)


def save_entry(name: str, key: str, result: dict[str, Any]) -> None:
    """Replaces one entry. Each names its own machine, since the others may come from another."""
    path = RESULTS / f"{name}.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    _write(path, earlier | {key: result | {"machine": machine()}})


def _write(path: Path, results: dict[str, Any]) -> None:
    entries = (f" {json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in results.items())
    path.write_text("{\n" + ",\n".join(entries) + "\n}\n")
    print(f"Wrote {path.relative_to(ROOT)}")
