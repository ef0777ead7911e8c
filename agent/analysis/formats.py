"""Writing a report. Names come from users' files, so every format escapes every cell."""

import csv
import html
import io
import json
import re
from typing import Any

from agent.analysis.caveats import caveats
from agent.analysis.layout import sections
from agent.display.terminal import table

Report = dict[str, Any]

_MEASURES = (
    "runs",
    "fewest_steps",
    "most_steps",
    "mean",
    "std",
    "human_normalized",
    "capped_share",
)


def as_json(report: Report) -> str:
    return json.dumps(report, indent=2) + "\n"


def as_text(report: Report) -> str:
    lines = [report["title"], ""] if report["title"] else []
    lines += [report["verdict"], ""]
    for section in sections(report):
        rows = table([section.header, *section.rows], section.names)
        lines += [section.title, *(f"  {row}" for row in rows), ""]
    return "\n".join([*lines, *caveats(report), ""])


def as_csv(report: Report) -> str:
    """One figure a row."""

    def text(name: str) -> str:  # or a spreadsheet would run it as a formula
        return f"'{name}" if re.match(r"\s*[-+=@]", name) else name

    rows: list[list[Any]] = []
    for cell in report["table"]:
        rows += [
            [measure, cell["game"], cell["method"], "", cell[measure], None, None]
            for measure in _MEASURES
        ]
    estimates = [
        (f"aggregate_{name}", method, "", each)
        for kind in ("aggregates", "estimated_medians")
        for method, named in report[kind].items()
        for name, each in named.items()
    ] + [
        ("probability_of_improvement", each["method"], each["over"], each)
        for each in report["probability_of_improvement"]
    ]
    rows += [
        [name, "", m, over, e["value"], *(e["ci95"] or [None] * 2)]
        for name, m, over, e in estimates
    ]
    rows += [["rank", "", e["method"], "", e["rank"], None, None] for e in report["ranking"]]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["measure", "game", "method", "over", "value", "low", "high", "protocol"])
    protocol = "; ".join(report["protocols"])
    writer.writerows([*map(text, row[:4]), *row[4:], protocol] for row in rows)
    return out.getvalue()


def as_markdown(report: Report) -> str:
    def escape(text: str) -> str:
        marked = re.sub(r"[\\`*_\[\]|~$@!#]|(?<=www)\.|:(?=\S)", r"\\\g<0>", text)
        return html.escape(marked, quote=False)

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [f"## {escape(report['title'])}", ""] if report["title"] else []
    lines += [f"Result: {escape(report['verdict'])}", ""]  # a name alone might begin a list
    for section in sections(report):
        alignment = [{"l": "---", "r": "--:"}[side] for side in section.sides]
        header, *rows = (list(map(escape, row)) for row in (section.header, *section.rows))
        lines += [f"### {section.title}", "", *map(line, [header, alignment, *rows]), ""]
    return "\n".join([*lines, *(f"- {escape(note)}" for note in caveats(report)), ""])
