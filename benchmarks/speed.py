"""Steps per second on Pong, ours and Stable-Baselines3's in turn, on the same work.

Start-up and a warm-up are left out on both sides. The peer gets the best of its thread and vector
settings, found in a short trial first. The limit is what all cores would make if a step cost only
the bare emulator's and the network's time on one core.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile

from agent.config.machine import usable_cores
from benchmarks.emulator import bare_rate
from benchmarks.harness import ROOT, rate, save_results

# Steps of warm-up, and steps timed. ACKTR's span one whole period between decompositions.
WORK = {"a2c": (800, 8000), "acktr": (10_880, 12_800), "ppo": (1024, 3072)}
TRIAL = {"a2c": (160, 2400), "ppo": (1024, 1024)}
RATIOS: tuple[tuple[str, str], ...] = (("a2c", "peer a2c"), ("ppo", "peer ppo"), ("acktr", "a2c"))
RATIOS += (("a2c", "limit a2c"), ("ppo", "limit ppo"))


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


def best_peer_setting(python: str, algorithm: str) -> tuple[str, dict[str, float]]:
    """The fastest "THREADS VECTOR" in a short trial, and the rate of each."""
    threads = sorted({1, min(2, usable_cores()), usable_cores()})
    settings = [f"{n} {vector}" for n, vector in itertools.product(threads, ("dummy", "subproc"))]
    rates = {each: time_peer(python, algorithm, each, TRIAL[algorithm]) for each in settings}
    print(f"peer {algorithm} (threads, vector): {rates}", flush=True)
    return max(rates, key=rates.__getitem__), rates


def limit(algorithm: str) -> float:
    """The network's cost is read from the profile of a run in one thread."""
    with tempfile.TemporaryDirectory() as run:
        flags = [f"--alg={algorithm}", f"--stop_after={sum(TRIAL[algorithm])}", f"--log_path={run}"]
        command = [sys.executable, str(ROOT / "train.py"), "--threads=1", "--profile", *flags]
        lines = subprocess.check_output(command, text=True, timeout=1800).splitlines()
    network = [line for line in lines if line.startswith(("network:", "optimiser:"))]
    seconds = sum(float(line.split()[-1]) for line in network) / 1000 + 1 / bare_rate()
    return round(usable_cores() / seconds, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="a Python with peer-requirements.txt")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    trials = {algorithm: best_peer_setting(options.peer, algorithm) for algorithm in TRIAL}

    rates: dict[str, list[float]] = {}
    memory = dict.fromkeys(WORK, 0.0)
    for _, algorithm in itertools.product(range(options.repeats), WORK):
        if algorithm in trials:
            rates.setdefault(f"limit {algorithm}", []).append(limit(algorithm))
            theirs = time_peer(options.peer, algorithm, trials[algorithm][0], WORK[algorithm])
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
