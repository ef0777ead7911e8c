"""Memory of all of A2C's processes on Pong, from 20,000 steps to 200,000."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import save_results, train

MARKS = range(20_000, 200_001, 20_000)
WINDOW = 10_000  # steps before a mark over which its readings are taken


def main() -> None:
    with tempfile.TemporaryDirectory() as run:
        readings = train(
            Path(run), ["--env=Pong", f"--stop_after={MARKS[-1]}", "--log_interval=10"]
        )
    medians = {
        mark: round(statistics.median(mb for step, mb in readings if mark - WINDOW <= step < mark))
        for mark in MARKS
    }
    most = max(mb for _, mb in readings)
    print(f"PSS in MB by step: {medians}; the most seen: {most}")
    save_results("memory", {"pss_mb_by_step": medians, "most_mb": most})


if __name__ == "__main__":
    main()
