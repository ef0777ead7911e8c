"""Rank methods, and tabulate their scores by game, with aggregates and bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.analysis.formats import as_json
from agent.analysis.options import ReportOptions
from agent.analysis.results import report
from agent.cli.flags import Parser
from agent.cli.reading import read_arguments
from agent.config.schema import setting


@dataclass(frozen=True)
class Options(ReportOptions):
    json: bool = setting(False, "print one JSON object and nothing else")


def run(arguments: Sequence[str]) -> int:
    parser = Parser("report", __doc__, "DIR... [flags]")
    folders, flags = read_arguments(parser, Options, arguments)
    wants_json = flags.pop("json", False)
    result = report(folders, **flags)
    if wants_json:
        print(as_json(result.figures), end="")
    else:
        print(f"Wrote {flags['out']}\n" if "out" in flags else result.text, end="")
    return 0
