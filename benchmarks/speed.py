"""Steps per second, ours and Stable-Baselines3's in turn, on the same work.

Start-up and a warm-up are left out on both sides. The peer gets the fastest of its numbers of
threads and its ways to run games, EnvPool among them, found in a short trial first.
"""

import argparse
import itertools
import subprocess

from agent.machine import usable_cores
from benchmarks.harness import GAMES, ROOT, WORST_GAME, rate, save_entry, summary

WORK = {"a2c": (400, 4000), "ppo": (1024, 2048)}  # steps of warm-up, and steps timed
TRIAL = {"a2c": (160, 1600), "ppo": (1024, 1024)}
OUR_FACTOR = 2  # we time that many more steps, for about as long


def time_peer(
    python: str, algorithm: str, setting: str, work: tuple[int, int], game: str = "Pong"
) -> float:
    script = str(ROOT / "benchmarks/peer.py")
    command = [python, script, game, algorithm, *setting.split(), *map(str, work)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=1800, check=False)
    if result.returncode:
        raise SystemExit(result.stderr)
    return round(float(result.stdout.split()[-1]), 1)


def best_peer_setting(python: str, algorithm: str) -> tuple[str, dict[str, float]]:
    """The fastest "THREADS VECTOR" in a short trial, and the rate of each."""
    threads, vectors = sorted({1, usable_cores()}), ("dummy", "subproc", "envpool")
    settings = [f"{count} {vector}" for count, vector in itertools.product(threads, vectors)]
    rates = {each: time_peer(python, algorithm, each, TRIAL[algorithm]) for each in settings}
    print(f"peer {algorithm} (threads, vector): {rates}", flush=True)
    return max(rates, key=rates.__getitem__), rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="*", help=f"default all: {', '.join(WORK)}")
    parser.add_argument("--peer", required=True, help="a Python with peer-requirements.txt")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    for algorithm in options.algorithms or WORK:
        warmup, steps = WORK[algorithm]
        setting, trial = best_peer_setting(options.peer, algorithm)
        runs: dict[str, list[dict[str, float]]] = {game: [] for game in (*GAMES, WORST_GAME)}
        for _, game in itertools.product(range(options.repeats), runs):
            theirs = time_peer(options.peer, algorithm, setting, (warmup, steps), game)
            ours, mb = rate([f"--env={game}", f"--alg={algorithm}"], warmup, OUR_FACTOR * steps)
            runs[game].append({"peer": theirs, "ours": ours, "mb": mb})
        ratios = {game: [run["ours"] / run["peer"] for run in runs[game]] for game in runs}
        print(f"{algorithm}, ours / the peer's: {summary(ratios)}", flush=True)
        save_entry("speed", algorithm, {"peer_trial": trial, "steps_per_second": runs})


if __name__ == "__main__":
    main()
