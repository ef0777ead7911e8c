"""Reading a study file: shared settings, [methods.NAME] tables, and the [ranges] of `tune`."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agent.config.files import preset_names, read_preset, read_toml
from agent.config.learners import ALGORITHM_ALIASES, builds_on, learner_name, settings_for
from agent.config.schema import Setting, keyword
from agent.errors import BadInput, suggestion
from agent.messages import note
from agent.study.grid import LEARNER_KEYS, Grid, Method, Study, parse_grid, parse_values

# These belong to the command, not to a run. They stand at the top of the file, or are flags.
OPTIONS = {
    "log_path": Setting("the folder of the run directories", name="log_path", path=True),
    "jobs": Setting("runs at a time; default one a core", 1, 1024, name="jobs", kind=int),
    "ray_address": Setting("give whole runs to Ray: local, auto or HOST:PORT", name="ray_address"),
    "trials": Setting("trials in all", 1, 10_000, name="trials", kind=int, default=20),
    "fresh_seeds": Setting(
        "new seeds on which the best settings meet the starting ones",
        *(2, 100),
        name="fresh_seeds",
        kind=int,
        default=5,
    ),
}
_METHODS, _RANGES = "methods", "ranges"
_METHOD_NAME = re.compile(r"\w[\w .+-]{0,59}")


class StudyFile(NamedTuple):
    study: Study
    options: dict[str, Any]
    ranges: dict[str, Any]  # by setting, as they were written


def read_study(path: Path, algs: Collection[str] = ()) -> StudyFile:
    """`algs` are further learners whose settings the file may hold."""
    document = read_toml(path)
    with _located(str(path)):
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
            with _located(f"[methods.{name[:60]}]"):
                methods.append(_method(name, _grid(values, settings), shared))
        with _located("[ranges]"):
            _check_names(ranges, settings)
    if not methods and all(len(shared.get(key, ())) == 1 for key in LEARNER_KEYS):
        # As in a file of train's, one of each is one method: that algorithm with that preset.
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
    return parse_grid(values, settings)


def _check_names(values: Mapping[str, object], settings: Mapping[str, Setting]) -> None:
    for name in values:
        if name not in settings:
            hint = suggestion(name, [*settings, *OPTIONS])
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
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None
