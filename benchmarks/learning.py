"""Training scores on real games. Runs go to --runs, and the same command resumes them."""

import argparse
from pathlib import Path

from benchmarks.harness import read_rows, save_results, train

RUNS = {
    "a2c-seaquest": "--alg a2c --env Seaquest --num_timesteps 1e7 --stop_after 500000",
    "acktr-breakout": "--alg acktr --env Breakout --num_timesteps 1e7 --stop_after 1000000",
    "ppo-breakout": "--alg ppo --env Breakout --num_timesteps 1e7 --stop_after 500000",
}
CURVE_POINTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmarks"))
    folder, results = parser.parse_args().runs, {}
    for name, flags in RUNS.items():
        train(folder / name, flags.split())
        rows = read_rows(folder / name / "progress.csv")
        points = [rows[len(rows) * (n + 1) // CURVE_POINTS - 1] for n in range(CURVE_POINTS)]
        curve = {int(row["total_timesteps"]): row["eprewmean"] for row in points}
        results[name] = {"flags": flags, "eprewmean": curve}
        print(f"{name}: {curve}", flush=True)
    save_results("learning", results)


if __name__ == "__main__":
    main()
