"""Detect duplicate and dependent runs, which must not pass for independent seeds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from agent.analysis.grouping import Groups, cells_of, differing_settings
from agent.analysis.logs import Run
from agent.analysis.units import logs_lives
from agent.analysis.words import listing


class Doubt(NamedTuple):
    """A reason not to trust a method's figures."""

    text: str
    methods: set[str]


def without_copies(groups: Groups, warn: Callable[[str], None]) -> Groups:
    """Of runs that played the same games, the one that went furthest."""
    originals: dict[tuple[object, ...], list[Run]] = defaultdict(list)
    copies: dict[int, str] = {}
    every = [(game, method, run) for game, method, runs in cells_of(groups) for run in runs]
    for game, method, run in sorted(every, key=lambda each: _progress(each[2]), reverse=True):
        name = method.rpartition("/")[2]  # backup/ppo may repeat runs/ppo
        alike = originals[game, name, run.config.seed, run.config.origin, *run.games.scores[:1]]
        if original := next((other for other in alike if _repeats(run, other)), None):
            copies[id(run)] = f"{run.path} repeats {original.path}"
        else:
            alike.append(run)
    if copies:
        warn(f"a copy is not another seed, and is left out: {listing(copies.values())}.")
    kept: Groups = {game: {} for game in groups}
    for game, method, run in every:
        if id(run) not in copies:
            kept[game].setdefault(method, []).append(run)
    return kept


def _progress(run: Run) -> tuple[int, int]:
    return len(run.games.scores), run.scored_steps or 0


def _repeats(run: Run, longer: Run) -> bool:
    """Whether its games are the first of the other's. Their seeds are the same, or unknown."""
    pairs = (run.games.scores, longer.games.scores), (run.games.lengths, longer.games.lengths)
    if not all(np.array_equal(part, whole[: len(part)]) for part, whole in pairs):
        return False
    if run.config.seed is not None:
        return not differing_settings([run, longer])
    # Two seeds that learn nothing may play the same game over and over.
    return any((part != part[:1]).any() for part, _ in pairs)


def _same_seed(runs: Sequence[Run]) -> str | None:
    seeds = Counter(run.config.seed for run in runs if run.config.seed is not None)
    return next((f"seed {seed}" for seed, times in seeds.items() if times > 1), None)


def _same_origin(runs: Sequence[Run]) -> str | None:
    origins = Counter(run.config.origin for run in runs if run.config.origin)
    return next((origin for origin, times in origins.items() if times > 1), None)


def _other_settings(runs: Sequence[Run]) -> str | None:
    return listing(sorted(differing_settings(runs))) or None


def _unfinished_schedule(runs: Sequence[Run]) -> str | None:
    budget = runs[0].config.stated("num_timesteps")
    all_cut = all(run.cut_after for run in runs)
    return f"a budget of {budget:,}" if all_cut and isinstance(budget, int) else None


def _lives(runs: Sequence[Run]) -> str | None:
    return next(filter(None, map(logs_lives, runs)), None)


_CHECKS: dict[str, Callable[[Sequence[Run]], str | None]] = {
    "these logs seem to hold single lives, perhaps with clipped rewards, not games' raw scores, "
    "as when the monitor is outside the Atari wrappers": _lives,
    "runs with different settings share a label, and are averaged as if seeds": _other_settings,
    "runs with the same seed are averaged as if independent": _same_seed,
    "all of a method's runs were cut before the end of their schedules": _unfinished_schedule,
    "runs that began from the same agent vary less than independent seeds": _same_origin,
}


def doubts(groups: Groups) -> Iterator[Doubt]:
    for text, check in _CHECKS.items():
        found = [(g, m, detail) for g, m, runs in cells_of(groups) if (detail := check(runs))]
        if found:
            places = listing(f"{method} on {game} ({detail})" for game, method, detail in found)
            yield Doubt(f"{text}: {places}.", {method for _, method, _ in found})
