"""What `tune` searches: one method, the ranges of its settings, and the jobs that try them."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from agent.config.files import read_settings
from agent.config.learners import settings_for
from agent.config.schema import Scope, Setting, keyword
from agent.errors import BadInput
from agent.messages import note
from agent.storage.atomic import write_atomically
from agent.study.grid import LEARNER_KEYS, Method, Study, expand, resolve_run
from agent.study.jobs import Job
from agent.study.parsing import located, parse_values
from agent.study.plan import check_same_method, earlier_defaults, kept_note, plan_study
from agent.study.saved import read_saved, run_directories
from agent.study.tuning_scores import scale_for

# The shares of `num_timesteps` at which a trial is scored. A poor one is stopped at 0.25 or 0.5.
STAGES = (0.25, 0.5, 1.0)
_EXAMPLE = "{ low = 1e-5, high = 1e-2, log = true }"
_NOT_TUNABLE = ("env", "seed", "num_timesteps", "threads", "device", *LEARNER_KEYS)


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
    with located("[ranges]"):
        return {name: _parse_range(settings[name], table) for name, table in tables.items()}


def _parse_range(declared: Setting, given: object) -> Range:
    name = declared.name
    if name in _NOT_TUNABLE or declared.scope is not Scope.LEARNING:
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
    log = Setting("", name="log", kind=bool).parse(table.get("log", False))
    if log and low <= 0:
        raise BadInput(f"with log = true, the low limit of {name} must be above 0.")
    return Range([low, high], "log" if log else "linear")


class Problem:
    def __init__(self, study: Study, tables: Mapping[str, object], folder: Path) -> None:
        method, *others = study.methods()
        if others:
            raise BadInput(f"`tune` takes one method, and this study has {len(others) + 1}.")
        self._study, self._method, self.folder = study, method, folder
        self._grid = study.shared | method.grid
        self.ranges = parse_ranges(tables, settings_for(self._grid.get("alg", ())))
        for name, values in self._grid.items():
            if len(values) > 1 and name not in ("env", "seed"):
                raise BadInput(f"{name} is a list: give it one value, and its choices in [ranges].")
        self._kept: dict[str, Any] = {}  # old values of defaults that changed during the search
        self.starting_jobs = plan_study(self._with(method.name, {}), folder / "trials").jobs
        self.config, spaces = self.starting_jobs[0].config, self.starting_jobs[0].spaces
        for name in ("stop_after", "stop_score"):
            if getattr(self.config, name) is not None:
                raise BadInput(f"`tune` decides when its runs stop: leave {name} out.")
        self.seeds = sorted({job.config.seed for job in self.starting_jobs})
        self.scale = scale_for([job.config.env for job in self.starting_jobs])
        for name, each in self.ranges.items():  # refuse now what would make every trial fail
            for value in each.values:
                for cell in expand(self._with(method.name, {name: value})):
                    resolve_run(study.config_file, **cell.flags)
        earlier_runs = filter(None, map(read_saved, run_directories(folder / "trials")))
        if earlier := next(earlier_runs, None):
            check_same_method(self.config, spaces, earlier, self.ranges)
            if kept := earlier_defaults(self.config, spaces, [earlier]):
                self._kept = kept
                note(kept_note("the search", kept))

    def fixed_settings(self) -> dict[str, list[Any]]:
        """The games, the seeds, and the user's other settings that affect learning."""
        file = read_settings(self._study.config_file) if self._study.config_file else {}
        given = {name: [value] for name, value in file.items()} | self._grid
        given |= {"alg": [self.config.alg], "seed": self.seeds}
        return {
            name: values
            for name, values in given.items()
            if self.config.declared()[name].scope is Scope.LEARNING or name == "preset"
        }

    def trial_jobs(self, number: int, settings: Mapping[str, Any], stage: int) -> list[Job]:
        """The runs of trial `number`, which pause after the share `STAGES[stage]` of the steps."""
        steps = max(1, round(STAGES[stage] * self.config.num_timesteps))
        study = self._with(f"trial {number}", {**settings, "stop_after": steps})
        return plan_study(study, self.folder / "trials" / str(number)).jobs

    def fresh_jobs(self, name: str, settings: Mapping[str, Any], count: int) -> list[Job]:
        """Runs on `count` seeds that no trial has used. Each run ends with an evaluation."""
        study = self._with(name, {**settings, "eval_interval": self.config.num_timesteps})
        study.named[0].grid["seed"] = [self.seeds[-1] + 1 + n for n in range(count)]
        return [  # without callbacks, since one that stops a run early leaves nothing to compare
            dataclasses.replace(job, flags={**job.flags, "callback": None})
            for job in plan_study(study, self.folder / "check").jobs
        ]

    def _with(self, name: str | None, settings: Mapping[str, Any]) -> Study:
        grid = self._method.grid | {
            key: [value] for key, value in {**self._kept, **settings}.items()
        }
        return dataclasses.replace(self._study, named=(Method(name, grid),))

    def write_best(self, number: int, tuned: Mapping[str, Any]) -> Path:
        """Write best.toml for `train --config`. It sets `env` only if the search used one game."""
        given = self.fixed_settings()
        fixed = {name: each[0] for name, each in given.items() if len(each) == 1 and name != "seed"}
        if self.config.load_path:
            fixed["load_path"] = self.config.load_path
        heading = f"# The settings of trial {number}, which tuned {', '.join(tuned)}.\n"
        path = self.folder / "best.toml"
        write_atomically(path, (heading + tomli_w.dumps({**fixed, **self._kept, **tuned})).encode())
        return path
