"""Writes a report as text, JSON, CSV, Markdown or HTML, escaping the names that users chose."""

import base64
import csv
import html
import io
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from agent.analysis.caveats import caveats
from agent.analysis.layout import sections
from agent.analysis.report import Figures
from agent.analysis.words import PUBLISHED_MARK
from agent.display.terminal import table

_MEASURES = "runs fewest_steps most_steps mean std human_normalized capped_share"


class Picture(NamedTuple):
    title: str
    caption: str
    svg: bytes  # empty if the picture could not be drawn; the caption then says why


def as_json(report: Figures) -> str:
    return json.dumps(report, indent=2) + "\n"


def as_text(report: Figures) -> str:
    lines = [report["title"], ""] if report["title"] else []
    lines += [report["verdict"], ""]
    for section in sections(report):
        rows = table([section.header, *section.rows], section.name_columns)
        lines += [section.title, *(f"  {row}" for row in rows), ""]
    return "\n".join([*lines, *caveats(report), ""])


def as_csv(report: Figures) -> str:
    """The report as CSV, with one row for each number, such as a method's mean on one game."""
    out, protocol = io.StringIO(), "; ".join(report["protocols"])
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["measure", "game", "method", "over", "value", "low", "high", "protocol"])

    def write(names: Sequence[str], value: Any, ci95: Any = None, rules: str = protocol) -> None:
        # The apostrophe keeps a spreadsheet from running a name as a formula.
        safe = [f"'{name}" if re.match(r"\s*[-+=@]", name) else name for name in names]
        writer.writerow([*safe, value, *(ci95 or [None, None]), rules])

    for cell in report["table"]:
        for measure in _MEASURES.split():
            write([measure, cell["game"], cell["method"], ""], cell[measure])
    for method, estimates in (*report["aggregates"].items(), *report["estimated_medians"].items()):
        for name, estimate in estimates.items():
            write([f"aggregate_{name}", "", method, ""], **estimate)
    for pair in report["probability_of_improvement"]:
        names = ["probability_of_improvement", "", pair["method"], pair["over"]]
        write(names, pair["value"], pair["ci95"])
    for place in report["ranking"]:
        write(["rank", "", place["method"], ""], place["rank"])
    notes = {}  # a published figure carries its credit in place of the protocol
    for entry in report["published"]:
        agent = entry["agent"] + PUBLISHED_MARK
        notes[agent] = report["published_sources"][entry["source"]]
        for measure in ("score", "agent_steps", "human_normalized"):
            write(
                [f"published_{measure}", entry["game"], agent, ""],
                entry[measure],
                rules=notes[agent],
            )
    for name, estimates in report["published_aggregates"].items():
        agent = name + PUBLISHED_MARK
        for measure, estimate in estimates.items():
            write([f"published_aggregate_{measure}", "", agent, ""], **estimate, rules=notes[agent])
    return out.getvalue()


def as_markdown(report: Figures) -> str:
    from tabulate import tabulate

    def escape(text: str) -> str:
        marked = re.sub(r"[\\`*_\[\]~$@!#]|(?<=www)\.|:(?=\S)", r"\\\g<0>", text)
        return html.escape(marked, quote=False).replace("|", "&#124;")

    parts = [f"## {escape(report['title'])}"] if report["title"] else []
    # "Result:" stops Markdown from making a list of a verdict that starts with a name like "1.".
    parts.append(f"Result: {escape(report['verdict'])}")
    for section in sections(report):
        header, *rows = (list(map(escape, row)) for row in (section.header, *section.rows))
        grid = tabulate(rows, header, "pipe", colalign=section.sides, disable_numparse=True)
        parts += [f"### {section.title}", grid]
    return "\n\n".join([*parts, "".join(f"- {escape(note)}\n" for note in caveats(report))])


def as_html(report: Figures, pictures: Sequence[Picture], notebook: bool = False) -> str:
    """A self-contained page with no scripts. With `notebook`, only its body, to show in a cell."""
    from jinja2 import Environment, PackageLoader

    jinja = Environment(
        loader=PackageLoader("agent", "analysis"), autoescape=True, trim_blocks=True
    )
    jinja.filters["base64"] = lambda content: base64.b64encode(content).decode()
    parts = {"sections": sections(report), "caveats": caveats(report), "pictures": pictures}
    return jinja.get_template("page.html").render(parts, report=report, notebook=notebook)


WRITERS = {".txt": as_text, ".json": as_json, ".csv": as_csv, ".md": as_markdown}
