"""What `plot` and `report` share: their arguments, and reading the runs that those name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from agent.analysis.grouping import Groups, group_runs, protocols_of
from agent.analysis.logs import load_runs
from agent.cli.flags import Parser, parse_flags
from agent.config.schema import setting, settings_of
from agent.display.terminal import warn
from agent.runs.atomic import check_output
from envs.errors import BadInput


@dataclass(frozen=True)
class ReadingOptions:
    out: str | None = setting(None, "the file to write; its suffix is the format", path=True)
    env: str | None = setting(None, "the game, for logs that do not name theirs")
    length_unit: str | None = setting(
        None,
        "what l counts in other trainers' logs; detected if not given",
        choices=("steps", "frames"),
    )
    mix_protocols: bool = setting(False, "pool runs whose protocols differ")


Options = TypeVar("Options", bound=ReadingOptions)


def read_arguments(
    parser: Parser, kind: type[Options], suffixes: Sequence[str], arguments: Sequence[str]
) -> tuple[Options, list[str]]:
    parser.add_argument(
        "folders",
        nargs="+",
        metavar="DIR",
        help="runs, or folders of them; LABEL=DIR names the method",
    )
    flags = parse_flags(parser, settings_of(kind), arguments)
    folders, options = flags.pop("folders"), kind(**flags)
    if options.out:
        if Path(options.out).suffix.lower() not in suffixes:
            raise BadInput(f"--out must end in one of {', '.join(suffixes)}.")
        check_output(Path(options.out))
    return options, folders


def read_groups(options: ReadingOptions, folders: Sequence[str]) -> tuple[Groups, list[str]]:
    """The runs by game and method, and their protocols in words."""
    runs = load_runs(folders, options.env, warn)
    return group_runs(runs), protocols_of(runs, options.mix_protocols)
