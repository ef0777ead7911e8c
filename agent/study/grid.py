"""What a study asks for: methods, each with a list of values for each of its settings."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.config.schema import Scope, Setting, keyword
from agent.errors import BadInput
from envs.scores import game_sets

MAX_RUNS = 10_000
LEARNER_KEYS = ("alg", "preset")  # a method has one of the two, or both
SINGLE_RUN_ONLY = ("view", "play", "save_path", "save_objective")
_WITH_OWN_COMMAS = ("wrapper", "callback", "meta_tasks", "log_info", "hiddens", "track", "freeze")

Grid = dict[str, list[Any]]  # the values of each setting; the runs are their product


@dataclass(frozen=True)
class Method:
    name: str | None  # None: it goes by its preset or its algorithm
    grid: Grid


@dataclass(frozen=True)
class Study:
    shared: Grid = dataclasses.field(default_factory=dict)
    named: tuple[Method, ...] = ()
    config_file: Path | None = None  # of train, beneath every run's settings

    def methods(self) -> list[Method]:
        """Where none is named, each algorithm and each preset is one."""
        listed = [{key: [value]} for key in LEARNER_KEYS for value in self.shared.get(key, ())]
        return list(self.named) or [Method(None, grid) for grid in listed or [{}]]

    def overridden(self, flags: Grid) -> "Study":
        """With flags in place of the same settings, wherever those stand."""
        if self.named and (keys := [key for key in LEARNER_KEYS if key in flags]):
            raise BadInput(f"the study file says what its methods are: leave --{keys[0]} out.")
        replaced = {*flags, *LEARNER_KEYS} if flags.keys() & LEARNER_KEYS else set(flags)
        named = tuple(Method(each.name, _without(each.grid, replaced)) for each in self.named)
        return Study(_without(self.shared, replaced) | flags, named, self.config_file)


def _without(grid: Grid, names: set[str]) -> Grid:
    return {name: values for name, values in grid.items() if name not in names}


def may_vary(declared: Setting) -> bool:
    """Only a setting that is saved with a run can tell two runs apart."""
    return declared.scope is not Scope.INVOCATION


def commas_separate(declared: Setting) -> bool:
    return may_vary(declared) and not declared.path and declared.name not in _WITH_OWN_COMMAS


def parse_grid(values: Mapping[str, object], settings: Mapping[str, Setting]) -> Grid:
    return {name: parse_values(settings[name], value) for name, value in values.items()}


def parse_values(declared: Setting, given: object) -> list[Any]:
    """One value, an array of them, or text such as 1e-4,7e-4 or 0-4, as checked values."""
    entries = given if isinstance(given, list) else [given]
    items: list[object] = []
    for entry in entries:
        split = isinstance(entry, str) and commas_separate(declared)
        items += _split(declared, str(entry)) if split else [entry]
        if len(items) > MAX_RUNS:
            raise too_many_runs()
    if not items:
        raise BadInput(f"{declared.name} = {given!r} lists nothing.")
    if len(items) > 1 and not may_vary(declared):
        raise BadInput(f"{declared.name} takes one value for all the runs, not a list.")
    parsed = [declared.parse(item) for item in items]
    if declared.name == "preset":
        return [keyword(name) for name in parsed]
    return parsed


def too_many_runs() -> BadInput:
    return BadInput(f"a sweep is limited to {MAX_RUNS:,} runs: shorten its lists, or split it.")


def _split(declared: Setting, text: str) -> list[object]:
    if declared.kind in (int, float) and declared.name != "seed":
        _refuse_comma_in_number(declared, text.strip())
    items: list[object] = []
    for item in filter(None, map(str.strip, text.split(","))):
        if declared.name == "env":
            items += game_sets().get(keyword(item).replace("_", ""), [item])
        elif declared.name == "seed" and (span := _span(item)):
            items += span[: MAX_RUNS + 1]
        else:
            items.append(item)
        if len(items) > MAX_RUNS:
            raise too_many_runs()
    return items


def _span(item: str) -> range | None:
    match = re.fullmatch(r"(\d{1,19}) ?[-\N{EN DASH}] ?(\d{1,19})", item)
    if not match:
        return None
    first, last = int(match[1]), int(match[2])
    if first > last:
        raise BadInput(f"seed {item} is a reversed range: write {last}-{first}.")
    return range(first, last + 1)


def _refuse_comma_in_number(declared: Setting, text: str) -> None:
    """0,25 and 10,000 are each one number to their writer, and would be lists of two."""
    decimal = declared.kind is float and re.fullmatch(r"0,\d{2,}|\d,\d+[eE]-\d+", text)
    if decimal or re.search(r"\d,0\d", text):
        raise BadInput(
            f"{declared.name} = {text[:60]!r} is ambiguous, since commas separate values. "
            "Write a number as 0.25 or 10_000, and a list as 0.0,25."
        )
