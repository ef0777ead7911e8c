"""What the fast presets learn on the games that they were tuned on, with other seeds.

Each run has one core, which changes no result. The same command resumes the runs in --runs.
"""

import argparse
import statistics
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from agent.config.machine import usable_cores
from benchmarks.harness import load_results, read_rows, save_results
from benchmarks.learning import measure

SEEDS = (1, 2)
TASKS = {
    "sticky-pong": "--env ALE/Pong-v5",
    **{
        game.lower(): f"--env {game} --num_timesteps 500000"
        for game in ("Breakout", "Qbert", "Seaquest", "SpaceInvaders")
    },
}
RUNS = {
    "breakout-long-3": "--preset fast --env Breakout --num_timesteps 2e6 --seed 3",
    **{
        f"{task}-{seed}": f"--preset fast {flags} --seed {seed}"
        for task, flags in TASKS.items()
        for seed in SEEDS
    },
    "acktr-pong-1": "--preset fast_acktr --env Pong --seed 1",
    "acktr-breakout-1": f"--preset fast_acktr {TASKS['breakout']} --seed 1",
}


def scores(run: Path, flags: str) -> dict[str, Any]:
    """With the last 20 games beside `eprewmean`, whose 100 span almost half of a run on Pong."""
    result = measure(run, flags)
    games = read_rows(run / "0.monitor.csv")[-20:]
    return result | {"last_20_games": round(statistics.fmean(game["r"] for game in games), 2)}


def run_all(benchmark: str, description: str | None, runs: dict[str, str]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help=f"default all: {', '.join(runs)}")
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmarks/fast"))
    options = parser.parse_args()
    with ThreadPoolExecutor(usable_cores()) as pool:
        names = {
            pool.submit(scores, options.runs / name, f"{runs[name]} --threads 1 --workers 1"): name
            for name in options.names or runs
        }
        for finished in as_completed(names):
            name, result = names[finished], finished.result()
            print(f"{name}: {result}", flush=True)
            save_results(benchmark, load_results(benchmark) | {name: result})


if __name__ == "__main__":
    run_all("fast_scores", __doc__, RUNS)
