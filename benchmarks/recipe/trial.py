"""One run of the search, on one core. Prints its line for results/recipe_search.jsonl.

python -m benchmarks.recipe.trial Qbert num_timesteps=300000 seed=500 hidden=256

With `preset=NAME`, the changes apply to that preset in place of the learner on trial.
"""

import json
import resource
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import machine, read_rows, training

ONE_CORE = ("--threads=1", "--workers=1")
RECIPE = (
    *("--preset=best", "--alg=benchmarks.recipe.learner:Trial", "--sticky=0.25"),
    *("--play_while_learning=false", "--decoupled_weight_decay=0.2"),
)


def main(game: str, *changes: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        base = () if any(each.startswith("preset=") for each in changes) else RECIPE
        flags = [*ONE_CORE, *base, f"--env={game}", *(f"--{each}" for each in changes)]
        with training(Path(folder), flags) as process:
            if process.wait():
                raise SystemExit(f"training failed with status {process.returncode}")
        episodes = read_rows(Path(folder, "0.monitor.csv"))
        steps = read_rows(Path(folder, "progress.csv"))[-1]["total_timesteps"]
    tenths: list[list[float]] = [[] for _ in range(10)]
    for episode in episodes:
        tenths[min(9, int(10 * episode["total_timesteps"] / steps))].append(episode["r"])
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = {
        "game": game,
        "changes": dict(each.split("=") for each in changes),
        "score": round(statistics.fmean(tenths[-1] or [e["r"] for e in episodes[-8:]]), 1),
        "curve": [round(statistics.fmean(each), 1) if each else None for each in tenths],
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime),
        "cpu": machine()["cpu"],
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
