"""A study's jobs, all checked before any starts, and matched with the runs that exist already."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent.config.feasibility import check_training
from agent.config.game import reward_shorthands
from agent.config.resolve import Request
from agent.config.settings import Config
from agent.errors import BadInput
from agent.storage.checkpoint import Checkpoint
from agent.storage.config_file import saved_config
from agent.storage.directory import safe_name
from agent.storage.identity import Identity
from agent.storage.migrations import given_settings, identity_in_checkpoint, migrate_saved
from agent.study.cells import Cell, expand
from agent.study.grid import Study
from agent.study.jobs import Job
from agent.study.naming import FoundRun, Variant, find_runs
from agent.study.saved import SavedRun
from agent.training.continuation import Continuation, continue_run
from agent.training.starting import read_request
from envs.protocol import Spaces

_LONGEST_NAME = 240  # bytes; file systems allow 255, and the output file's name is longer
_OWN_TO_A_RUN = ("seed", "threads", "device")


class Plan(NamedTuple):
    jobs: list[Job]  # seeds vary slowest, so that a study is complete at every stage
    labels: dict[Path, str]  # of the runs, old ones too, whose settings alone do not name them
    notes: list[str]


def plan_study(study: Study, folder: Path, index: int | None = None) -> Plan:
    """With `index`, of that job alone."""
    cells, found, plan = expand(study), find_runs(folder), Plan([], {}, [])
    by_method = defaultdict(list)
    for cell in cells:
        by_method[safe_name(cell.method)].append(cell)
    methods = {
        name: _MethodPlan(own, found.get(name, []), folder, plan) for name, own in by_method.items()
    }
    order = sorted((turn, n) for n, cell in enumerate(cells) for turn in range(len(cell.seeds)))
    if index is not None and index >= len(order):
        raise BadInput(f"index = {index}, but the runs are numbered 0 to {len(order) - 1}.")
    jobs_of = functools.cache(lambda n: methods[safe_name(cells[n].method)].jobs(cells[n]))
    names = set()
    for turn, place in order if index is None else [order[index]]:
        job = jobs_of(place)[turn]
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
            settings = migrate_saved(run.saved.settings)
            settings |= reward_shorthands(settings.get("reward_transform"))
            variant = Variant.of(self._name, self._varying, settings)
            self._existing[run.game, variant][run.seed] = run.saved
            self._label(run.saved.directory, variant)

    def _label(self, directory: Path, variant: Variant) -> None:
        if self._labelled:
            self._plan.labels[directory] = variant.label

    def jobs(self, cell: Cell) -> list[Job]:
        config, spaces = cell.resolve()
        game, settings = config.game_title, cell.flags | config.saved_settings(spaces.pixels)
        variant, others = Variant.of(self._name, self._varying, settings), self._one_of_each_game
        existing = self._existing[game, variant]
        flags = cell.flags | ({"config": str(cell.file)} if cell.file else {})
        if existing:
            request = read_request(cell.flags, cell.file)
            if kept := self._kept_settings(request, config, list(existing.values())):
                config, spaces = cell._replace(flags=cell.flags | kept).resolve()
                flags |= kept
            for saved in existing.values():
                _continue(request.with_flags(**kept), saved)
        elif other := others.get(game) or next(iter(others.values()), None):
            check_alike(config, spaces, other, self._varying)
        check_training(config, spaces)
        jobs = []
        for seed in cell.seeds:
            directory = self._folder / variant.directory_name(game, seed)
            directory = existing[seed].directory if seed in existing else directory
            own = dataclasses.replace(config, seed=seed)
            jobs.append(Job(directory, flags | {"seed": seed}, own, spaces, variant.label))
            self._label(directory, variant)
        return jobs

    def _kept_settings(
        self, request: Request, config: Config, existing: Sequence[SavedRun]
    ) -> dict[str, Any]:
        """Runs keep their settings when a preset or a default changes, and new seeds share them."""
        for saved in existing:
            try:
                theirs, spaces, *_ = _continue(request, saved)
            except BadInput:  # this run set them explicitly, so try the next
                continue
            kept = {
                name: value
                for name, value in theirs.saved_settings(spaces.pixels).items()
                if name not in _OWN_TO_A_RUN and value != getattr(config, name)
            }
            if listed := ", ".join(f"{name} = {value}" for name, value in kept.items()):
                self._plan.notes.append(
                    f"{self._name} keeps the settings of its runs here: {listed}."
                )
            return kept
        return {}


def check_alike(config: Config, spaces: Spaces, other: SavedRun, varying: Collection[str]) -> None:
    """A new run of a method may differ from an old one only in its game, its seed and `varying`.

    Settings that were given to neither are not compared: they follow from the game or the others.
    """
    ours = Identity.of_new_run(config, spaces)
    theirs = Identity.from_state(
        migrate_saved(other.settings), identity_in_checkpoint(other.training)
    )
    given = config.given | given_settings(other.training)
    compared = given & ours.settings.keys() & theirs.settings.keys()
    free = {*varying, *config.declared().keys() - compared, "env", "seed", "num_timesteps"}
    for name, (old, new) in theirs.differences(ours).items():
        if name not in {*free, "extended_from"}:
            raise _another_study(f"{other.directory} holds a run whose {name} is {old}, not {new}.")


def continue_saved(request: Request, saved: SavedRun) -> Continuation:
    """As `train` would go on from it. Raises `BadInput` if it is another run."""
    theirs = saved_config(saved.settings, str(saved.checkpoint))
    checkpoint = Checkpoint(saved.checkpoint, theirs, saved.spaces, saved.steps, {}, saved.training)
    return continue_run(request, checkpoint)


def _continue(request: Request, saved: SavedRun) -> Continuation:
    try:
        return continue_saved(request.with_flags(seed=saved.settings.get("seed", 0)), saved)
    except BadInput as error:
        raise _another_study(str(error).partition("\n")[0]) from None


def _another_study(reason: str) -> BadInput:
    return BadInput(f"{reason}\nTo compare the values, list both; or give another --log_path.")
