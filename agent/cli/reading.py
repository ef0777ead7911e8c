"""The arguments that `plot` and `report` share."""

from collections.abc import Sequence
from typing import Any

from agent.cli.flags import Parser, parse_flags
from agent.config.schema import settings_of


def read_arguments(
    parser: Parser, options: type, arguments: Sequence[str]
) -> tuple[list[str], dict[str, Any]]:
    """The folders, and the flags that were given."""
    parser.add_argument(
        "folders",
        nargs="+",
        metavar="DIR",
        help="runs, or folders of them; LABEL=DIR names the method",
    )
    flags = parse_flags(parser, settings_of(options), arguments)
    return flags.pop("folders"), flags
