"""The time of a sweep on Ray against the same one here, and a projection to a whole benchmark.

Two runs of about two minutes, on two nodes of one CPU each. The cluster is up before the clock
starts; joining it is counted. The machine drifts, so the local sweep is timed before and after.
The projection has each core train whole runs at the measured rate.
"""

import argparse
import math
import statistics
import tempfile
from pathlib import Path

from agent.study.saved import run_directories
from benchmarks.cluster import free_address, ray_node
from benchmarks.harness import read_rows, save_results
from benchmarks.studies import timed, weights

RUNS, LIMIT = 2, 1.1
PROJECTED_RUNS, PROJECTED_STEPS, CORES = 57 * 5, 10_000_000, (2, 64, 512)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=62_000, help="of each run")
    steps = parser.parse_args().steps
    line = ["sweep", "--env=Pong", "--alg=a2c", f"--seed=0-{RUNS - 1}", "--threads=1"]
    line += [f"--num_timesteps={steps}", f"--jobs={RUNS}", "--log_path=runs"]
    with tempfile.TemporaryDirectory() as folder:
        place, address = Path(folder), free_address()
        before, _ = timed(line, place / "local")
        with (
            ray_node(address, head=True, home=place / "first"),
            ray_node(address, head=False, home=place / "second"),
        ):
            on_ray, _ = timed([*line, f"--ray_address={address}"], place / "driver")
        after, _ = timed(line, place / "again")
        equal = weights(place / "local") == weights(place / "driver")
        rate = statistics.fmean(
            read_rows(run / "progress.csv")[-1]["fps"] for run in run_directories(place / "driver")
        )
    local = (before + after) / 2
    a_run = on_ray - steps / rate + PROJECTED_STEPS / rate
    hours = {cores: round(math.ceil(PROJECTED_RUNS / cores) * a_run / 3600, 1) for cores in CORES}
    results = {"command": line, "local_seconds": [before, after], "ray_seconds": on_ray}
    results |= {"ratio": round(on_ray / local, 3), "same_weights": equal}
    results |= {"steps_a_second_a_core_on_ray": round(rate), "projected_hours_by_cores": hours}
    print(results)
    save_results("sweep_overhead", results)
    raise SystemExit(0 if equal and on_ray <= LIMIT * local else 1)


if __name__ == "__main__":
    main()
