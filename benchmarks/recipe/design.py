"""A round of the search: a balanced design of runs, and the effects fitted to their scores.

python -m benchmarks.recipe.design runs    # the arguments of `trial` for the runs not yet made
python -m benchmarks.recipe.design fit
"""

import json
import sys

import numpy as np

from benchmarks.harness import RESULTS
from envs.names import resolve
from envs.scores import reference_scores

SEED, RUNS = 600, 48
COMMON = "num_timesteps=250000 buffer_size=250000"
GAMES = (
    "Asterix",
    "Breakout",
    "MsPacman",
    "SpaceInvaders",
    "Qbert",
    "Gopher",
    "Seaquest",
    "Amidar",
)
FACTORS = (
    *("filters1=30 filters2=48 filters3=96", "hidden=256 gated=384", "sharp=true", "residuals=1"),
    *("frame_size=63", "own_shapes=true", "shared_parts=true", "value_bins=201", "gamma=0.996"),
    *("lam=0.92", "soft=0.1", "short_gamma=0.9", "death=1", "lr=0.0025", "average=12"),
    *("holding=0.01", "noise=0.3"),
)


def columns(games: np.ndarray, switches: np.ndarray) -> np.ndarray:
    return np.hstack([np.eye(len(GAMES))[games], switches - 0.5])


def design() -> list[tuple[int, np.ndarray]]:
    """Each run's game and switches, flipped one by one while that sharpens the fit (D-optimal)."""
    random, games = np.random.default_rng(SEED), np.arange(RUNS) % len(GAMES)
    switches = random.integers(2, size=(RUNS, len(FACTORS)))

    def information() -> float:
        return float(np.linalg.slogdet(columns(games, switches).T @ columns(games, switches))[1])

    for place in 5 * list(np.ndindex(switches.shape)):
        before = information()
        switches[place] ^= 1
        switches[place] ^= information() <= before + 1e-9
    return list(zip(games, switches, strict=True))


def main(job: str) -> None:
    lines = (RESULTS / "recipe_search.jsonl").read_text().splitlines()[1:]
    by_seed = {str(run["changes"]["seed"]): run for run in map(json.loads, lines)}
    runs = {str(SEED + number): run for number, run in enumerate(design())}
    if job == "runs":
        for seed in sorted(runs.keys() - by_seed.keys()):
            game, switches = runs[seed]
            print(GAMES[game], COMMON, f"seed={seed}", *np.array(FACTORS)[switches > 0])
        return
    seeds = sorted(runs.keys() & by_seed.keys())
    x = columns(*(np.array(each) for each in zip(*(runs[seed] for seed in seeds), strict=True)))
    results = [by_seed[seed] for seed in seeds]
    gains = [run["score"] - reference_scores()[resolve(run["game"]).game].random for run in results]
    y = np.log([gains, [run["cpu_seconds"] for run in results]]).T
    effects = np.linalg.lstsq(x, y, rcond=None)[0]
    variance = np.sum((y - x @ effects)[:, 0] ** 2) / max(1, len(x) - x.shape[1])
    errors = np.sqrt(variance * np.diag(np.linalg.pinv(x.T @ x)))
    print(f"{len(x)} runs; the change in the gain over random play, and in CPU time")
    for name, (gain, time), error in zip(
        FACTORS, effects[len(GAMES) :], errors[len(GAMES) :], strict=True
    ):
        print(f"{name:40} {np.expm1(gain):+5.0%} ± {error:3.0%} {np.expm1(time):+5.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
