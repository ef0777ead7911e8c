"""What another trainer's lengths count: agent steps or frames, and games or single lives."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.analysis.logs import Run
from agent.analysis.words import listing
from agent.errors import BadInput

_RANDOM_GAMES = 5
_FIRST_GAMES = 20
_LONGEST_SUSPECT = 400  # a longer life could as well be a whole game of a poor agent
_UNTRAINED = 0.15  # the highest human-normalised score of an agent that has not yet learned


class Unit(NamedTuple):
    name: str  # "steps" or "frames"
    evidence: str  # empty where there could be no doubt


def agent_steps(run: Run, unit: Unit) -> np.ndarray:
    """The run's step count at the end of each game."""
    if run.games.steps is not None:
        return run.games.steps
    steps = run.games.lengths.cumsum()
    steps /= run.config.frames_per_step if unit.name == "frames" else 1
    return steps


def detect_unit(run: Run, stated: str | None) -> Unit:
    if run.games.steps is not None or not run.config.atari or not len(run.games.lengths):
        return Unit("steps", "")
    if stated:
        return Unit(stated, "")
    if (total := run.logged_steps) and (name := _by_ratio(run.games.lengths.sum() / total)):
        return Unit(name, "from the step count in progress.csv")
    if re.search(r'#\s\{"', run.heading):
        return Unit("steps", "since baselines wrote it")
    # With another id the emulator skips frames too, and the wrappers may or may not skip again.
    if "noframeskip" in run.heading.lower() and (name := _by_first_games(run)):
        return Unit(name, "from the first games' lengths against random play")
    raise BadInput(
        f"cannot tell whether l counts agent steps or frames in {run.path}: give --length_unit "
        "steps (baselines) or --length_unit frames (Stable-Baselines3's make_atari_env)."
    )


def detected_units(runs: Sequence[Run], stated: str | None) -> list[str]:
    """A sentence for each kind of evidence that decided some runs' unit."""
    paths = defaultdict(list)
    for run in runs:
        if (unit := detect_unit(run, stated)).evidence:
            paths[unit].append(run.path)
    return [f"{listing(each, 3)}: taking l as {u.name}, {u.evidence}." for u, each in paths.items()]


def _by_ratio(logged_over_steps: float) -> str | None:
    if 0.5 < logged_over_steps < 1.7:
        return "steps"
    return "frames" if 2.5 < logged_over_steps < 7 else None


def _by_first_games(run: Run) -> str | None:
    """An untrained agent's games last about as long as the random policy's."""
    scores, lengths = run.games.scores[:_RANDOM_GAMES], run.games.lengths[:_RANDOM_GAMES]
    reference = run.config.reference
    if not reference or reference.normalize(float(np.median(scores))) > _UNTRAINED:
        return None
    return _by_ratio(float(np.median(lengths)) / reference.random_length)


def logs_lives(run: Run) -> str | None:
    """The evidence, if a log's first episodes are under half as long as a random policy's games."""
    if run.ours or not run.config.reference or not len(run.games.lengths):
        return None
    length = float(np.median(run.games.lengths[:_FIRST_GAMES]))
    if length > _LONGEST_SUSPECT or 2 * length >= run.config.reference.random_length:
        return None
    return f"its first episodes last {length:g} steps, under half a random game"
