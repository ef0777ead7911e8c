"""What bounds the rate on many cores: the serial share of the work, and the share under the GIL.

A run takes its groups in turn on one thread, and its CPU time is split by where it was spent. All
that is not inside a compiled graph or a kernel counts as holding the GIL, though NumPy and waiting
release it too, so that share is an upper bound.
"""

import argparse
import contextlib
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from unittest import mock

import psutil

from agent.backend.lazy import start_tensorflow
from agent.backend.threads import ThreadPool
from agent.config.files import read_preset
from agent.experience.sampler import LocalSampler
from agent.kernels import passes, stem
from agent.networks import stem as bridge
from agent.signals import StopSignals
from agent.training.callbacks import Callback
from agent.training.run import Run
from agent.training.starting import read_request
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

    meter, call = Meter(), bridge._call
    with contextlib.ExitStack() as stack:
        for owner, function, name in [
            (execute, "quick_execute", "graphs"),
            (stem, "find_changes", "kernels"),
            (passes, "forward", "kernels"),
            (passes, "backward", "kernels"),
            (ThreadPool, "map", "groups"),
            (LocalSampler, "_fill", "playing"),
        ]:
            timed = meter.timing(name, getattr(owner, function))
            stack.enter_context(mock.patch.object(owner, function, timed))

        def call_back(function: Callable[..., Any], *others: Any) -> Any:
            return call(meter.timing("called back", function), *others)

        stack.enter_context(mock.patch.object(bridge, "_call", call_back))
        flags = {"preset": preset, "num_groups": groups, "threads": 1, "workers": groups}
        flags |= {"stop_after": WARMUP + STEPS}
        flags |= {"log_path": stack.enter_context(tempfile.TemporaryDirectory())}
        if overlaps := read_preset(preset).get("play_while_learning"):
            flags["play_while_learning"] = False  # or its pair of jobs would count as groups
        train(read_request(flags), StopSignals(), [meter])
    spent = {name: last - meter.readings[0][name] for name, last in meter.readings[-1].items()}
    total, serial = spent["own"] + spent["games"], spent["own"] - spent["groups"]
    gil = spent["own"] - spent["graphs"] + spent["called back"] - spent["kernels"]
    playing, learning = spent["playing"] + spent["games"], spent["groups"] - spent["playing"]
    in_turn = serial + (learning + playing) / groups
    longest_path = max(serial + learning / groups, playing / groups) if overlaps else in_turn
    return {
        "games": round(spent["games"] / total, 3),
        "serial": round(serial / total, 3),
        "gil": round(gil / total, 3),
        "most_gain_on_eight_cores": round(total / max(longest_path, gil, total / 8), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="best")
    parser.add_argument("--groups", type=int, nargs="+", default=[2, 4, 8])
    options = parser.parse_args()
    start_tensorflow("cpu", threads=1, groups=1)
    results = {f"{count} groups": shares(options.preset, count) for count in options.groups}
    print(*results.items(), sep="\n")
    save_results("shares", {"preset": options.preset} | results)


if __name__ == "__main__":
    main()
