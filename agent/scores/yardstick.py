"""The yardstick: stored learning curves of --preset best, which other runs are compared with."""

import csv
import functools
import math
import statistics
from pathlib import Path

import numpy as np

from envs.protocol import GameSpec
from envs.scores import reference_scores

CURVES = Path(__file__).parent.parent / "pretrained" / "curves.csv"
RATES = CURVES.with_name("rates.csv")
# A run that changes one of these settings gets no expected score. Sticky actions and no-op starts
# are not listed, because they change the score too little.
_RULES = ("mode", "difficulty", "flicker", "frame_skip", "max_frames", "wrapper")


@functools.cache
def yardstick_curves() -> dict[str, np.ndarray]:
    """For each ROM name, an array of two rows: agent steps, and the current score at each."""
    points: dict[str, list[tuple[float, float]]] = {}
    for row in csv.DictReader(CURVES.read_text().splitlines()):
        points.setdefault(row["game"], []).append((float(row["agent_steps"]), float(row["score"])))
    return {game: np.array(each).T for game, each in points.items()}


def yardstick_rates() -> dict[str, float]:
    """For each ROM name, the steps per second of --preset best on one core of our machine."""
    rows = csv.DictReader(RATES.read_text().splitlines())
    return {row["game"]: float(row["steps_per_second"]) for row in rows}


def median_final_score() -> float:
    """The median over the games of the human-normalised score at the end of each curve."""
    known, curves = reference_scores(), yardstick_curves()
    return statistics.median(known[game].normalize(curves[game][1, -1]) for game in curves)


def expected_score(spec: GameSpec, steps: int) -> float | None:
    """The score of --preset best at `steps`. None if no curve covers this game, rules and step."""
    curve = yardstick_curves().get(spec.game)
    if curve is None or any(getattr(spec, rule) != getattr(GameSpec, rule) for rule in _RULES):
        return None
    score = float(np.interp(steps, curve[0], curve[1], left=math.nan, right=math.nan))
    return None if math.isnan(score) else score
