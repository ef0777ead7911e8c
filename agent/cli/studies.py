"""What `sweep` and `tune` share: their flags, and the study that those describe."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agent.cli.flags import Parser, parse_flags
from agent.config.learners import settings_for
from agent.config.schema import Setting
from agent.errors import BadInput
from agent.study.grid import SINGLE_RUN_ONLY, Study, commas_separate, parse_grid, parse_values
from agent.study.study_file import OPTIONS, StudyFile, read_study

FLAGS = {
    "study": Setting("a TOML file of settings, lists and methods", name="study", path=True),
    "config": Setting("a file of train's settings, for every run", name="config", path=True),
    **{name: OPTIONS[name] for name in ("log_path", "jobs", "ray_address")},
    "dry_run": Setting(
        "check, and show the time, memory and disk; write nothing", name="dry_run", kind=bool
    ),
}


def parse_study(
    command: str, description: str | None, own: Mapping[str, Setting], arguments: Sequence[str]
) -> StudyFile:
    """The options are the values of the command's `own` flags. Flags win over the file."""
    if {"-h", "--help"} & {*arguments}:  # train's flags would make it ten screens long
        parse_flags(Parser(command, description), own, ["--help"])
    algs = _algorithms(arguments)
    file = StudyFile(Study(), {}, {})
    if path := _value("study", arguments):
        file = read_study(Path(own["study"].parse(path)), algs)
    algs += [alg for method in file.study.methods() for alg in method.grid.get("alg", ())]
    settings = settings_for(algs)
    typed, options = _parse(Parser(command, description), settings, own, arguments)
    config = options.get("config")
    study = dataclasses.replace(file.study, config_file=Path(config) if config else None)
    study = study.overridden(parse_grid(typed, settings))
    return StudyFile(study, file.options | options, file.ranges)


def _parse(
    parser: Parser,
    settings: Mapping[str, Setting],
    own: Mapping[str, Setting],
    arguments: Sequence[str],
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings, with those that take lists still as text; and the command's own flags."""
    declared = {name: _as_text(each) for name, each in settings.items() if name != "dry_run"}
    flags = parse_flags(parser, {**declared, **own}, _with_attached_lists(arguments, settings))
    if single := [name for name in SINGLE_RUN_ONLY if name in flags]:
        raise BadInput(f"{single[0]} is for single runs, not for a sweep.")
    options = {name: flags.pop(name) for name in own if name in flags}
    return flags, options


@dataclasses.dataclass(frozen=True)
class _Unparsed(Setting):
    """A flag that is read as its kind is, as a switch for one, but whose value may be a list."""

    def parse(self, value: object) -> Any:
        return value


def _as_text(declared: Setting) -> Setting:
    if not commas_separate(declared):
        return declared
    fields = dataclasses.fields(Setting)
    return _Unparsed(**{field.name: getattr(declared, field.name) for field in fields})


def _with_attached_lists(arguments: Sequence[str], settings: Mapping[str, Setting]) -> list[str]:
    """A switch needs no value, so `--soap true,false` has to become one word."""
    words: list[str] = []
    for word in arguments:
        flag = settings.get(words[-1][2:].replace("-", "_")) if words else None
        if flag and flag.kind is bool and re.fullmatch(r"\w+(, *\w+)+", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _algorithms(arguments: Sequence[str]) -> list[str]:
    text = _value("alg", arguments)
    return parse_values(settings_for()["alg"], text) if text else []


def _value(name: str, arguments: Sequence[str]) -> str | None:
    """Of a flag that says which other flags there are, and so is read before them."""
    parser = Parser("", None)
    parser.add_argument(f"--{name}")
    value: str | None = getattr(parser.parse_known_args(arguments)[0], name, None)
    return value
