"""From what a user wrote to a `Study`: lists such as 1e-4,7e-4 or 0-4, and the study file."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agent.config.files import preset_names, read_preset, read_toml
from agent.config.learners import ALGORITHM_ALIASES, builds_on, learner_name, settings_for
from agent.config.schema import Scope, Setting, keyword
from agent.errors import BadInput, advice, suggestion
from agent.messages import note
from agent.study.grid import LEARNER_KEYS, MAX_RUNS, TOO_MANY_RUNS, Grid, Method, Study
from envs.scores import game_sets

# Options of `sweep` and `tune` themselves. Each is a flag, or a top-level key of the study file.
OPTIONS = {
    "log_path": Setting("the folder of the run directories", name="log_path", path=True),
    "jobs": Setting("runs at a time; default one per core", 1, 1024, name="jobs", kind=int),
    "ray_address": Setting("give whole runs to Ray: local, auto or HOST:PORT", name="ray_address"),
    "trials": Setting("trials in all", 1, 10_000, name="trials", kind=int, default=20),
    "fresh_seeds": Setting(
        "new seeds on which the best and the starting settings are compared",
        *(2, 100),
        name="fresh_seeds",
        kind=int,
        default=5,
    ),
}
_METHODS, _RANGES = "methods", "ranges"
_METHOD_NAME = re.compile(r"\w[\w .+-]{0,59}")
_WITH_OWN_COMMAS = ("wrapper", "callback", "meta_tasks", "log_info", "hiddens", "track", "freeze")


class StudyFile(NamedTuple):
    study: Study
    options: dict[str, Any]
    ranges: dict[str, Any]  # the study file's [ranges] table for `tune`, not yet checked


def read_study(path: Path, algs: Collection[str] = ()) -> StudyFile:
    """Read a --study file, allowing the settings of `algs`, the algorithms given with --alg."""
    document = read_toml(path)
    with located(str(path)):
        top = _by_keyword(document)
        tables = _table(top.pop(_METHODS, {}), _METHODS)
        ranges = _by_keyword(_table(top.pop(_RANGES, {}), _RANGES))
        options = {name: OPTIONS[name].parse(top.pop(name)) for name in OPTIONS if name in top}
        own = {
            name: _by_keyword(_table(each, f"methods.{name[:60]}")) for name, each in tables.items()
        }
        listed = [each["alg"] for each in (top, *own.values()) if "alg" in each]
        named = [alg for each in listed for alg in parse_values(settings_for()["alg"], each)]
        settings = settings_for([*algs, *named])
        shared = _grid(top, settings)
        methods = []
        for name, values in own.items():
            with located(f"[methods.{name[:60]}]"):
                methods.append(_method(name, _grid(values, settings), shared))
        with located("[ranges]"):
            _check_names(ranges, settings)
    if not methods and all(len(shared.get(key, ())) == 1 for key in LEARNER_KEYS):
        # One alg with one preset means that preset run with that alg, not two things to compare.
        methods = [Method(None, {key: shared[key] for key in LEARNER_KEYS})]
    return StudyFile(Study(shared, tuple(methods)), options, ranges)


def _method(name: str, grid: Grid, shared: Grid) -> Method:
    if not _METHOD_NAME.fullmatch(name):
        raise BadInput("a method's name is up to 60 letters, digits, spaces and _ . + -")
    if not grid.keys() & LEARNER_KEYS and keyword(name) in (*preset_names(), *ALGORITHM_ALIASES):
        key = "alg" if keyword(name) in settings_for()["alg"].choices else "preset"
        grid = {key: [keyword(name)]} | grid
    inherited = {key: shared[key] for key in LEARNER_KEYS if key in shared and key not in grid}
    if not grid.keys() & LEARNER_KEYS and not inherited:
        hint = suggestion(name, preset_names())
        raise BadInput(f'say what it trains, such as alg = "a2c" or preset = "fast".{hint}')
    if inherited and grid.keys() & LEARNER_KEYS and not _fit_together(inherited | grid):
        ((key, values),) = inherited.items()
        note(f"{name} goes without the {key} {', '.join(values)}, which is for another learner.")
        return Method(name, grid)
    return Method(name, inherited | grid)


def _fit_together(grid: Grid) -> bool:
    """Whether every algorithm in `grid` is, or subclasses, the one that each preset is for."""
    bases = [learner_name(read_preset(preset)) for preset in grid["preset"]]
    return all(builds_on(alg, base) for alg in grid["alg"] for base in bases)


def _grid(values: Mapping[str, object], settings: Mapping[str, Setting]) -> Grid:
    for name, value in values.items():
        if name in OPTIONS:
            raise BadInput(f"{name} is for the whole study: put it above the first table.")
        if isinstance(value, dict) and name in settings:
            raise BadInput(f"{name} is a table. A range for `tune` goes under [ranges].")
        if isinstance(value, dict):
            hint = suggestion(name, (_METHODS, _RANGES)) or f" Write [methods.{name[:60]}]."
            raise BadInput(f"unknown table [{name[:60]}].{hint}")
    _check_names(values, settings)
    return {name: parse_values(settings[name], value) for name, value in values.items()}


def _check_names(values: Mapping[str, object], settings: Mapping[str, Setting]) -> None:
    for name in values:
        if name not in settings:
            hint = advice(name, settings) or suggestion(name, [*settings, *OPTIONS])
            raise BadInput(f"unknown setting {name[:60]!r}.{hint}")


def _table(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        example = "[ranges]" if name == _RANGES else "[methods.a2c]"
        raise BadInput(f"{name} must be a table, with a heading such as {example}.")
    return value


def _by_keyword(values: Mapping[str, Any]) -> dict[str, Any]:
    result = {}
    for key, value in values.items():
        if keyword(key) in result:
            raise BadInput(f"{keyword(key)[:60]} is set twice.")
        result[keyword(key)] = value
    return result


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Begin the message of any `BadInput` with `place`."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def parse_values(declared: Setting, given: object) -> list[Any]:
    """Parse one value, an array, or a text such as 1e-4,7e-4 or 0-4, into a list of values."""
    own_commas = declared.path or declared.name in _WITH_OWN_COMMAS
    # A setting that is not saved with a run cannot vary, since the runs would look identical.
    may_vary = declared.scope is not Scope.INVOCATION
    items: list[object] = []
    for entry in given if isinstance(given, list) else [given]:
        is_list = isinstance(entry, str) and may_vary and not own_commas
        for item in _split(declared, str(entry)) if is_list else [entry]:
            items.append(item)
            if len(items) > MAX_RUNS:
                raise BadInput(TOO_MANY_RUNS)
    if not items:
        raise BadInput(f"{declared.name} = {given!r} lists nothing.")
    if len(items) > 1 and not may_vary:
        raise BadInput(f"{declared.name} takes one value for all the runs, not a list.")
    parsed = [declared.parse(item) for item in items]
    return [keyword(name) for name in parsed] if declared.name == "preset" else parsed


def _split(declared: Setting, text: str) -> Iterator[object]:
    # Refuse 0,25 and 10,000: the user means one number, but each would be read as a list of two.
    decimal = declared.kind is float and re.fullmatch(r"0,\d{2,}|\d,\d+[eE]-\d+", text.strip())
    numeric = declared.kind in (int, float) and declared.name != "seed"
    if decimal or (numeric and re.search(r"\d,0\d", text)):
        raise BadInput(
            f"{declared.name} = {text.strip()[:60]!r} is ambiguous, since commas separate values. "
            "Write a number as 0.25 or 10_000, and a list as 0.0,25."
        )
    for item in filter(None, map(str.strip, text.split(","))):
        span = re.fullmatch(r"(\d{1,19}) ?[-\N{EN DASH}] ?(\d{1,19})", item)
        if declared.name == "env":
            yield from game_sets().get(keyword(item).replace("_", ""), [item])
        elif declared.name == "seed" and span:
            first, last = int(span[1]), int(span[2])
            if first > last:
                raise BadInput(f"seed {item} is a reversed range: write {last}-{first}.")
            yield from range(first, last + 1)
        else:
            yield item
