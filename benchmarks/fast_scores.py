"""What `fast` learns on the games that it was tuned on, with seeds that it was not.

Each run has one core, which changes no result. The same command resumes the runs in --runs.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agent.config.machine import usable_cores
from benchmarks.harness import load_results, save_results
from benchmarks.learning import measure

SEEDS = (1, 2)
TASKS = {
    "sticky-pong": "--env ALE/Pong-v5",
    **{
        game.lower(): f"--env {game} --stop_after 500000"
        for game in ("Breakout", "Qbert", "Seaquest", "SpaceInvaders")
    },
}
RUNS = {"breakout-long-3": "--env Breakout --num_timesteps 2e6 --seed 3"} | {
    f"{task}-{seed}": f"{flags} --seed {seed}" for task, flags in TASKS.items() for seed in SEEDS
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default all: {', '.join(RUNS)}")
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmarks/fast"))
    options = parser.parse_args()
    names = options.names or list(RUNS)
    paths = [options.runs / name for name in names]
    flags = [f"--preset fast {RUNS[name]} --threads 1 --workers 1" for name in names]
    with ThreadPoolExecutor(usable_cores()) as pool:
        for name, result in zip(names, pool.map(measure, paths, flags), strict=True):
            print(f"{name}: {result}", flush=True)
            save_results("fast_scores", load_results("fast_scores") | {name: result})


if __name__ == "__main__":
    main()
