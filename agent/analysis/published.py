"""Other trainers' published learning curves, by ROM name and agent. Their x is in agent steps.

published_curves.csv has the training scores of openai/baselines (smoothed means of six runs,
without sticky actions), read from the curves of its benchmarks_atari10M.htm.

dopamine_scores.csv has those of Dopamine's DQN, Rainbow and IQN (Castro et al. 2018), worked out
from baselines/atari/data in google/dopamine (Apache-2.0). Each is the mean of five runs, with
sticky actions, over the 250,000 steps that end there.
"""

import csv
import functools
from collections.abc import Iterable, Sequence
from importlib import resources

import numpy as np

from agent.analysis.curves import Curve
from agent.analysis.logs import Run
from agent.analysis.readers.configs import VARIANT
from agent.config.game import PROTOCOLS

DOPAMINE_AGENTS = ("DQN", "Rainbow", "IQN")
# The rules that a run must share with Dopamine's. The report names the others, which may differ.
_SHARED_RULES = {"flicker": 0} | {
    rule: PROTOCOLS["dopamine"][rule]
    for rule in ("sticky", "full_action_space", "frame_skip", "max_frames")
}


@functools.cache
def baselines_curves() -> dict[tuple[str, str], Curve]:
    points: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for row in _rows("published_curves.csv"):
        point = float(row["agent_steps"]), float(row["score"])
        points.setdefault((row["game"], row["algorithm"]), []).append(point)
    return {key: Curve(*np.array(sorted(each)).T) for key, each in points.items()}


@functools.cache
def dopamine_curves(game: str) -> dict[str, Curve]:
    """Empty for a game that Dopamine has not published."""
    curves = {}
    for row in _rows("dopamine_scores.csv"):
        if row["game"] == game:
            points = [(steps, score) for steps, score in row.items() if steps.isdigit()]
            curves[row["agent"]] = Curve(*np.array(points, float).T)
    return {agent: curves[agent] for agent in DOPAMINE_AGENTS if curves}


def dopamine_curves_for(runs: Sequence[Run]) -> dict[str, Curve]:
    """Those of the runs' game, if every run was scored under rules near enough to Dopamine's."""
    comparable = all(
        _SHARED_RULES.items() <= run.scored_protocol.items()
        and not any(run.scored_protocol[name] for name in VARIANT)
        for run in runs
    )
    return dopamine_curves(runs[0].config.env) if comparable else {}


def first_point_from(curve: Curve, steps: float) -> tuple[int, float]:
    """The first that had as much training, so that a comparison never flatters us; or the last."""
    index = min(int(np.searchsorted(curve.x, steps)), len(curve.x) - 1)
    return int(curve.x[index]), float(curve.y[index])


def _rows(name: str) -> Iterable[dict[str, str]]:
    return csv.DictReader(resources.files(__package__).joinpath(name).read_text().splitlines())
