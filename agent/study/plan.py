"""From a study to its jobs: each is checked, named, and matched with any run that it resumes.

A run's directory is named GAME-METHOD[-setting=value...]-SEED.
"""

import contextlib
import dataclasses
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agent.config.feasibility import check_training
from agent.config.game import reward_shorthands
from agent.config.resolve import Request, Saved
from agent.config.schema import Source, as_text
from agent.config.settings import Config
from agent.errors import BadInput
from agent.storage.checkpoint import Checkpoint
from agent.storage.config_file import saved_config
from agent.storage.directory import safe_name
from agent.storage.identity import Identity
from agent.storage.migrations import migrate_saved
from agent.study.grid import Cell, Study, expand, resolve_run
from agent.study.jobs import Job
from agent.study.saved import SavedRun, read_saved
from agent.training.continuation import Continuation, continue_run
from agent.training.starting import read_request
from envs.protocol import Spaces

_LONGEST_NAME = 240  # bytes in a run's name; file systems allow 255, and NAME.log must fit too
_MAY_DIFFER_BETWEEN_SEEDS = ("seed", "threads", "device")
_ADVICE = "To compare the values, list both; or give another --log_path."


class StudyPlan(NamedTuple):
    jobs: list[Job]  # ordered by seed, so that a half-done study has runs of every method
    labels: dict[Path, str]  # for each existing or planned run directory, the name used in reports
    notes: list[str]


def plan_study(study: Study, folder: Path, index: int | None = None) -> StudyPlan:
    """List a study's jobs, or only job number `index`, which is much quicker in a large study."""
    cells, plan = expand(study), StudyPlan([], {}, [])
    saved_runs = list(filter(None, map(read_saved, sorted(folder.glob("*/")))))
    by_method = defaultdict(list)
    for cell in cells:
        by_method[safe_name(cell.method_name)].append(cell)
    planners = {name: _MethodPlanner(own, saved_runs, plan) for name, own in by_method.items()}

    @functools.cache
    def jobs_of(number: int) -> list[Job]:
        planner = planners[safe_name(cells[number].method_name)]
        return planner.jobs(cells[number], study.config_file, folder)

    order = sorted((turn, n) for n, cell in enumerate(cells) for turn in range(len(cell.seeds)))
    if index is not None and index >= len(order):
        raise BadInput(f"index = {index}, but the runs are numbered 0 to {len(order) - 1}.")
    jobs: dict[str, Job] = {}
    for turn, number in order if index is None else [order[index]]:
        job = jobs_of(number)[turn]
        if jobs.setdefault(job.name, job) is not job:
            raise BadInput(f"the sweep has {job.name} twice: list each game, seed and value once.")
        if len(job.name.encode()) > _LONGEST_NAME:
            raise BadInput(f"the name {job.name[:60]}... is too long: vary fewer settings at once.")
    return StudyPlan(list(jobs.values()), plan.labels, list(dict.fromkeys(plan.notes)))


class _MethodPlanner:
    """Plans one method's runs, named by the settings that this or an earlier sweep varied."""

    def __init__(self, cells: list[Cell], saved_runs: list[SavedRun], plan: StudyPlan) -> None:
        self._name, self._plan = cells[0].method_name, plan
        self._varying = {name for cell in cells for name in cell.varying}
        self._earlier: dict[SavedRun, int] = {}  # this method's existing runs, and their seeds
        for run in saved_runs:
            start = re.escape(f"{safe_name(run.game)}-{safe_name(self._name)}")
            if match := re.fullmatch(rf"{start}(-\w+=.*)?-(\d+)", run.directory.name):
                self._varying.update(re.findall(r"-(\w+)=", match[1] or ""))
                self._earlier[run] = int(match[2])
        self._needs_labels = bool(self._varying or cells[0].method.name)
        self._by_cell: dict[tuple[str, str], dict[int, SavedRun]] = defaultdict(dict)
        for run, seed in self._earlier.items():
            settings = migrate_saved(run.settings)
            shorthands = reward_shorthands(settings.get("reward_transform"))
            label = self._label(settings | shorthands | {"q_lambda": settings["alg"] == "q_lambda"})
            self._by_cell[run.game, label][seed] = run
            if self._needs_labels:
                plan.labels[run.directory] = label

    def _varying_values(self, settings: Mapping[str, Any]) -> dict[str, str]:
        return {name: as_text(settings[name]) for name in sorted(self._varying) if name in settings}

    def _label(self, settings: Mapping[str, Any]) -> str:
        values = self._varying_values(settings)
        return " ".join([self._name, *(f"{name}={value}" for name, value in values.items())])

    def jobs(self, cell: Cell, file: Path | None, folder: Path) -> list[Job]:
        """One job for each seed of `cell`, which is one combination of settings."""
        flags = cell.flags
        config, spaces = resolve_run(file, **flags)
        game, settings = config.game_title, flags | config.saved_settings(spaces.pixels)
        label = self._label(settings)
        existing = self._by_cell[game, label]
        if kept := self._kept_settings(
            read_request(flags, file), config, spaces, existing.values()
        ):
            config, spaces = resolve_run(file, **(flags := flags | kept))
            self._plan.notes.append(kept_note(self._name, kept))
        if existing:
            request = read_request(flags, file)
            for run in existing.values():
                _continue_with_own_seed(request, run)
        elif self._earlier:
            nearest = max(self._earlier, key=lambda run: run.game == game)
            check_same_method(config, spaces, nearest, self._varying)
        check_training(config, spaces)

        values = (f"{n}={safe_name(v)}" for n, v in self._varying_values(settings).items())
        stem = "-".join([safe_name(game), safe_name(self._name), *values])
        flags = flags | ({"config": str(file)} if file else {})
        jobs = []
        for seed in cell.seeds:
            directory = existing[seed].directory if seed in existing else folder / f"{stem}-{seed}"
            seeded = dataclasses.replace(config, seed=seed)
            jobs.append(Job(directory, flags | {"seed": seed}, seeded, spaces, label))
            if self._needs_labels:
                self._plan.labels[directory] = label
        return jobs

    def _kept_settings(
        self, request: Request, config: Config, spaces: Spaces, existing: Collection[SavedRun]
    ) -> dict[str, Any]:
        """The old values of any defaults or presets that changed after the method's first runs."""
        for run in existing:
            try:
                resumed, *_ = _continue_with_own_seed(request, run)
            except BadInput:  # this run cannot be resumed with these flags, so try the next
                continue
            return {
                name: value
                for name, value in resumed.saved_settings(spaces.pixels).items()
                if name not in _MAY_DIFFER_BETWEEN_SEEDS and value != getattr(config, name)
            }
        return earlier_defaults(config, spaces, self._earlier)


def earlier_defaults(config: Config, spaces: Spaces, earlier: Iterable[SavedRun]) -> dict[str, Any]:
    """Each default or preset value that has changed since the `earlier` runs, with its old value.

    Defaults depend on the game, so each earlier run is compared with a new run on its own game.
    """
    kept, settings = {}, config.saved_settings(spaces.pixels)
    names = filter(config.has_default, settings.keys() - set(_MAY_DIFFER_BETWEEN_SEEDS))
    defaults = {name: settings[name] for name in names}
    for run in {frozenset(run.training["given"]): run for run in earlier}.values():
        if run.training["identity"].get("load_path"):  # its settings came from the loaded agent
            continue
        values = migrate_saved(run.settings)
        chosen = values.keys() & {"env", "alg", "preset", *run.training["given"]}
        with contextlib.suppress(BadInput):  # skip a run whose settings cannot be resolved now
            saved = Saved(Source.RUN, "", {name: values[name] for name in chosen})
            new, _ = Request({}).resolve(saved)
            for name, old in saved_config(values, "").saved_settings(run.spaces.pixels).items():
                if name in defaults and defaults[name] == getattr(new, name, None) != old:
                    kept[name] = old
    return kept


def kept_note(method: str, kept: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{name} = {as_text(value)}" for name, value in kept.items())
    return f"{method} keeps the settings of its runs here: {listed}."


def check_same_method(
    config: Config, spaces: Spaces, earlier: SavedRun, varying: Collection[str]
) -> None:
    """Refuse a new run whose settings differ from `earlier`'s, unless they are meant to differ.

    The game, the seed, `num_timesteps` and the settings in `varying` are meant to. A setting that
    the user gave to neither run is not compared, since its default can depend on the game.
    """
    new = Identity.of_new_run(config, spaces)
    old = Identity.from_state(migrate_saved(earlier.settings), earlier.training["identity"])
    given = config.given | set(earlier.training["given"])
    not_compared = config.declared().keys() - (given & new.settings.keys() & old.settings.keys())
    for name, (was, now) in old.differences(new).items():
        if name not in {*varying, *not_compared, "env", "seed", "num_timesteps", "extended_from"}:
            raise BadInput(
                f"{earlier.directory} holds a run whose {name} is {was}, not {now}.\n{_ADVICE}"
            )


def continue_saved(request: Request, run: SavedRun) -> Continuation:
    """The settings with which `train` would resume `run`. Raises `BadInput` if it would refuse."""
    config = saved_config(run.settings, str(run.checkpoint))
    checkpoint = Checkpoint(run.checkpoint, config, run.spaces, run.steps, {}, run.training)
    return continue_run(request, checkpoint)


def _continue_with_own_seed(request: Request, run: SavedRun) -> Continuation:
    try:
        return continue_saved(request.with_flags(seed=run.settings.get("seed", 0)), run)
    except BadInput as error:  # replace the message's second line, which is advice for `train`
        raise BadInput(f"{str(error).splitlines()[0]}\n{_ADVICE}") from None
