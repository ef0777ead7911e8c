"""Groups runs by game and by *method*: an algorithm with its settings, whose runs are its seeds."""

import difflib
import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from agent.analysis.logs import LoggedRun
from agent.analysis.readers.configs import RULES, VARIANT
from agent.analysis.readers.scores import EVALUATIONS, MEANS
from agent.analysis.words import listing, printable
from agent.errors import BadInput

Groups = dict[str, dict[str, list[LoggedRun]]]  # by game, then by method


def group_runs(runs: Sequence[LoggedRun]) -> Groups:
    """Group runs by game and method. If settings differ, the name shows it: "a2c lr=0.1"."""
    namesakes = defaultdict(list)
    for run, name in zip(runs, _names(runs), strict=True):
        namesakes[name].append(run)
    named = [pair for name, each in namesakes.items() for pair in _tell_apart(name, each)]
    groups: Groups = {}
    for name, run in sorted(named, key=lambda pair: pair[1].config.game_title):
        methods = groups.setdefault(printable(run.config.game_title), {})
        methods.setdefault(printable(name), []).append(run)
    return groups


def cells_of(groups: Groups) -> Iterator[tuple[str, str, list[LoggedRun]]]:
    """Yields each game and method with its runs. Each is one cell of the report's table."""
    for game, methods in groups.items():
        for method in sorted(methods, key=_numbers_in_order):
            yield game, method, methods[method]


def runs_of(groups: Groups) -> list[LoggedRun]:
    return [run for *_, runs in cells_of(groups) for run in runs]


def methods_of(groups: Groups) -> list[str]:
    return sorted(
        {method for methods in groups.values() for method in methods}, key=_numbers_in_order
    )


def _numbers_in_order(name: str) -> tuple[list[str | float], str]:
    """A sort key that compares numbers by value, so that nsteps=5 comes before nsteps=20."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?)", name)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)], name


def differing_settings(runs: Sequence[LoggedRun]) -> set[str]:
    """The settings that differ between runs of one game. Ours and other trainers' are kept apart.

    The rules under which runs are scored, such as sticky actions, are left to `check_protocols`.
    """
    alike = defaultdict(list)
    for run in runs:
        if run.config.traits:
            alike[run.config.ours, run.config.env].append(run.config)
    checked = set() if any(run.evaluation for run in runs) else {*RULES, *VARIANT}
    return {
        name
        for configs in alike.values()
        for name in {name for config in configs for name in config.traits} - checked
        if len({config.traits[name] for config in configs if name in config.traits}) > 1
    }


def _tell_apart(name: str, runs: Sequence[LoggedRun]) -> Iterator[tuple[str, LoggedRun]]:
    differing = {
        ours: sorted(differing_settings([r for r in runs if r.config.ours == ours and not r.label]))
        for ours in (True, False)
    }
    shared = set.intersection(*(set(_marks(run)) for run in runs))
    for run in runs:
        traits = {} if run.label else run.config.traits
        words = [
            f"{key}={traits[key]}"
            for key in differing[run.config.ours]
            if traits.get(key) is not None
        ]
        words += [f"({mark})" for mark in _marks(run) if mark not in shared]
        yield " ".join([name, *words]), run


def _marks(run: LoggedRun) -> list[str]:
    marks = {
        "other trainer": not run.config.ours and not run.label,
        "fine-tuned": run.config.origin is not None,
        "evaluated": run.log.kind == EVALUATIONS and not run.evaluation,
        "running means": run.log.kind == MEANS and not run.evaluation and not run.config.ours,
        "best checkpoint": bool(run.evaluation and run.evaluation.of_best),
    }
    return [mark for mark, holds in marks.items() if holds]


def _names(runs: Sequence[LoggedRun]) -> list[str]:
    """Each run's method name: its label or logged name, or else its path's shortest unique end."""
    stated = [run.label or run.name or run.config.method for run in runs]
    paths = [() if name else _plain_path(run) for run, name in zip(runs, stated, strict=True)]
    namesakes = defaultdict(set)
    for path in paths:
        namesakes[path[-1:]].add(path)

    def shortest_end(path: tuple[str, ...]) -> str:
        others = namesakes[path[-1:]] - {path}
        size = 1
        while size < len(path) and any(other[-size:] == path[-size:] for other in others):
            size += 1
        return "/".join(path[-size:])

    return [name or shortest_end(path) for name, path in zip(stated, paths, strict=True)]


def _plain_path(run: LoggedRun) -> tuple[str, ...]:
    """The folder names in the run's path, without the game, the seed and any date.

    The seed is a number after "seed", "run" or "s", or the last number in the path that ends a
    folder's name. Other numbers are kept, because they may be settings, as in width_64/PPO_1.
    """
    title = "[-_ ]?".join(map(re.escape, run.config.env.split("_")))
    game = rf"(?<![a-z])(ale.)?{title}(noframeskip|deterministic)?(-v\d+)?(?![a-z])"
    names, seed = [], r"(^|(?<!\de)-|[_ ])(seed|run|s)?[-_=]?\d+$"  # the 3 in lr_1e-3 is no seed
    for part in reversed(Path(os.path.abspath(run.path)).parts):
        name = re.sub(rf"{game}|^[-_:\d]{{8,}}$", "", part, flags=re.IGNORECASE).strip("-_. ")
        name, found = re.subn(seed, "", name)
        seed = r"(^|[-_ ])(seed|run|s)[-_=]?\d+$" if found else seed
        names.append(name.strip("-_. "))
    return tuple(filter(None, reversed(names)))


def keep_methods(groups: Groups, wanted: str) -> Groups:
    """Keep the methods that --methods lists. A comma between digits (256,256) is part of a name."""
    methods, patterns = methods_of(groups), map(str.strip, re.split(r"(?<!\d),|,(?!\d)", wanted))
    kept = {m for pattern in patterns if pattern for m in _matching(pattern, methods)} or methods
    rows = {game: {m: row[m] for m in row if m in kept} for game, row in groups.items()}
    return {game: row for game, row in rows.items() if row}


def _matching(pattern: str, methods: Collection[str]) -> list[str]:
    """The method named `pattern`, or else all whose name, or a word of it, matches as a glob."""
    if pattern in methods:
        return [pattern]
    found = [m for m in methods if fnmatch.filter([m.lower(), *m.lower().split()], pattern.lower())]
    if not found:
        nearest = difflib.get_close_matches(pattern[:100], methods, n=len(methods), cutoff=0)
        raise BadInput(f"no method matches {pattern[:60]!r}: there are {listing(nearest, 10)}.")
    return found
