"""The [ranges] of a study file: for each setting, a list of choices or two limits."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from agent.config.schema import Scope, Setting, keyword
from agent.errors import BadInput
from agent.study.grid import LEARNER_KEYS, parse_values

_LOG = Setting("", name="log", kind=bool)
_EXAMPLE = "{ low = 1e-5, high = 1e-2, log = true }"
_FIXED = ("env", "seed", "num_timesteps", "threads", "device", *LEARNER_KEYS)


class Range(NamedTuple):
    values: list[Any]  # the choices, or the low and the high limit
    scale: str  # "choice", "linear" or "log"

    @property
    def size(self) -> float:
        if self.scale == "choice":
            return len(self.values)
        low, high = self.values
        return high - low + 1 if isinstance(low, int) else math.inf


def parse_ranges(tables: Mapping[str, object], settings: Mapping[str, Setting]) -> dict[str, Range]:
    if not tables:
        raise BadInput(f"give --study FILE, with a table [ranges] such as lr = {_EXAMPLE}.")
    try:
        return {name: _parse_range(settings[name], table) for name, table in tables.items()}
    except BadInput as error:
        raise BadInput(f"[ranges]: {error}") from None


def _parse_range(declared: Setting, given: object) -> Range:
    name = declared.name
    if name in _FIXED or declared.scope is not Scope.LEARNING:
        raise BadInput(f"{name} cannot be tuned: give it one value, above [ranges].")
    if not isinstance(given, dict):
        choices = list(dict.fromkeys(parse_values(declared, given)))
        if len(choices) < 2:
            raise BadInput(f"{name} needs two or more choices, or limits such as {_EXAMPLE}.")
        return Range(choices, "choice")
    table = {keyword(key): value for key, value in given.items()}
    if declared.kind not in (int, float):
        raise BadInput(f"{name} is not a number: list its choices, as in [A, B].")
    if table.keys() - {"log"} != {"low", "high"}:
        raise BadInput(f"{name} takes low, high and perhaps log, as in {_EXAMPLE}.")
    low, high = declared.parse(table["low"]), declared.parse(table["high"])
    if low >= high:
        fault = "reversed" if low > high else "empty"
        raise BadInput(f"the range of {name}, {low} to {high}, is {fault}: low must be below high.")
    log = _LOG.parse(table.get("log", False))
    if log and low <= 0:
        raise BadInput(f"with log = true, the low limit of {name} must be above 0.")
    return Range([low, high], "log" if log else "linear")
