"""What `sweep` and `tune` share: reading their flags, and setting up for training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agent.cli.flags import DRY_RUN, Parser, parse_flags
from agent.config.learners import settings_for
from agent.config.schema import Setting
from agent.errors import BadInput
from agent.signals import StopSignals
from agent.storage.atomic import check_writable
from agent.streams import forgive_closed_streams
from agent.study.grid import SINGLE_RUN_ONLY, Study
from agent.study.jobs import Job, LocalRunner, Runner, local_capacity
from agent.study.parsing import OPTIONS, StudyFile, parse_values, read_study

FLAGS = {
    "study": Setting("a TOML file of settings, lists and methods", name="study", path=True),
    "config": Setting("a file of train's settings, for every run", name="config", path=True),
    **{name: OPTIONS[name] for name in ("log_path", "jobs", "ray_address")},
    "dry_run": DRY_RUN,
}


def parse_study(
    command: str, description: str | None, own: Mapping[str, Setting], arguments: Sequence[str]
) -> StudyFile:
    """Read the study file, and override it with the flags. `own` are sweep's or tune's flags."""
    if {"-h", "--help"} & {*arguments}:  # leave out train's flags, which fill ten screens
        parse_flags(Parser(command, description), own, ["--help"])
    algs = _algorithms(arguments)
    file = StudyFile(Study(), {}, {})
    if path := _value("study", arguments):
        file = read_study(Path(own["study"].parse(path)), algs)
    algs += [alg for method in file.study.methods() for alg in method.grid.get("alg", ())]
    settings = settings_for(algs)
    lists = settings.keys() - own.keys()
    flags = parse_flags(Parser(command, description), {**settings, **own}, arguments, lists)
    if single := [name for name in SINGLE_RUN_ONLY if name in flags]:
        raise BadInput(f"{single[0]} is for single runs, not for a sweep.")
    options = {name: flags.pop(name) for name in own if name in flags}
    grid = {name: parse_values(settings[name], value) for name, value in flags.items()}
    study = file.study.overridden(grid, Path(options["config"]) if "config" in options else None)
    return StudyFile(study, file.options | options, file.ranges)


def prepare(folder: Path) -> StopSignals:
    forgive_closed_streams()
    signals = StopSignals()
    signals.install()
    check_writable(folder)
    return signals


def open_runner(
    jobs: Sequence[Job], options: Mapping[str, Any], runs_per_process: int = 1
) -> Runner:
    """The queue that will train `jobs`: on Ray with --ray_address, or else on this machine."""
    if jobs and "ray_address" in options:
        from agent.study.ray_runner import RayRunner

        return RayRunner(options["ray_address"], jobs, options.get("jobs"), runs_per_process)
    return LocalRunner(local_capacity(jobs, options.get("jobs")), runs_per_process)


def _algorithms(arguments: Sequence[str]) -> list[str]:
    text = _value("alg", arguments)
    return parse_values(settings_for()["alg"], text) if text else []


def _value(name: str, arguments: Sequence[str]) -> str | None:
    """Read one flag ahead of the others. --alg and --study decide which other flags exist."""
    parser = Parser("", None)
    parser.add_argument(f"--{name}")
    value: str | None = getattr(parser.parse_known_args(arguments)[0], name, None)
    return value
