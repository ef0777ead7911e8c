"""A study's jobs, all checked before any starts, and matched with the runs that exist already."""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agent.config.feasibility import check_training
from agent.config.resolve import saved_config
from agent.config.schema import Scope
from agent.config.settings import Config
from agent.storage.checkpoint import Checkpoint
from agent.study.cells import Cell, expand
from agent.study.grid import Study
from agent.study.jobs import Job, safe_name
from agent.study.naming import FoundRun, Variant, find_runs
from agent.study.saved import SavedRun
from agent.training.continuation import Continuation, continue_config
from envs.errors import BadInput
from envs.protocol import Spaces

_LONGEST_NAME = 240  # bytes; file systems allow 255, and the output file's name is longer
_OWN_TO_A_RUN = ("seed", "threads", "device")


class Plan(NamedTuple):
    jobs: list[Job]  # seeds vary slowest, so that a study is complete at every stage
    labels: dict[Path, str]  # of the runs, old ones too, whose settings alone do not name them
    notes: list[str]


def plan_study(study: Study, folder: Path) -> Plan:
    by_method = defaultdict(list)
    for place, cell in enumerate(expand(study)):
        by_method[safe_name(cell.method)].append((place, cell))
    found, plan = find_runs(folder), Plan([], {}, [])
    ordered = []
    for name, cells in by_method.items():
        method = _MethodPlan([cell for _, cell in cells], found.get(name, []), folder, plan)
        for place, cell in cells:
            ordered += [(turn, place, job) for turn, job in enumerate(method.jobs(cell))]
    names = set()
    for *_, job in sorted(ordered, key=lambda each: each[:2]):
        if job.name in names:
            raise BadInput(f"the sweep has {job.name} twice: list each game, seed and value once.")
        if len(job.name.encode()) > _LONGEST_NAME:
            raise BadInput(f"the name {job.name[:60]}... is too long: vary fewer settings at once.")
        names.add(job.name)
        plan.jobs.append(job)
    return plan._replace(notes=list(dict.fromkeys(plan.notes)))


class _MethodPlan:
    """Whatever has varied in a method, in this sweep or in an earlier one, tells its runs apart."""

    def __init__(
        self, cells: Sequence[Cell], found: Sequence[FoundRun], folder: Path, plan: Plan
    ) -> None:
        self._name, self._folder, self._plan = cells[0].method, folder, plan
        self._varying = {name for cell in cells for name in cell.varying}
        self._varying |= {name for run in found for name in run.varying}
        self._labelled = bool(self._varying) or cells[0].named
        self._existing: dict[tuple[str, Variant], dict[int, SavedRun]] = defaultdict(dict)
        self._one_of_each_game = {run.game: run.saved for run in found}
        for run in found:
            variant = Variant.of(self._name, self._varying, run.saved.settings)
            self._existing[run.game, variant][run.seed] = run.saved
            self._label(run.saved.directory, variant)

    def _label(self, directory: Path, variant: Variant) -> None:
        if self._labelled:
            self._plan.labels[directory] = variant.label

    def jobs(self, cell: Cell) -> list[Job]:
        game = cell.config.game_title
        settings = cell.flags | cell.config.saved_settings(cell.spaces.pixels)
        variant = Variant.of(self._name, self._varying, settings)
        existing = self._existing[game, variant]
        if not existing and game in self._one_of_each_game:
            self._check_alike(cell, self._one_of_each_game[game])
        cell = self._with_kept_settings(cell, list(existing.values()))
        check_training(cell.config, cell.spaces)
        jobs = []
        for seed in cell.seeds:
            directory = self._folder / variant.directory_name(game, seed)
            directory = existing[seed].directory if seed in existing else directory
            config = dataclasses.replace(cell.config, seed=seed)
            flags = cell.flags | {"seed": seed}
            jobs.append(Job(directory, flags, config, cell.spaces, variant.label))
            self._label(directory, variant)
        return jobs

    def _with_kept_settings(self, cell: Cell, existing: Sequence[SavedRun]) -> Cell:
        """Runs keep their settings when a preset or a default changes, and new seeds share them."""
        for saved in existing:
            with contextlib.suppress(BadInput):  # a later seed was given them, and cannot tell
                cell = self._keeping(cell, _continue(cell, saved))
                break
        for saved in existing:
            _continue(cell, saved)
        return cell

    def _keeping(self, cell: Cell, going_on: Continuation) -> Cell:
        kept = {
            name: value
            for name, value in going_on.config.saved_settings(going_on.spaces.pixels).items()
            if name not in _OWN_TO_A_RUN and value != getattr(cell.config, name)
        }
        if kept:
            listed = ", ".join(f"{name} = {value}" for name, value in kept.items())
            self._plan.notes.append(f"{self._name} keeps the settings of its runs here: {listed}.")
        config = dataclasses.replace(cell.config, **kept, given=cell.config.given | {*kept})
        return cell._replace(flags=cell.flags | kept, config=config, spaces=going_on.spaces)

    def _check_alike(self, cell: Cell, other: SavedRun) -> None:
        """A new point of a grid must differ from the old ones only in what its name says."""
        for name in sorted(cell.config.given - {*self._varying, *_OWN_TO_A_RUN, "num_timesteps"}):
            ours, theirs = getattr(cell.config, name), other.settings.get(name)
            if _decides_result(name, cell.config) and theirs not in (None, ours):
                raise _another_study(
                    f"{other.directory} holds a run whose {name} is {theirs}, not {ours}."
                )


def continue_saved(config: Config, spaces: Spaces, saved: SavedRun) -> Continuation:
    """As `train` would go on from it. Raises `BadInput` if it is another run."""
    theirs = saved_config(saved.settings, str(saved.checkpoint))
    checkpoint = Checkpoint(saved.checkpoint, theirs, saved.spaces, saved.steps, {}, saved.training)
    return continue_config(config, spaces, checkpoint)


def _continue(cell: Cell, saved: SavedRun) -> Continuation:
    try:
        config = dataclasses.replace(cell.config, seed=saved.settings.get("seed", 0))
        return continue_saved(config, cell.spaces, saved)
    except BadInput as error:
        raise _another_study(str(error).partition("\n")[0]) from None


def _decides_result(name: str, config: Config) -> bool:
    return config.declared()[name].scope is Scope.LEARNING


def _another_study(reason: str) -> BadInput:
    return BadInput(f"{reason}\nTo compare the values, list both; or give another --log_path.")
