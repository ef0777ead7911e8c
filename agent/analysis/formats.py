"""Writing a report. Names come from users' files, so every format escapes every cell."""

import base64
import csv
import html
import io
import json
import re
from typing import Any

from agent.analysis.layout import Section, notes, sections

Report = dict[str, Any]

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\ or a rule, these two would be read as options
    "*": "{*}",
    "±": r"$\pm$",
    "\ufffd": "?",
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.1rem; margin-top: 2rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .9rem; border-bottom: 1px solid #d8dee4;
         text-align: right; white-space: nowrap }
th { border-bottom: 2px solid #1c2128 }
.name { text-align: left }
img { max-width: 100% }
li { color: #57606a }
"""


def as_json(report: Report) -> str:
    return json.dumps(report, indent=2) + "\n"


def as_text(report: Report) -> str:
    lines = []
    for section in sections(report):
        rows = [section.header, *section.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines.append(section.title)
        for row in rows:
            cells = (
                cell.ljust(width) if index < section.names else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            lines.append("  " + "   ".join(cells))
        lines.append("")
    return "\n".join([*lines, *notes(report), ""])


def as_csv(report: Report) -> str:
    """One figure a row."""

    def text(name: str) -> str:  # or a spreadsheet would run it as a formula
        return f"'{name}" if re.match(r"\s*[-+=@]", name) else name

    rows: list[list[Any]] = []
    for cell in report["table"]:
        rows += [
            [measure, cell["game"], cell["method"], "", cell[measure], None, None]
            for measure in ("runs", "fewest_steps", "most_steps", "mean", "std", "human_normalized")
        ]
    estimates = [
        (f"aggregate_{name}", method, "", each)
        for method, named in report["aggregates"].items()
        for name, each in named.items()
    ] + [
        ("probability_of_improvement", each["method"], each["over"], each)
        for each in report["probability_of_improvement"]
    ]
    rows += [
        [name, "", m, over, e["value"], *(e["ci95"] or [None] * 2)]
        for name, m, over, e in estimates
    ]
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

    lines = []
    for section in sections(report):
        alignment = [{"l": "---", "r": "--:"}[side] for side in _sides(section)]
        header, *rows = (list(map(escape, row)) for row in (section.header, *section.rows))
        lines += [f"### {section.title}", "", *map(line, [header, alignment, *rows]), ""]
    return "\n".join([*lines, *(f"- {escape(note)}" for note in notes(report)), ""])


def as_latex(report: Report) -> str:
    def escape(text: str) -> str:
        return re.sub(r"(?<![\w-])-(?=\d)", "$-$", "".join(_LATEX.get(c, c) for c in text))

    lines = [r"% Needs \usepackage{booktabs}."]
    for number, section in enumerate(sections(report)):
        header, *rows = (
            " & ".join(map(escape, r)) + r" \\" for r in (section.header, *section.rows)
        )
        caption = " ".join([f"{section.title}.", *(notes(report) if number == 0 else ())])
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{escape(caption)}}}"]
        lines += [rf"\begin{{tabular}}{{{_sides(section)}}}", r"\toprule", header, r"\midrule"]
        lines += [*rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def as_html(report: Report, curves_svg: bytes) -> str:
    """One page that needs no other file and runs no script."""

    def row(tag: str, cells: list[str], names: int) -> str:
        opened = [f'<{tag} class="name">'] * names + [f"<{tag}>"] * len(cells)
        inner = (
            f"{start}{html.escape(cell)}</{tag}>"
            for start, cell in zip(opened, cells, strict=False)
        )
        return f"<tr>{''.join(inner)}</tr>"

    lines = ['<!doctype html><html lang="en"><meta charset="utf-8">']
    lines += ['<meta name="viewport" content="width=device-width, initial-scale=1">']
    lines += [f"<title>atari-agent report</title><style>{_STYLE}</style><h1>Results</h1><ul>"]
    lines += [*(f"<li>{html.escape(note)}</li>" for note in notes(report)), "</ul>"]
    for title, header, rows, names in sections(report):
        lines += [f"<h2>{html.escape(title)}</h2><div><table>", row("th", header, names)]
        lines += [*(row("td", cells, names) for cells in rows), "</table></div>"]
    source = f"data:image/svg+xml;base64,{base64.b64encode(curves_svg).decode()}"
    lines += [f'<h2>Learning curves</h2><img alt="Score against steps, by game" src="{source}">']
    return "\n".join([*lines, "</html>\n"])


def _sides(section: Section) -> str:
    return "l" * section.names + "r" * (len(section.header) - section.names)
