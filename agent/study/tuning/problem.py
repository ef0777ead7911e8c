"""What is tuned: one method on some games and seeds, and the jobs that try settings on it."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from agent.config.files import read_settings
from agent.config.learners import settings_for
from agent.config.schema import Scope
from agent.errors import BadInput
from agent.study.cells import expand
from agent.study.grid import MAX_RUNS, Method, Study
from agent.study.jobs import Job
from agent.study.plan import check_alike, plan_study
from agent.study.saved import read_saved, run_directories
from agent.study.tuning.ranges import parse_ranges
from agent.study.tuning.scoring import scale_for

STAGES = (0.25, 0.5, 1.0)  # shares of the budget; a trial may be pruned after each but the last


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
        self.starting_jobs = self._jobs(method.name, {}, folder / "trials")
        for name in ("stop_after", "stop_score"):
            if getattr(self.starting_jobs[0].config, name) is not None:
                raise BadInput(f"`tune` decides when its runs stop: leave {name} out.")
        self.seeds = sorted({job.config.seed for job in self.starting_jobs})
        self.scale = scale_for([job.config.env for job in self.starting_jobs])
        for name, each in self.ranges.items():  # a setting that no run uses is refused here
            for value in each.values:
                for cell in expand(self._changed(method.name, {name: [value]})):
                    cell.resolve()
        self.combinations = math.prod(each.size for each in self.ranges.values())
        first = self.starting_jobs[0]
        for earlier in filter(None, map(read_saved, islice(run_directories(folder / "trials"), 1))):
            check_alike(first.config, first.spaces, earlier, self.ranges)

    def check_size(self, trials: int) -> None:
        if trials * len(self.starting_jobs) > MAX_RUNS:
            raise BadInput(f"trials x games x seeds is limited to {MAX_RUNS:,}: lower --trials.")

    def fixed_settings(self) -> dict[str, list[Any]]:
        """Those that were given and decide a result, with the games and the seeds."""
        file = read_settings(self._study.config_file) if self._study.config_file else {}
        declared = self.starting_jobs[0].config.declared()
        given = {name: [value] for name, value in file.items()} | self._grid
        given |= {"alg": [self.starting_jobs[0].config.alg], "seed": self.seeds}
        return {
            name: values
            for name, values in given.items()
            if declared[name].scope is Scope.LEARNING or name == "preset"
        }

    def trial_jobs(self, number: int, settings: Mapping[str, Any], stage: int) -> list[Job]:
        grid = {name: [value] for name, value in settings.items()}
        jobs = self._jobs(f"trial {number}", grid, self.folder / "trials" / str(number))
        return [_until(job, STAGES[stage]) for job in jobs]

    def fresh_jobs(self, name: str, settings: Mapping[str, Any], count: int) -> list[Job]:
        """On seeds that no trial has seen. Each run ends with an evaluation."""
        grid = {key: [value] for key, value in settings.items()}
        grid["eval_interval"] = [self.starting_jobs[0].config.num_timesteps]
        grid["seed"] = list(range(self.seeds[-1] + 1, self.seeds[-1] + 1 + count))
        jobs = self._jobs(name, grid, self.folder / "check")
        return [_without_callbacks(job) for job in jobs]

    def _changed(self, name: str | None, grid: Mapping[str, list[Any]]) -> Study:
        method = Method(name, self._method.grid | dict(grid))
        return dataclasses.replace(self._study, named=(method,))

    def _jobs(self, name: str | None, grid: Mapping[str, list[Any]], folder: Path) -> list[Job]:
        return plan_study(self._changed(name, grid), folder).jobs


def _until(job: Job, share: float) -> Job:
    steps = max(1, round(share * job.config.num_timesteps))
    config = dataclasses.replace(job.config, stop_after=steps)
    return dataclasses.replace(job, flags={**job.flags, "stop_after": steps}, config=config)


def _without_callbacks(job: Job) -> Job:
    """One that stops runs early would leave nothing to compare."""
    return dataclasses.replace(job, flags={k: v for k, v in job.flags.items() if k != "callback"})


def labels_of(jobs: Sequence[Job]) -> dict[Path, str]:
    return {job.directory: job.label for job in jobs}
