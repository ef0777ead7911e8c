"""Tabulate final scores by game and method, with aggregates and bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.analysis import formats
from agent.analysis.curves import Axes
from agent.analysis.report import build_report
from agent.cli.flags import Parser
from agent.cli.reading import ReadingOptions, read_arguments, read_groups
from agent.config.schema import setting
from agent.display.terminal import note
from agent.runs.atomic import replacing
from agent.runs.logs import NAMES
from envs.errors import BadInput

_WRITERS = {
    ".txt": formats.as_text,
    ".json": formats.as_json,
    ".csv": formats.as_csv,
    ".md": formats.as_markdown,
    ".tex": formats.as_latex,
}


@dataclass(frozen=True)
class Options(ReadingOptions):
    json: bool = setting(False, "print one JSON object and nothing else")


def run(arguments: Sequence[str]) -> int:
    parser = Parser("report", __doc__, "DIR... [flags]")
    options, folders = read_arguments(parser, Options, (*_WRITERS, ".html"), arguments)
    out = Path(options.out) if options.out else None
    if out and (out.name in NAMES or out.name.lower().endswith("monitor.csv")):
        raise BadInput(f"{out.name} is the name of a log: choose another --out.")
    groups, protocols = read_groups(options, folders)
    report = build_report(groups, protocols)
    if out:
        if write := _WRITERS.get(out.suffix.lower()):
            text = write(report)
        else:
            from agent.analysis.plots import render_curves

            axes = Axes(length_unit=options.length_unit)
            text = formats.as_html(report, render_curves(groups, axes, "svg", note))
        with replacing(out) as draft:
            draft.write_text(text, encoding="utf-8")
    if options.json:
        print(formats.as_json(report), end="")
    else:
        print(f"Wrote {out}\n" if out else formats.as_text(report), end="")
    return 0
