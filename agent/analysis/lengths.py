"""Comparing runs after equal training: longer runs are cut, and shorter ones left out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from agent.analysis.grouping import Groups
from agent.analysis.logs import Run
from agent.analysis.readers.sources import GAMES
from agent.analysis.units import agent_steps, detect_unit
from agent.analysis.words import listing
from agent.errors import BadInput

SLACK = 0.1  # the logs of equal runs end a little apart, since games and iterations do


def at_equal_length(groups: Groups, unit: str | None, warn: Callable[[str], None]) -> Groups:
    """On each game, at the length that most runs have. A method with no score there has its own."""
    equal: Groups = {game: {} for game in groups}
    fates: dict[str, list[str]] = {"cut to": [], "left out, having no score at": []}
    cut, left_out = fates.values()
    for game, methods in groups.items():
        row = {method: _with_steps(runs, unit) for method, runs in methods.items()}
        timed = {m: runs for m, runs in row.items() if all(run.scored_steps for run in runs)}
        common = _usual_length(timed) if timed else 0
        for method, runs in row.items():
            shared = method in timed and any(_taken_at(run, common) for run in runs)
            length = common if shared else _usual_length({method: runs})
            words = "steps" if method in timed else "steps or frames"
            for run in runs:
                if taken := _taken_at(run, length):
                    equal[game].setdefault(method, []).append(taken)
                if taken is not run:
                    said = f"{run.path} ({_length(run):,} {words}, against {length:,})"
                    (cut if taken else left_out).append(said)
    for fate, paths in fates.items():
        if paths:
            cure = "--whole_runs scores each at its own end"
            warn(f"{fate} the length that most runs have: {listing(paths, 20)}. {cure}.")
    return equal


def _with_steps(runs: list[Run], unit: str | None) -> list[Run]:
    """With their lengths all in steps if the unit of their logs can be told, else all as logged."""

    def in_steps(run: Run) -> Run:
        if run.scored_steps or not len(run.games.lengths):
            return run
        return replace(run, length=int(agent_steps(run, detect_unit(run, unit))[-1]))

    try:
        return [in_steps(run) for run in runs]
    except BadInput:
        return [replace(run, length=0) for run in runs]


def _length(run: Run) -> int:
    return run.budgeted_steps or int(run.games.lengths.sum())


def _usual_length(row: Mapping[str, Sequence[Run]]) -> int:
    """That of the most runs. Of equals, the one that most methods reach, and then the longest."""
    by_method = [[_length(run) for run in runs] for runs in row.values()]
    every, longest = np.concatenate(by_method), np.array([max(each) for each in by_method])

    def support(length: int) -> tuple[int, int, int]:
        slack = SLACK * length
        return (abs(every - length) <= slack).sum(), (longest >= length - slack).sum(), length

    return max(every.tolist(), key=support)


def _taken_at(run: Run, length: int) -> Run | None:
    """None if it has no score there. A run that was to stop at a score is whole at any length."""
    if run.config.stops_at_score or abs(_length(run) - length) <= SLACK * length:
        return run
    if _length(run) < length:
        return None
    earliest = (1 - SLACK) * length
    if evaluation := run.evaluation:
        if not (near := [point for point in evaluation.curve if earliest <= point[0] <= length]):
            return None
        steps, mean = near[-1]
        return replace(run, evaluation=replace(evaluation, agent_steps=steps, mean=mean))
    if (ends := run.games.steps) is None:
        ends = run.games.lengths.cumsum() * _length(run) / run.games.lengths.sum()
    count = int((ends <= length).sum())
    # Games are logged as they end, but a mean may have been logged long before.
    if not count or (run.kind != GAMES and ends[count - 1] < earliest):
        return None
    return replace(run, cut_after=count, length=length if run.scored_steps else 0)
