"""Other trainers' published learning curves, as scores against agent steps.

published_curves.csv has the training scores of openai/baselines (smoothed means of six runs,
without sticky actions), read from the curves of its benchmarks_atari10M.htm.

dopamine_scores.csv has the training scores of Dopamine's DQN, Rainbow and IQN (Castro et al.
2018), worked out from baselines/atari/data in google/dopamine (Apache-2.0). Each is the mean of
five runs, with sticky actions, over the preceding 250,000 steps.
"""

import csv
import functools
from collections.abc import Sequence
from importlib import resources

import numpy as np

from agent.analysis.curves import Curve
from agent.analysis.logs import LoggedRun
from agent.analysis.readers.configs import VARIANT
from agent.config.game import PROTOCOLS

DOPAMINE_AGENTS = ("DQN", "Rainbow", "IQN")
# The settings that a run must share with Dopamine's to be compared. No-op starts need not match.
_SHARED_RULES = {"flicker": 0, **dict.fromkeys(VARIANT)} | {
    rule: PROTOCOLS["dopamine"][rule]
    for rule in ("sticky", "full_action_space", "frame_skip", "max_frames")
}


def baselines_curves(game: str) -> dict[str, Curve]:
    """OpenAI baselines' curves for the ROM name `game`, by algorithm. Most games have none."""
    points: dict[str, list[tuple[str, str]]] = {}
    for row in _rows("published_curves.csv", game):
        points.setdefault(row["algorithm"], []).append((row["agent_steps"], row["score"]))
    return {algorithm: Curve(*np.array(each, float).T) for algorithm, each in points.items()}


def dopamine_curves(game: str) -> dict[str, Curve]:
    """Dopamine's curves for the ROM name `game`, by agent. Empty if it has published none."""
    curves = {}
    for row in _rows("dopamine_scores.csv", game):
        points = [(steps, score) for steps, score in row.items() if steps.isdigit()]
        curves[row["agent"]] = Curve(*np.array(points, float).T)
    return {agent: curves[agent] for agent in DOPAMINE_AGENTS if curves}


def dopamine_curves_for(runs: Sequence[LoggedRun]) -> dict[str, Curve]:
    """Dopamine's curves for the runs' game; none if a run's rules (`_SHARED_RULES`) differ."""
    comparable = all(_SHARED_RULES.items() <= run.scored_protocol.items() for run in runs)
    return dopamine_curves(runs[0].config.env) if comparable else {}


def first_point_from(curve: Curve, steps: float) -> tuple[int, float]:
    """The curve's first point at or after `steps`, or else its last.

    An earlier point would favour our run, by comparing it with an agent that had trained less.
    """
    index = min(int(np.searchsorted(curve.x, steps)), len(curve.x) - 1)
    return int(curve.x[index]), float(curve.y[index])


@functools.cache
def _rows(file: str, game: str) -> list[dict[str, str]]:
    lines = resources.files(__package__).joinpath(file).read_text().splitlines()
    return [row for row in csv.DictReader(lines) if row["game"] == game]
