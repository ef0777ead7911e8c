"""`best` on all cores against `best` on one, taking turns as in regression.py. Linux only."""

import argparse

from benchmarks.harness import GAMES, ROOT, WORST_GAME, save_results
from benchmarks.regression import Pair, compare, repeated


def measure(game: str) -> Pair:
    return compare(ROOT, "best", game, prefix=["taskset", "--cpu-list", "0"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    runs = repeated("best", measure, [*GAMES, WORST_GAME], parser.parse_args().repeats)
    save_results("cores", dict(runs))


if __name__ == "__main__":
    main()
