"""Training scores on real games. Runs go to --runs, and the same command resumes them."""

import argparse
import math
from pathlib import Path
from typing import Any

from benchmarks.harness import evaluate, read_rows, save_entry, train

RUNS = {
    "a2c-seaquest": "--alg a2c --env Seaquest --num_timesteps 1e7 --stop_after 500000",
    "acktr-breakout": "--alg acktr --env Breakout --num_timesteps 1e7 --stop_after 1000000",
    "ppo-breakout": "--alg ppo --env Breakout --num_timesteps 1e7 --stop_after 500000",
    "ars-seaquest": "--alg ars --env Seaquest --num_timesteps 500000",
    "ars-spaceinvaders": "--alg ars --env SpaceInvaders --num_timesteps 500000",
}
CURVE_POINTS = 10


def measure(run: Path, flags: str) -> dict[str, Any]:
    train(run, flags.split())
    rows = read_rows(run / "progress.csv")
    points = [rows[len(rows) * (n + 1) // CURVE_POINTS - 1] for n in range(CURVE_POINTS)]
    scored = [row for row in points if not math.isnan(row["eprewmean"])]  # a game has ended
    curve = {int(row["total_timesteps"]): row["eprewmean"] for row in scored}
    result = {"flags": flags, "eprewmean": curve}
    if "--alg ars" not in flags:
        return result
    # Its training scores are those of perturbed policies.
    agent = evaluate("--checkpoint", str(run), "--sticky=0.25")
    random = evaluate("--random", "--env", agent["game"], "--sticky=0.25", "--max_frames=18000")
    return result | {"evaluation_sticky": agent, "random_sticky": random}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default all: {', '.join(RUNS)}")
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmarks"))
    options = parser.parse_args()
    for name in options.names or RUNS:
        result = measure(options.runs / name, RUNS[name])
        print(f"{name}: {result}", flush=True)
        save_entry("learning", name, result)


if __name__ == "__main__":
    main()
