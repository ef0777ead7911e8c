"""A report as the table that a paper prints. Names come from users' files, so all are escaped."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from agent.analysis.caveats import caveats, span
from agent.analysis.layout import Section, by_method, sections, with_interval
from agent.analysis.ranking import HUMAN
from agent.analysis.words import fixed

Report = dict[str, Any]

_AGGREGATE = "IQM"
_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\ or a rule, these two would be read as options
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "\ufffd": "?",
    "\u2212": "$-$",
    "\u2013": "--",
    "\u2014": "---",
    "\u2018": "`",
    "\u2019": "'",
    "“": "``",
    "”": "''",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "æ": r"\ae{}",
    "ł": r"\l{}",
    "°": r"$^\circ$",
    "²": "$^2$",
    "³": "$^3$",
}
_SYMBOLS = {
    "≥": "geq",
    "≤": "leq",
    "≠": "neq",
    "≈": "approx",
    "\u00d7": "times",
    "÷": "div",
    "·": "cdot",
    "→": "rightarrow",
    "←": "leftarrow",
    "∞": "infty",
    "∇": "nabla",
    "√": "surd",
    "∈": "in",
}
_GREEK_CAPITALS = "ΓΔΘΛΞΠΣΦΨΩ"  # the others look like Latin letters, and have no command
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c\u0327",
        "`'^~=u.\"rvc",
        strict=True,
    )
)


def as_latex(report: Report, label: str, everything: bool) -> str:
    """What does not fit a short caption stands above the table, in comments."""
    remarks = [r"Needs \usepackage{booktabs}.", report["verdict"], *caveats(report)]
    lines = [f"% {line}" for remark in remarks for line in remark.splitlines()]
    bold = set(report["winners_by_game"].items())
    if _has_aggregate(report) and report["winner"]:
        bold.add((_AGGREGATE, report["winner"]))
    scores = by_method(_caption(report, bool(bold)), "Game", _cells(report), report["methods"])
    lines += _table(scores, label, bold | {pair[::-1] for pair in bold})
    for number, section in enumerate(sections(report)[1:] if everything else (), start=2):
        lines += _table(section._replace(title=f"{section.title}."), f"{label}-{number}")
    return "\n".join(lines)


def _has_aggregate(report: Report) -> bool:
    return report["ranked_by"] == HUMAN and len(report["ranked_games"]) > 1


def _cells(report: Report) -> dict[tuple[str, str], str]:
    largest: dict[str, float] = defaultdict(float)
    for cell in report["table"]:
        largest[cell["game"]] = max(largest[cell["game"]], abs(cell["mean"]))
    cells = {}
    for cell in report["table"]:
        decimals = sum(largest[cell["game"]] < limit for limit in (1, 100))
        figures = [fixed(cell[key], decimals) for key in ("mean", "std") if cell[key] is not None]
        cells[cell["game"], cell["method"]] = " ± ".join(figures) + "†" * cell["stalled"]
    if _has_aggregate(report):
        cells |= {(_AGGREGATE, e["method"]): with_interval(e, 2) for e in report["ranking"]}
    return cells


def _caption(report: Report, bold: bool) -> str:
    steps = [run["agent_steps"] for run in report["runs"] if run["agent_steps"]]
    runs = [cell["runs"] for cell in report["table"]]
    after = f" after {span(steps)} steps" if steps else ""
    over = f"mean ± s.d. of {span(runs)} runs" if max(runs) > 1 else "one run each"
    kind = {"evaluation": "Evaluation", "tag": "Logged"}.get(report["score"], "Training")
    sentences = [report["title"] or f"{kind} scores{after}, {over}"]
    if _has_aggregate(report):
        games = len(report["ranked_games"])
        interval = ", with its 95% interval" * any(place["ci95"] for place in report["ranking"])
        sentences.append(f"IQM: human-normalised interquartile mean of {games} games{interval}")
    if bold:
        sentences.append("Bold: its 95% interval lies above all others")
    if any(cell["stalled"] for cell in report["table"]):
        sentences.append("†Some games hit the frame cap")
    return " ".join(f"{sentence.rstrip('.')}." for sentence in sentences)


def _table(section: Section, label: str, bold: Collection[tuple[str, str]] = ()) -> list[str]:
    def line(row: list[str]) -> str:
        cells = [
            rf"\textbf{{\boldmath {_escape(cell)}}}" if (row[0], column) in bold else _escape(cell)
            for column, cell in zip(section.header, row, strict=True)
        ]
        return "\\midrule\n" * (row[0] == _AGGREGATE) + " & ".join(cells) + r" \\"

    return [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape(section.title)}}}",
        rf"\label{{{label}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{{section.sides}}}",
        r"\toprule",
        line(section.header),
        r"\midrule",
        *map(line, section.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
        "",
    ]


def _escape(text: str) -> str:
    letters = map(_as_ascii, unicodedata.normalize("NFC", text))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", "".join(letters))


def _as_ascii(letter: str) -> str:
    """pdfLaTeX stops at most other characters. One that has no command is shown as its code."""
    if letter in _ESCAPES or letter.isascii():
        return _ESCAPES.get(letter, letter)
    if letter in _SYMBOLS:
        return f"$\\{_SYMBOLS[letter]}$"
    if letter in _GREEK_CAPITALS or ("\u03b1" <= letter <= "\u03c9" and letter != "\u03bf"):
        name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name.capitalize() if letter.isupper() else name}$"
    parts = unicodedata.normalize("NFKD", letter)
    if len(parts) == 2 and parts[0].isascii() and parts[1] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1]]}{{{parts[0]}}}"
    return "".join(map(_as_ascii, parts)) if parts != letter else f"{{[}}U+{ord(letter):04X}]"
