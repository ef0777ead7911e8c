"""Other agents' published scores, and the rules that say which of them fit a user's runs.

published_scores.csv has a row for each source, agent and game, and a column for each number of
agent steps. docs/results.md says where each source's figures come from, and under what licence.
"""

import csv
import functools
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from agent.analysis.curves import Curve
from agent.analysis.lengths import SLACK
from agent.analysis.logs import LoggedRun
from agent.analysis.readers.configs import VARIANT
from agent.config.game import PROTOCOLS


class Source(NamedTuple):
    """A publication of scores, and what is known of the rules under which they were played."""

    credit: str
    scores: str  # what the figures are
    rules: Mapping[str, Any]
    evaluated: bool = False  # whether the figures are evaluations, which training scores trail


RANDOM_AND_HUMAN = "random_and_human"  # these scores are in envs/, which normalises by them
_STICKY = {"sticky": 0.25}
SOURCES = {
    RANDOM_AND_HUMAN: Source(
        "Wang et al. 2016",
        "the scores that are normalised to 0 and 1",
        {"sticky": 0, "noop_max": 30, "max_frames": 108_000},
    ),
    "baselines": Source(
        "OpenAI baselines",
        "training scores, the smoothed mean of six runs of 10M steps, with a longer frame cap",
        PROTOCOLS["baselines"],
    ),
    "atari100k": Source(
        "van Hasselt et al. 2019; Kostrikov et al. 2020; Schwarzer et al. 2021",
        "evaluations after training",
        PROTOCOLS["atari100k"],
        evaluated=True,
    ),
    "bbf": Source(
        "Schwarzer et al. 2023",
        "evaluations after training at replay ratio 8, averaged from its result files",
        PROTOCOLS["atari100k"],
        evaluated=True,
    ),
    "dopamine": Source(
        "Dopamine, Castro et al. 2018",
        "training scores over the preceding 250,000 steps, the mean of five runs of 50M steps",
        PROTOCOLS["dopamine"],
    ),
    "bbf_sticky": Source(
        "Schwarzer et al. 2023",
        "evaluations after training at replay ratio 2, averaged from its result files",
        PROTOCOLS["atari100k"] | _STICKY,
        evaluated=True,
    ),
    "dreamerv3": Source(
        "Hafner et al. 2023",
        "training scores along runs of 50M steps",
        PROTOCOLS["dopamine"] | {"noop_max": 30, "full_action_space": True},
    ),
    "btr": Source("Clark et al. 2024", "evaluations, mostly of one seed", _STICKY, evaluated=True),
}
# To be set beside any published agent, a run must have these rules, and that agent's `sticky`.
_USUAL_RULES = {"flicker": 0, "frame_skip": 4, "max_frames": 108_000, **dict.fromkeys(VARIANT)}
# The rules that may differ, as each is described when a source has it and a run does not.
_DIFFERENCES = {
    ("sticky", 0): "no sticky actions",
    ("max_frames", 108_000): "a cap of 108,000 frames",
    ("noop_max", 0): "no no-op starts",
    ("noop_max", 30): "up to 30 no-ops at the start",
    ("fire_reset", False): "no FIRE to serve",
    ("fire_reset", True): "FIRE pressed to serve",
    ("terminal_on_life_loss", False): "a lost life does not end a training episode",
    ("terminal_on_life_loss", True): "a lost life ends a training episode",
    ("full_action_space", True): "all 18 actions",
}


@functools.cache
def published_curves(game: str) -> dict[tuple[str, str], Curve]:
    """The scores on the ROM `game` against agent steps, by source and agent."""
    lines = resources.files(__package__).joinpath("published_scores.csv").read_text().splitlines()
    curves = {}
    for row in csv.DictReader(lines):
        if row["game"] == game:
            points = [(steps, score) for steps, score in row.items() if steps.isdigit() and score]
            curves[row["source"], row["agent"]] = Curve(*np.array(points, float).T)
    return curves


def comparable_curves(runs: Sequence[LoggedRun]) -> dict[tuple[str, str], Curve]:
    """The published curves of the runs' game whose rules are close to those of every run."""
    return {
        (source, agent): curve
        for (source, agent), curve in published_curves(runs[0].config.env).items()
        if all(_is_comparable(run.scored_protocol, SOURCES[source].rules) for run in runs)
    }


def _is_comparable(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    if ours["full_action_space"] and not theirs.get("full_action_space"):
        return False
    return (_USUAL_RULES | {"sticky": theirs["sticky"]}).items() <= ours.items()


def matching_point(curve: Curve, steps: float) -> tuple[int, float] | None:
    """The curve's first point with as much training as `steps`, unless it has twice as much.

    An earlier point would favour our run, by comparing it with an agent that had trained less.
    """
    matches = np.flatnonzero((steps <= (1 + SLACK) * curve.x) & (curve.x < 2 * steps))
    return (int(curve.x[matches[0]]), float(curve.y[matches[0]])) if len(matches) else None


def describe(source: Source, runs: Sequence[LoggedRun]) -> str:
    """Says what the source's figures are, and which of its rules some of the runs do not share."""
    life = "terminal_on_life_loss"  # a rule of training, which an evaluation does not have
    ours = [{**run.scored_protocol, life: run.config.protocol[life]} for run in runs]
    differences = [
        words
        for (rule, value), words in _DIFFERENCES.items()
        if source.rules.get(rule) == value and any(rules[rule] != value for rules in ours)
    ]
    return f"{source.scores}." + (f" Unlike here: {', '.join(differences)}." if differences else "")
