"""Rank methods, and tabulate their scores by game, with aggregates and bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.analysis.formats import as_json
from agent.analysis.results import FOLDERS_HELP, ReportOptions, report
from agent.cli.flags import Parser, parse_flags
from agent.config.schema import setting, settings_of


@dataclass(frozen=True)
class ReportFlags(ReportOptions):
    json: bool = setting(False, "print one JSON object and nothing else")


def run(arguments: Sequence[str]) -> int:
    parser = Parser("report", __doc__, "DIR... [flags]")
    parser.add_argument("folders", nargs="+", metavar="DIR", help=FOLDERS_HELP)
    flags = parse_flags(parser, settings_of(ReportFlags), arguments)
    wants_json = flags.pop("json", False)
    result = report(flags.pop("folders"), **flags)
    if wants_json:
        print(as_json(result.figures), end="")
    else:
        print(f"Wrote {flags['out']}\n" if "out" in flags else result.text, end="")
    return 0
