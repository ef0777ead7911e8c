"""A study's lists of settings, and the combinations of them that are to be trained."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent.config.settings import Config
from agent.errors import BadInput
from agent.training.starting import new_run, read_request
from envs.protocol import Spaces

MAX_RUNS = 10_000
TOO_MANY_RUNS = f"a sweep is limited to {MAX_RUNS:,} runs: shorten its lists, or split it."
LEARNER_KEYS = ("alg", "preset")  # each method that a study compares sets one or both
SINGLE_RUN_ONLY = ("view", "play", "save_path", "save_objective", "minutes")
# Resolved first, because they decide which of a run's other settings have any effect.
_DECIDING = ("env", *LEARNER_KEYS, "wrapper", "load_path")

Grid = dict[str, list[Any]]  # each setting's values; every combination of them is trained
_Resolver = Callable[..., tuple[Config, Spaces]]  # takes settings as keywords


class Method(NamedTuple):
    name: str | None  # from the study file's [methods.NAME]; None to use the preset or alg's name
    grid: Grid


@dataclasses.dataclass(frozen=True)
class Study:
    shared: Grid = dataclasses.field(default_factory=dict)
    named: tuple[Method, ...] = ()
    config_file: Path | None = None  # a file of `train`'s settings, which the grids override

    def methods(self) -> list[Method]:
        """What to compare: the study file's [methods.NAME] tables, or else each alg and preset."""
        listed = [{key: [value]} for key in LEARNER_KEYS for value in self.shared.get(key, ())]
        return list(self.named) or [Method(None, grid) for grid in listed or [{}]]

    def overridden(self, flags: Grid, config_file: Path | None) -> "Study":
        """A copy of this study in which command-line `flags` override the study file's values."""
        if self.named and (keys := [key for key in LEARNER_KEYS if key in flags]):
            raise BadInput(f"the study file says what its methods are: leave --{keys[0]} out.")
        replaced = [*flags, *LEARNER_KEYS] if flags.keys() & LEARNER_KEYS else [*flags]
        named = tuple(Method(name, _without(grid, replaced)) for name, grid in self.named)
        return Study(_without(self.shared, replaced) | flags, named, config_file)

    def whole_grid(self, method: Method) -> Grid:
        grid = _without(self.shared, LEARNER_KEYS) | method.grid
        if "env" not in grid:
            raise BadInput("give the games: --env Pong,Breakout or --env atari57.")
        return grid


class Cell(NamedTuple):
    """One combination of settings. Its runs differ only in their seed."""

    method: Method
    method_name: str
    flags: dict[str, Any]
    varying: list[str]  # the settings, other than env, that have several values in `method`
    seeds: list[int]


def resolve_run(file: Path | None, /, **flags: Any) -> tuple[Config, Spaces]:
    """The final settings of a new run of a study. `file` is the study's `config_file`."""
    config, spaces, *_ = new_run(read_request(flags, file))
    if single := [name for name in SINGLE_RUN_ONLY if getattr(config, name, None)]:
        raise BadInput(f"{single[0]} is for single runs, not for a sweep.")
    return config, spaces


def expand(study: Study) -> list[Cell]:
    """Every combination of settings, ordered by game, each without the settings it would ignore."""
    resolve = functools.cache(functools.partial(resolve_run, study.config_file))
    grids = [(method, study.whole_grid(method)) for method in study.methods()]
    if sum(math.prod(map(len, _without(grid, ["seed"]).values())) for _, grid in grids) > MAX_RUNS:
        raise BadInput(TOO_MANY_RUNS)
    cells = [cell for method, grid in grids for cell in _cells(method, grid, resolve)]
    if sum(len(cell.seeds) for cell in cells) > MAX_RUNS:
        raise BadInput(TOO_MANY_RUNS)
    for method, grid in grids:
        own_cells = [cell for cell in cells if cell.method is method]
        for name in _without(grid, ["seed"]):
            candidates = own_cells if name in method.grid else cells
            if not any(name in cell.flags for cell in candidates):
                _refuse_unused(name, method, grid, resolve)
    return sorted(cells, key=lambda c: study.whole_grid(c.method)["env"].index(c.flags["env"]))


def _cells(method: Method, grid: Grid, resolve: _Resolver) -> Iterator[Cell]:
    lists = _without(grid, ["seed"])
    for values in itertools.product(*lists.values()):
        combination = dict(zip(lists, values, strict=True))
        flags, config = _used_settings(combination, resolve)
        # Combinations that differ only in an unused setting are the same run. Keep the first.
        if all(name in flags or value == grid[name][0] for name, value in combination.items()):
            method_name = method.name or config.preset or config.alg
            varying = [name for name in flags if name != "env" and len(grid[name]) > 1]
            yield Cell(method, method_name, flags, varying, grid.get("seed", [config.seed]))


def _used_settings(settings: dict[str, Any], resolve: _Resolver) -> tuple[dict[str, Any], Config]:
    """Drop the `settings` that would have no effect on the run. Also returns the run's config.

    Settings such as `optimizer` decide which others have an effect, so they are resolved first.
    """
    chosen = {name: settings[name] for name in _DECIDING if name in settings}
    while True:
        config, spaces = resolve(**chosen)
        declared = config.declared()
        used = {name: value for name, value in settings.items() if config.uses(name, spaces.pixels)}
        switches = {"ram", "network", *(name for each in declared.values() for name in each.when)}
        if not (pending := [name for name in used if name in switches and name not in chosen]):
            return used | chosen, config
        name = min(pending, key=lambda each: len(declared[each].when))
        chosen[name] = settings[name]


def _refuse_unused(name: str, method: Method, grid: Grid, resolve: _Resolver) -> None:
    place = f"[methods.{method.name}]: " if method.name and name in method.grid else ""
    try:  # `resolve` usually refuses the unused setting itself, with a more exact message
        resolve(**{key: grid[key][0] for key in (*_DECIDING, name) if key in grid})
    except BadInput as error:
        raise BadInput(f"{place}{error}") from None
    raise BadInput(f"{place}{name} applies to none of these runs: leave it out.")


def _without(grid: Grid, names: Sequence[str]) -> Grid:
    return {name: values for name, values in grid.items() if name not in names}
