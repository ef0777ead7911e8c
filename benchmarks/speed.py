"""Steps per second on Pong, ours and Stable-Baselines3's in turn, on the same work.

Start-up and a warm-up are left out on both sides. The peer gets the best of its thread and vector
settings, found in a short trial first.
"""

import argparse
import itertools
import statistics
import subprocess

from agent.config.machine import usable_cores
from benchmarks.harness import ROOT, rate, save_results

# Steps of warm-up, and steps timed. ACKTR's span one whole period between decompositions.
WORK = {"a2c": (800, 8000), "acktr": (10_880, 12_800), "ppo": (1024, 3072)}
TRIAL = {"a2c": (160, 2400), "ppo": (1024, 1024)}
RATIOS = (("a2c", "peer a2c"), ("ppo", "peer ppo"), ("acktr", "a2c"))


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
            best = max(trial, key=trial.__getitem__)
            theirs = time_peer(options.peer, algorithm, best, WORK[algorithm])
            rates.setdefault(f"peer {algorithm}", []).append(theirs)
        ours, megabytes = rate(["--env=Pong", f"--alg={algorithm}"], *WORK[algorithm])
        rates.setdefault(algorithm, []).append(ours)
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
