"""Makes runs comparable by length of training: longer runs are cut, and shorter ones left out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from agent.analysis.grouping import Groups
from agent.analysis.logs import ASK_FOR_UNIT, LoggedRun
from agent.analysis.readers.folders import Warn
from agent.analysis.readers.scores import EPISODES
from agent.analysis.words import listing

SLACK = 0.1  # lengths within 10% count as equal, as runs of the same budget end a little apart
STEPS, AS_LOGGED = "steps", "steps or frames"


def training_lengths(runs: Sequence[LoggedRun]) -> tuple[str, list[int]]:
    """Returns (unit, each run's training length): steps if known, else summed episode lengths."""
    if all(run.scored_steps for run in runs):
        return STEPS, [run.budgeted_steps or 0 for run in runs]
    return AS_LOGGED, [int(run.log.lengths.sum()) for run in runs]


def at_equal_length(groups: Groups, warn: Warn) -> Groups:
    """Cut each game's runs to the training length that most have, and leave out shorter runs.

    If none of a method's runs has a score at that length, the method keeps its own usual length.
    """
    equal: Groups = {game: {} for game in groups}
    changed: dict[str, list[str]] = {"cut to": [], "left out, having no score at": []}
    cut, left_out = changed.values()
    for game, methods in groups.items():
        measured = {method: training_lengths(runs) for method, runs in methods.items()}
        units = {unit for unit, _ in measured.values()}
        usual = {u: _usual_length(each for of, each in measured.values() if of == u) for u in units}
        if len(units) > 1:
            unknown = listing(m for m, (unit, _) in measured.items() if unit == AS_LOGGED)
            warn(f"the steps of {unknown} on {game} are unknown: {ASK_FOR_UNIT}.")
        for method, (unit, lengths) in measured.items():
            runs, target = list(zip(methods[method], lengths, strict=True)), usual[unit]
            if not any(_taken_at(run, length, target, unit) for run, length in runs):
                target = _usual_length([lengths])
            for run, length in runs:
                if taken := _taken_at(run, length, target, unit):
                    equal[game].setdefault(method, []).append(taken)
                if taken is not run:
                    described = f"{run.path} ({length:,} {unit}, against {target:,})"
                    (cut if taken else left_out).append(described)
    for outcome, paths in changed.items():
        if paths:
            advice = "--whole_runs scores each run at its own end"
            warn(f"{outcome} the length that most runs have: {listing(paths, 20)}. {advice}.")
    return equal


def _usual_length(lengths_by_method: Iterable[list[int]]) -> int:
    """The most common training length. Ties go to the one most methods reach, then the longest."""
    by_method = list(lengths_by_method)
    every, longest = np.concatenate(by_method), np.array([max(each) for each in by_method])

    def support(length: int) -> tuple[int, int, int]:
        slack = SLACK * length
        return (abs(every - length) <= slack).sum(), (longest >= length - slack).sum(), length

    return max(every.tolist(), key=support)


def _taken_at(run: LoggedRun, length: int, target: int, unit: str) -> LoggedRun | None:
    """The run cut to the training length `target`, or None if it has no score close to there."""
    if run.config.stops_at_score or abs(length - target) <= SLACK * target:
        return run  # a run that stops on reaching a target score is complete at any length
    if length < target:
        return None
    earliest = (1 - SLACK) * target
    if evaluation := run.evaluation:
        if not (near := [point for point in evaluation.curve if earliest <= point[0] <= target]):
            return None
        steps, mean = near[-1]
        curve = tuple(point for point in evaluation.curve if point[0] <= steps)
        earlier = replace(evaluation, agent_steps=steps, mean=mean, curve=curve)
        return replace(run, evaluation=earlier)
    if (ends := run.log.steps) is None:
        ends = run.log.lengths.cumsum() * length / run.log.lengths.sum()
    count = int((ends <= target).sum())
    # If the log holds running means, the last one kept must be from within 10% of `target`.
    if not count or (run.log.kind != EPISODES and ends[count - 1] < earliest):
        return None
    return replace(run, log=run.log.take(slice(count)), cut_at=target if unit == STEPS else 0)
