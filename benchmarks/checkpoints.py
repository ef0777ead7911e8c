"""What one checkpoint costs, and so its share of training time at the default interval."""

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

from agent.config.resolve import resolve
from agent.config.settings import Config
from agent.signals import StopSignals
from agent.training.records import Records
from agent.training.starting import read_request
from agent.training.trainer import train
from benchmarks.harness import save_results

SAVES = 6


def measure(algorithm: str) -> dict[str, Any]:
    seconds, real_save = [], Records.save

    def timed_save(*arguments: Any, **keywords: Any) -> None:
        started = time.perf_counter()
        real_save(*arguments, **keywords)
        seconds.append(round(time.perf_counter() - started, 3))

    published, _ = resolve({"alg": algorithm})
    steps = SAVES * published.num_env * published.nsteps
    # On the disk that runs go to, since flushing is much of the cost.
    with (
        tempfile.TemporaryDirectory(dir=".") as run,
        mock.patch.object(Records, "save", timed_save),
    ):
        flags = {"alg": algorithm, "log_path": run, "save_interval": 1, "stop_after": steps}
        train(read_request(flags), StopSignals())
        sizes = [path.stat().st_size for path in Path(run, "checkpoints").iterdir()]
    percent = round(100 * statistics.fmean(seconds) / Config.save_seconds, 2)
    return {
        "seconds": seconds,
        "percent": percent,
        "file_mb": round(max(sizes) / 1e6, 1),
        "kept": len(sizes),
    }


def main() -> None:
    results = {algorithm: measure(algorithm) for algorithm in ("a2c", "acktr", "ppo")}
    print(*results.items(), sep="\n")
    save_results("checkpoints", results)


if __name__ == "__main__":
    main()
