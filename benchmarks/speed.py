"""Steps per second on Pong, ours and Stable-Baselines3's in turn, on the same work.

Start-up and a warm-up are left out on both sides. The peer gets the best of its thread and vector
settings, found in a short trial first.
"""

import argparse
import itertools
import statistics
import subprocess
import tempfile
from pathlib import Path

from agent.config.machine import usable_cores
from benchmarks.harness import ROOT, read_rows, save_results, train

# Steps of warm-up, and steps timed. ACKTR's span one whole period between decompositions.
WORK = {"a2c": (800, 8000), "acktr": (10_880, 12_800), "ppo": (1024, 3072)}
TRIAL = {"a2c": (160, 2400), "ppo": (1024, 1024)}
RATIOS = (("a2c", "peer a2c"), ("ppo", "peer ppo"), ("acktr", "a2c"))


def time_ours(algorithm: str) -> tuple[float, float]:
    """Steps per second, and the most memory seen in MB."""
    warmup, steps = WORK[algorithm]
    flags = ["--env=Pong", f"--alg={algorithm}", f"--stop_after={warmup + steps}"]
    with tempfile.TemporaryDirectory() as run:
        readings = train(Path(run), [*flags, "--log_interval=1"])
        rows = read_rows(Path(run, "progress.csv"))
    seconds = {row["total_timesteps"]: row["time_elapsed"] for row in rows}
    return steps / (seconds[warmup + steps] - seconds[warmup]), max(mb for _, mb in readings)


def time_peer(python: str, algorithm: str, setting: str, work: tuple[int, int]) -> float:
    command = [
        python,
        str(ROOT / "benchmarks/peer.py"),
        algorithm,
        *setting.split(),
        *map(str, work),
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=1800, check=False)
    if result.returncode:
        raise SystemExit(result.stderr)
    return round(float(result.stdout.split()[-1]), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="a Python with peer-requirements.txt")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    threads = sorted({1, min(2, usable_cores()), usable_cores()})
    settings = [f"{n} {vector}" for n, vector in itertools.product(threads, ("dummy", "subproc"))]
    trials = {
        algorithm: {each: time_peer(options.peer, algorithm, each, work) for each in settings}
        for algorithm, work in TRIAL.items()
    }
    print(f"peer trials (threads, vector): {trials}", flush=True)

    rates: dict[str, list[float]] = {}
    memory = dict.fromkeys(WORK, 0.0)
    for _, algorithm in itertools.product(range(options.repeats), WORK):
        if trial := trials.get(algorithm):
            rate = time_peer(
                options.peer, algorithm, max(trial, key=trial.__getitem__), WORK[algorithm]
            )
            rates.setdefault(f"peer {algorithm}", []).append(rate)
        rate, megabytes = time_ours(algorithm)
        rates.setdefault(algorithm, []).append(round(rate, 1))
        memory[algorithm] = max(memory[algorithm], megabytes)
        print(f"steps/s: {rates}", flush=True)

    ratios = {
        f"{top} / {bottom}": [
            round(a / b, 2) for a, b in zip(rates[top], rates[bottom], strict=True)
        ]
        for top, bottom in RATIOS
    }
    for name, values in ratios.items():
        print(f"{name}: median {statistics.median(values):.2f} of {values}")
    print(f"most memory, MB: {memory}")
    save_results(
        "speed", {"peer_trials": trials, "steps_per_second": rates, "ratios": ratios, "mb": memory}
    )


if __name__ == "__main__":
    main()
