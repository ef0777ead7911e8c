"""What to expect of a game: the learning curves of the preset `best`, from the yardstick's runs."""

import csv
import functools
import math
from pathlib import Path

import numpy as np

from envs.protocol import GameSpec

CURVES = Path(__file__).parent.parent / "pretrained" / "curves.csv"
# Stickiness, no-ops and the like move a score too little to matter for a rough comparison.
_RULES = ("mode", "difficulty", "flicker", "frame_skip", "max_frames", "wrapper")


@functools.cache
def yardstick_curves() -> dict[str, np.ndarray]:
    """By ROM name, [2, points]: agent steps, and the score as `train` showed it then."""
    points: dict[str, list[tuple[float, float]]] = {}
    for row in csv.DictReader(CURVES.read_text().splitlines()):
        points.setdefault(row["game"], []).append((float(row["agent_steps"]), float(row["score"])))
    return {game: np.array(each).T for game, each in points.items()}


def expected_score(spec: GameSpec, steps: int) -> float | None:
    """None outside the curve, and for a game that has none or is played under other rules."""
    curve = yardstick_curves().get(spec.game)
    if curve is None or any(getattr(spec, rule) != getattr(GameSpec, rule) for rule in _RULES):
        return None
    score = float(np.interp(steps, curve[0], curve[1], left=math.nan, right=math.nan))
    return None if math.isnan(score) else score
