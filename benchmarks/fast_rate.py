"""The fast preset's steps per second and memory on Pong, in turn with the bare emulator."""

import statistics

from benchmarks.emulator import bare_rate_of_all_cores
from benchmarks.harness import rate, save_results

REPEATS = 3
WARMUP, STEPS = 9000, 20_000  # the first decompositions come more often


def main() -> None:
    bare, runs = [], []
    for _ in range(REPEATS):
        bare.append(bare_rate_of_all_cores())
        runs.append(rate(["--env=Pong", "--preset=fast"], WARMUP, STEPS))
    fast, megabytes = zip(*runs, strict=True)
    ratios = [round(ours / theirs, 2) for ours, theirs in zip(fast, bare, strict=True)]
    print(f"steps/s: bare {bare}, fast {fast}; most memory {max(megabytes)} MB")
    print(f"fast / bare emulator: median {statistics.median(ratios):.2f} of {ratios}")
    save_results("fast_rate", {"bare": bare, "fast": fast, "ratios": ratios, "mb": max(megabytes)})


if __name__ == "__main__":
    main()
