"""What bounds the rate on many cores: the serial share of the work, and the share under the GIL.

A run takes its groups in turn on one thread, and its CPU time is split by where it was spent. All
that is not inside a compiled graph counts as holding the GIL, so that share is an upper bound.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from unittest import mock

import psutil

from agent.backend.threads import ThreadPool
from agent.config.resolve import Request
from agent.training.backend import start_tensorflow
from agent.training.callbacks import Callback
from agent.training.run import Run
from agent.training.signals import StopSignals
from agent.training.trainer import train
from benchmarks.harness import save_results

WARMUP, STEPS = 9000, 12_000


class Meter(Callback):
    """CPU seconds between the warm-up and the end."""

    def __init__(self) -> None:
        self._inside: dict[str, float] = defaultdict(float)
        self.readings: list[dict[str, float]] = []

    def timing(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            started = time.process_time()
            result = function(*arguments)
            self._inside[name] += time.process_time() - started
            return result

        return timed

    def on_update(self, run: Run) -> None:
        if run.steps >= WARMUP:
            games = sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children())
            self.readings.append({"own": time.process_time(), "games": games, **self._inside})


def shares(preset: str, groups: int) -> dict[str, float]:
    from tensorflow.python.eager import execute

    meter = Meter()
    with (
        tempfile.TemporaryDirectory() as run,
        mock.patch.object(ThreadPool, "map", meter.timing("groups", ThreadPool.map)),
        mock.patch.object(execute, "quick_execute", meter.timing("graphs", execute.quick_execute)),
    ):
        flags = {"preset": preset, "num_groups": groups, "threads": 1, "workers": groups}
        request = Request.of(flags | {"stop_after": WARMUP + STEPS, "log_path": run})
        train(request, StopSignals(), [meter])
    spent = {name: last - meter.readings[0][name] for name, last in meter.readings[-1].items()}
    total = spent["own"] + spent["games"]
    return {
        "games": round(spent["games"] / total, 3),
        "serial": round((spent["own"] - spent["groups"]) / total, 3),
        "gil": round((spent["own"] - spent["graphs"]) / total, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--groups", type=int, nargs="+", default=[2, 4, 8])
    options = parser.parse_args()
    start_tensorflow("cpu", threads=1, groups=1)
    results = {f"{count} groups": shares(options.preset, count) for count in options.groups}
    print(*results.items(), sep="\n")
    save_results("shares", {"preset": options.preset} | results)


if __name__ == "__main__":
    main()
