"""Writes a report as a LaTeX table for a paper, escaping the names that users chose."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from agent.analysis.caveats import caveats, published_notes
from agent.analysis.layout import (
    AGGREGATE_ROWS,
    STEPS_ROW,
    Section,
    has_aggregates,
    score_table,
    sections,
)
from agent.analysis.report import Figures
from agent.analysis.words import fixed, span

_MOST_COLUMNS, _MOST_ROWS = 5, 35  # a larger table is set in small type, to fit a page
_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\ or \midrule, LaTeX would read [ and * as options
    "*": "{*}",
    "†": r"$^\dagger$",
    "°": r"$^\circ$",
    "²": "$^2$",
    "³": "$^3$",
    "\ufffd": "?",
    "\u2212": "$-$",
}
_KNOWN_TO_PDFLATEX = "\u2013\u2014\u2018\u2019“”ßøæł"
_SYMBOLS = {"±": "pm", "≥": "geq", "≤": "leq", "≠": "neq", "≈": "approx", "∈": "in"}
_SYMBOLS |= {"\u00d7": "times", "÷": "div", "·": "cdot", "√": "surd", "∇": "nabla"}
_SYMBOLS |= {"∞": "infty", "→": "rightarrow", "←": "leftarrow"}
_GREEK_CAPITALS = "ΓΔΘΛΞΠΣΦΨΩ"  # other capitals look Latin, and have no LaTeX command
_COMBINING_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING_ACCENTS, "`'^~=u.\"rvc", strict=True))


def as_latex(report: Figures, label: str, everything: bool) -> str:
    """The scores table, or every table if `everything`. Verdict and caveats become % comments."""
    needs = r"Needs \usepackage{booktabs}, and \usepackage{graphicx} to shrink a wide table."
    remarks = [needs, report["verdict"], *caveats(report)]
    lines = [f"% {line}" for remark in remarks for line in remark.splitlines()]
    bold = set(report["winners_by_game"].items())
    if has_aggregates(report) and report["winner"]:
        bold.add((AGGREGATE_ROWS["iqm"], report["winner"]))
    scores = _scores(report, _caption(report, bool(bold)))
    lines += _table(scores, label, bold | {pair[::-1] for pair in bold}, [*published_notes(report)])
    for number, section in enumerate(sections(report)[1:] if everything else (), start=2):
        lines += _table(section._replace(title=f"{section.title}."), f"{label}-{number}")
    return "\n".join(lines)


def _scores(report: Figures, caption: str) -> Section:
    """The main table. The scores on a game all have the same number of decimals."""
    largest: dict[str, float] = defaultdict(float)
    for cell in report["table"]:
        largest[cell["game"]] = max(largest[cell["game"]], abs(cell["mean"]))

    def decimals(game: str) -> int:
        return sum(largest[game] < limit for limit in (1, 100))

    def show(cell: dict[str, Any]) -> str:
        given = [cell[key] for key in ("mean", "std") if cell[key] is not None]
        figures = [fixed(each, decimals(cell["game"])) for each in given]
        return " ± ".join(figures) + ("†" if cell["stalled"] else "")

    return score_table(report, caption, show, decimals)


def _caption(report: Figures, bold: bool) -> str:
    steps = [run["agent_steps"] for run in report["runs"] if run["agent_steps"]]
    runs = [cell["runs"] for cell in report["table"]]
    after = f" after {span(steps)} steps" if steps else ""
    over = f"mean ± s.d. of {span(runs)} runs" if max(runs) > 1 else "one run each"
    kind = {"evaluation": "Evaluation", "tag": "Logged"}.get(report["score"], "Training")
    sentences = [report["title"] or f"{kind} scores{after}, {over}"]
    if has_aggregates(report):
        games = len(report["ranked_games"])
        interval = ", with 95% intervals" if any(e["ci95"] for e in report["ranking"]) else ""
        names = "Mean, median and interquartile mean (IQM)"
        sentences.append(f"{names}: human-normalised, over {games} games{interval}")
    if bold:
        others = "those of our other methods" if report["published"] else "all others"
        sentences.append(f"Bold: its 95% interval lies above {others}")
    if any(cell["stalled"] for cell in report["table"]):
        sentences.append("†Some episodes reached the frame cap")
    return " ".join(f"{sentence.rstrip('.')}." for sentence in sentences)


def _table(
    section: Section, label: str, bold: Collection[tuple[str, str]] = (), notes: Sequence[str] = ()
) -> list[str]:
    def line(row: list[str]) -> str:
        cells = [
            rf"\textbf{{\boldmath {_escape(cell)}}}" if (row[0], column) in bold else _escape(cell)
            for column, cell in zip(section.header, row, strict=True)
        ]
        return " & ".join(cells) + r" \\"

    steps = [row for row in section.rows if row[0] == STEPS_ROW]
    summary = [row for row in section.rows if row[0] in AGGREGATE_ROWS.values()]
    body = [row for row in section.rows if row not in (*steps, *summary)]
    wide, long = len(section.header) > _MOST_COLUMNS, len(section.rows) > _MOST_ROWS
    footnote = rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize {_escape(' '.join(notes))}}}"
    return [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape(section.title)}}}",
        rf"\label{{{label}}}",
        r"\medskip",
        *([r"\scriptsize\setlength{\tabcolsep}{3pt}"] if wide or long else []),
        *([r"\renewcommand{\arraystretch}{0.85}"] if long else []),
        r"\providecommand{\resizebox}[3]{#3}",  # without graphicx, the table keeps its width
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(side[0] for side in section.sides)}}}",
        r"\toprule",
        *map(line, [section.header, *steps]),
        r"\midrule",
        *map(line, body),
        *([r"\midrule", *map(line, summary)] if summary else []),
        r"\bottomrule",
        r"\end{tabular}}",
        *([footnote] if notes else []),
        r"\end{table}",
        "",
    ]


def _escape(text: str) -> str:
    letters = map(_escape_letter, unicodedata.normalize("NFC", text))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", "".join(letters))


def _escape_letter(letter: str) -> str:
    """One character in LaTeX. One that would stop pdfLaTeX becomes its number, as in [U+4E2D]."""
    if letter in _ESCAPES or letter.isascii() or letter in _KNOWN_TO_PDFLATEX:
        return _ESCAPES.get(letter, letter)
    if letter in _SYMBOLS:
        return f"$\\{_SYMBOLS[letter]}$"
    if letter in _GREEK_CAPITALS or ("\u03b1" <= letter <= "\u03c9" and letter != "\u03bf"):
        name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name.capitalize() if letter.isupper() else name}$"
    parts = unicodedata.normalize("NFKD", letter)
    if len(parts) == 2 and parts[0].isascii() and parts[1] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1]]}{{{parts[0]}}}"
    return "".join(map(_escape_letter, parts)) if parts != letter else f"{{[}}U+{ord(letter):04X}]"
