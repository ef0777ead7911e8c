"""ARS's steps per second on Pong, locally and on Ray, in turn with the bare emulator's."""

import random
import statistics
import subprocess
import sys
import time

from agent.config.machine import usable_cores
from benchmarks.harness import ROOT, rate, save_results
from envs.atari import load_emulator

BARE_SECONDS, REPEATS = 8, 3
WARMUP, STEPS = 1, 70_000  # the first iteration is left out
FLAGS = ["--env=Pong", "--alg=ars"]


def bare_rate() -> float:
    """On one core: four frames of a random action a step, and nothing else."""
    ale, steps = load_emulator("pong"), 0
    actions, started = ale.getMinimalActionSet(), time.perf_counter()
    while (seconds := time.perf_counter() - started) < BARE_SECONDS:
        action = random.choice(actions)
        for _ in range(4):
            ale.act(action)
        if ale.game_over():
            ale.reset_game()
        steps += 1
    return steps / seconds


def bare_rate_of_all_cores() -> float:
    command = [sys.executable, "-c", "from benchmarks.search import bare_rate; print(bare_rate())"]
    processes = [
        subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) for _ in range(usable_cores())
    ]
    return round(sum(float(process.communicate()[0]) for process in processes), 1)


def main() -> None:
    rates: dict[str, list[float]] = {"bare": [], "local": [], "ray": []}
    for _ in range(REPEATS):
        rates["local"].append(rate(FLAGS, WARMUP, STEPS)[0])
        rates["bare"].append(bare_rate_of_all_cores())
        rates["ray"].append(rate([*FLAGS, "--ray_address=local"], WARMUP, STEPS)[0])
        print(f"steps/s: {rates}", flush=True)
    ratios = {
        name: [round(ours / bare, 2) for ours, bare in zip(rates[name], rates["bare"], strict=True)]
        for name in ("local", "ray")
    }
    for name, values in ratios.items():
        print(f"ars {name} / bare emulator: median {statistics.median(values):.2f} of {values}")
    save_results("search", {"steps_per_second": rates, "ratios": ratios})


if __name__ == "__main__":
    main()
