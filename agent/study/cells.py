"""From a study to its cells: each game with each combination of each method's settings."""

import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agent.config.settings import Config
from agent.errors import BadInput
from agent.study.grid import (
    LEARNER_KEYS,
    MAX_RUNS,
    SINGLE_RUN_ONLY,
    Grid,
    Method,
    Study,
    too_many_runs,
)
from agent.training.starting import new_run, read_request
from envs.protocol import Spaces

# These decide which of the other settings apply, as do those that a setting's `when` names.
_DECIDING = ("env", *LEARNER_KEYS, "wrapper", "load_path")
_DECIDING_IF_USED = ("ram", "network")


class Cell(NamedTuple):
    """The runs that differ in their seed alone."""

    method: str
    named: bool  # by a study file
    varying: tuple[str, ...]  # the settings of which its method lists several values
    flags: dict[str, Any]
    file: Path | None  # of train's settings, beneath the flags
    seeds: list[int]

    def resolve(self) -> tuple[Config, Spaces]:
        config, spaces = _resolve(self.flags, self.file)
        if single := [name for name in SINGLE_RUN_ONLY if getattr(config, name, None)]:
            raise BadInput(f"{single[0]} is for single runs, not for a sweep.")
        return config, spaces


def _resolve(flags: Mapping[str, Any], file: Path | None) -> tuple[Config, Spaces]:
    return new_run(read_request(flags, file))[:2]


def expand(study: Study) -> list[Cell]:
    """Games vary slowest. A setting goes to the cells that use it, and is refused if none does."""
    grids = [(method, _whole_grid(study, method)) for method in study.methods()]
    if sum(_size(grid, ("seed", *_DECIDING)) for _, grid in grids) > MAX_RUNS:
        raise too_many_runs()
    parts = [
        (method, grid, part)
        for method, grid in grids
        for part in itertools.islice(_parts(grid, study.config_file), MAX_RUNS + 1)
    ]
    if sum(_size(part, tuple(part)) for *_, part in parts) > MAX_RUNS:
        raise too_many_runs()
    for method, grid in grids:
        used_here = {name for each, _, part in parts if each is method for name in part}
        used_at_all = used_here.union(*(part for *_, part in parts))
        for name in grid:
            if name not in (used_here if name in method.grid else used_at_all):
                _refuse_unused(name, method, grid, study.config_file)
    parts.sort(key=lambda each: each[1]["env"].index(each[2]["env"][0]))
    return [cell for each in parts for cell in _cells(*each, study.config_file)]


def _whole_grid(study: Study, method: Method) -> Grid:
    grid = {name: values for name, values in study.shared.items() if name not in LEARNER_KEYS}
    if "env" not in (grid := grid | method.grid):
        raise BadInput("give the games: --env Pong,Breakout or --env atari57.")
    return grid


def _size(grid: Grid, names: tuple[str, ...]) -> int:
    return math.prod(len(grid[name]) for name in names if name in grid)


def _product(grid: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*grid.values()):
        yield dict(zip(grid, values, strict=True))


def _parts(grid: Grid, file: Path | None) -> Iterator[Grid]:
    """`grid` in parts, within each of which the same settings apply; the others are left out."""
    for first in _product({name: grid[name] for name in _DECIDING if name in grid}):
        yield from _decided(grid, first, file)


def _decided(grid: Grid, chosen: dict[str, Any], file: Path | None) -> Iterator[Grid]:
    config, spaces = _resolve(chosen, file)
    declared = config.declared()
    used = {name: values for name, values in grid.items() if config.uses(name, spaces.pixels)}
    deciding = {*_DECIDING_IF_USED, *(name for each in declared.values() for name in each.when)}
    if undecided := [name for name in used if name in deciding and name not in chosen]:
        name = min(undecided, key=lambda each: len(declared[each].when))
        for value in grid[name]:
            yield from _decided(grid, chosen | {name: value}, file)
    else:
        yield used | {name: [value] for name, value in chosen.items()}


def _refuse_unused(name: str, method: Method, grid: Grid, file: Path | None) -> None:
    place = f"[methods.{method.name}]: " if method.name and name in method.grid else ""
    try:  # `resolve` knows the reason
        _resolve({key: grid[key][0] for key in (*_DECIDING, name) if key in grid}, file)
    except BadInput as error:
        raise BadInput(f"{place}{error}") from None
    raise BadInput(f"{place}{name} applies to none of these runs: leave it out.")


def _cells(method: Method, grid: Grid, part: Grid, file: Path | None) -> list[Cell]:
    """Only the first is resolved here: that takes long, and a job of an array needs just one."""
    every = list(_product({name: part[name] for name in part if name != "seed"}))
    config, _ = _resolve(every[0], file)
    name, seeds = method.name or config.preset or config.alg, grid.get("seed", [config.seed])
    varying = tuple(key for key in every[0] if key != "env" and len(grid[key]) > 1)
    return [Cell(name, method.name is not None, varying, flags, file, seeds) for flags in every]
