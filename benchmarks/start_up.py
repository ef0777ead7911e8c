"""Seconds from the command to the end of `fast`'s first update, against an earlier commit's."""

import argparse
import statistics
import time
from pathlib import Path

from benchmarks.harness import ROOT, save_results
from benchmarks.regression import POLL_SECONDS, RELEASED, contender, source_of


def start_up(source: Path) -> float:
    started = time.perf_counter()
    with contender(source, ["--env=Pong", "--preset=fast", "--log_interval=1"]) as run:
        while not run.steps:
            run.check()
            time.sleep(POLL_SECONDS)
        return round(time.perf_counter() - started, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default=RELEASED, help="a commit")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with source_of(options.against) as earlier:
        # The first pair fills the caches of files and of bytecode.
        _, *pairs = [(start_up(earlier), start_up(ROOT)) for _ in range(options.repeats + 1)]
    ratio = round(statistics.median(now / then for then, now in pairs), 2)
    print(f"seconds, then and now: {pairs}; median ratio {ratio}")
    save_results("start_up", {"against": options.against, "seconds": pairs, "ratio": ratio})


if __name__ == "__main__":
    main()
