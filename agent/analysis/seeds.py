"""Telling seeds from what only looks like them: copies, short runs, and runs that share a start."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from agent.analysis.grouping import Groups, cells_of, differing_settings
from agent.analysis.logs import Run
from agent.analysis.units import logs_lives
from agent.analysis.words import listing

SHORT = 0.25  # of the longest run of a method on a game: a shorter run is tabulated apart
SHORT_MARK = " (short)"
UNEVEN = 0.9  # and one shorter than this is pointed out
_TELLING_LENGTHS = 10  # so many different lengths are not repeated by chance


class Doubt(NamedTuple):
    """A reason not to trust a method's figures."""

    text: str
    methods: set[str]


def without_copies(groups: Groups, warn: Callable[[str], None]) -> Groups:
    """Of runs that played the same games, the one that went furthest."""
    kept: Groups = {game: {} for game in groups}
    copies = []
    for game, method, runs in cells_of(groups):
        originals: dict[tuple[object, ...], list[Run]] = defaultdict(list)
        for run in sorted(runs, key=_progress, reverse=True):
            first_game = *run.games.scores[:1], *run.games.lengths[:1]
            alike = originals[run.config.seed, run.config.origin, *first_game]
            if original := next((other for other in alike if _repeats(run, other)), None):
                copies.append(f"{run.path} repeats {original.path}")
            else:
                alike.append(run)
        distinct = {id(run) for alike in originals.values() for run in alike}
        kept[game][method] = [run for run in runs if id(run) in distinct]
    if copies:
        warn(f"a copy is not another seed, and is left out: {listing(copies)}.")
    return kept


def _progress(run: Run) -> tuple[int, int]:
    return len(run.games.scores), run.scored_steps or 0


def _repeats(run: Run, longer: Run) -> bool:
    """For runs of the same seed, or of none that is known."""

    def begins(part: np.ndarray | None, whole: np.ndarray | None) -> bool:
        return part is None or (whole is not None and np.array_equal(part, whole[: len(part)]))

    games, other = run.games, longer.games
    if not (begins(games.scores, other.scores) and begins(games.lengths, other.lengths)):
        return False
    if run.config.seed is not None:
        return not differing_settings([run, longer])
    if len(set(games.lengths[:1000])) >= _TELLING_LENGTHS:
        return True
    # Seeds that have learned nothing score alike, but not at the same times.
    if games.seconds is not None:
        return len(games.scores) > 1 and begins(games.seconds, other.seconds)
    return len(set(games.scores[:1000])) > 1


def short_runs_apart(groups: Groups, warn: Callable[[str], None]) -> Groups:
    """A run that has hardly begun says nothing of where its method ends."""
    parted: Groups = {game: {} for game in groups}
    moved = []
    for game, method, runs in cells_of(groups):
        lengths, unit = _lengths(runs)
        longest = max(lengths)
        for run, length in zip(runs, lengths, strict=True):
            short = length < SHORT * longest
            parted[game].setdefault(method + SHORT_MARK if short else method, []).append(run)
            moved += [f"{run.path} ({length:,} {unit}, against {longest:,})"] * short
    if moved:
        warn(f"much shorter than the other seeds, so kept apart as (short): {listing(moved)}.")
    return parted


def _lengths(runs: Sequence[Run]) -> tuple[list[int], str]:
    """Zeros if they cannot be compared, or if the runs were told to stop at a score."""
    if not any(run.config.stops_at_score for run in runs):
        if all(run.scored_steps is not None for run in runs):
            return [run.budgeted_steps or 0 for run in runs], "steps"
        if all(run.games.steps is None for run in runs):
            return [int(run.games.lengths.sum()) for run in runs], "steps or frames"
    return [0] * len(runs), ""


def _uneven(runs: Sequence[Run]) -> str | None:
    lengths, unit = _lengths(runs)
    uneven = min(lengths) < UNEVEN * max(lengths)
    return f"{min(lengths):,} to {max(lengths):,} {unit}" if uneven else None


def _same_seed(runs: Sequence[Run]) -> str | None:
    seeds = Counter(run.config.seed for run in runs if run.config.seed is not None)
    return next((f"seed {seed}" for seed, times in seeds.items() if times > 1), None)


def _same_only_game(runs: Sequence[Run]) -> str | None:
    logs = Counter(
        (run.games.scores[0], *run.games.lengths, run.games.seconds[0])
        for run in runs
        if run.config.seed is None and len(run.games.scores) == 1 and run.games.seconds is not None
    )
    return next((f"{times} runs" for times in logs.values() if times > 1), None)


def _same_origin(runs: Sequence[Run]) -> str | None:
    origins = Counter(run.config.origin for run in runs if run.config.origin)
    return next((origin for origin, times in origins.items() if times > 1), None)


def _other_settings(runs: Sequence[Run]) -> str | None:
    return listing(sorted(differing_settings(runs))) or None


def _mixed_sources(runs: Sequence[Run]) -> str | None:
    sources = sorted({run.source for run in runs if not run.ours})
    return listing(sources) if len(sources) > 1 else None


def _lives(runs: Sequence[Run]) -> str | None:
    return next(filter(None, map(logs_lives, runs)), None)


_OF_CURVES: dict[str, Callable[[Sequence[Run]], str | None]] = {
    "these logs seem to hold single lives, perhaps with clipped rewards, not games' raw scores, "
    "as when the monitor is outside the Atari wrappers": _lives,
    "runs with different settings share a label, and are averaged as if seeds": _other_settings,
    "runs with the same seed are averaged as if independent": _same_seed,
    "runs of one game each have the same log, and may be copies": _same_only_game,
    "logs of different kinds are averaged, and may be of the same runs": _mixed_sources,
    "runs that began from the same agent vary less than independent seeds": _same_origin,
}
_OF_TABLES = {"runs of unequal length, perhaps unfinished, are averaged": _uneven}


def doubts(groups: Groups, tabulated: bool) -> Iterator[Doubt]:
    for text, check in (_OF_CURVES | (_OF_TABLES if tabulated else {})).items():
        found = [(g, m, detail) for g, m, runs in cells_of(groups) if (detail := check(runs))]
        if found:
            places = listing(f"{method} on {game} ({detail})" for game, method, detail in found)
            yield Doubt(f"{text}: {places}.", {method for _, method, _ in found})
