"""Seconds from process start until `fast` has a mean of 18 over 20 games of Pong.

The peer's PPO is timed before and after each seed. Its time to that score is not run here: it is
its published step count at that rate.
"""

import argparse
import math
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.harness import read_rows, save_results, training
from benchmarks.speed import WORK, best_peer_setting, time_peer

SCORE, GAMES = 18, 20
PEER_STEPS = 2_010_000  # to the same mean, in the log of RL Baselines3 Zoo's PPO on Pong


def race(seed: int) -> dict[str, Any]:
    flags = ["--env=Pong", "--preset=fast", f"--stop_score={SCORE}", f"--seed={seed}"]
    with tempfile.TemporaryDirectory() as run:
        started = time.perf_counter()
        with training(Path(run), flags) as process:
            if status := process.wait():
                raise SystemExit(f"training failed with status {status}")
        seconds = time.perf_counter() - started
        steps = read_rows(Path(run, "progress.csv"))[-1]["total_timesteps"]
        scores = [game["r"] for game in read_rows(Path(run, "0.monitor.csv"))]
    mean = statistics.fmean(scores[-GAMES:])
    return {"reached": mean >= SCORE, "mean": mean, "steps": steps, "seconds": round(seconds, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="a Python with peer-requirements.txt")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(8)))
    options = parser.parse_args()

    setting, _ = best_peer_setting(options.peer, "ppo")
    peer_rates, runs = [time_peer(options.peer, "ppo", setting, WORK["ppo"])], {}
    for seed in options.seeds:
        runs[f"seed {seed}"] = result = race(seed)
        peer_rates.append(time_peer(options.peer, "ppo", setting, WORK["ppo"]))
        print(f"seed {seed}: {result}; peer steps/s: {peer_rates}", flush=True)
    ours = statistics.median(
        run["seconds"] if run["reached"] else math.inf for run in runs.values()
    )
    sooner = round(PEER_STEPS / statistics.median(peer_rates) / ours, 1)
    print(f"median {ours:.0f} s: {sooner}x sooner than the peer")
    save_results("race", runs | {"peer": setting, "peer_rates": peer_rates, "sooner": sooner})


if __name__ == "__main__":
    main()
