"""A report as one HTML page, which needs no other file and runs no script."""

import base64
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any, NamedTuple

from agent.analysis.caveats import caveats
from agent.analysis.layout import Section, sections

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { font-size: 1.1rem; margin: 2.2rem 0 .4rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .9rem; border-bottom: 1px solid #d8dee4;
         text-align: right; white-space: nowrap }
th { border-bottom: 2px solid #1c2128 }
img { max-width: 100% }
li, .caption { color: #57606a }
.caption { margin: 0 0 .6rem }
.name { text-align: left }
.verdict { font-size: 1.15rem; padding: .7rem 1rem; background: #f3f6fa;
           border-left: 4px solid #1f77b4 }
.warning { color: #9a3c00 }
"""


class Picture(NamedTuple):
    title: str
    caption: str
    svg: bytes  # empty if it could not be drawn; the caption then says why


def as_html(report: dict[str, Any], pictures: Sequence[Picture]) -> str:
    title = report["title"]
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title or 'atari-agent report')}</title><style>{_STYLE}</style>",
        f"<h1>{escape(title or 'Results')}</h1>",
        as_fragment(report, pictures),
    ]
    return "\n".join([*lines, "</html>\n"])


def as_fragment(
    report: dict[str, Any], pictures: Sequence[Picture] = (), heading: str = "h2"
) -> str:
    """The verdict, the pictures, the tables and the caveats, for a page or a notebook."""
    lines = [f'<p class="verdict">{escape(report["verdict"])}</p>']
    if report["warnings"]:
        lines.append('<p class="warning">Read the warnings among the caveats, at the end.</p>')
    for title, caption, svg in pictures:
        lines.append(f'<{heading}>{title}</{heading}><p class="caption">{escape(caption)}</p>')
        source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
        lines += [f'<img alt="{title}" src="{source}">'] if svg else []
    for section in sections(report):
        lines += [f"<{heading}>{escape(section.title)}</{heading}>", *_table(section)]
    lines.append(f"<{heading}>Caveats</{heading}><ul>")
    for number, caveat in enumerate(caveats(report)):
        kind = ' class="warning"' if number < len(report["warnings"]) else ""
        lines.append(f"<li{kind}>{escape(caveat)}</li>")
    return "\n".join([*lines, "</ul>"])


def _table(section: Section) -> Iterator[str]:
    def row(tag: str, cells: list[str]) -> str:
        kinds = [' class="name"'] * section.names + [""] * (len(cells) - section.names)
        inner = (f"<{tag}{k}>{escape(cell)}</{tag}>" for k, cell in zip(kinds, cells, strict=True))
        return f"<tr>{''.join(inner)}</tr>"

    yield f"<div><table>{row('th', section.header)}"
    yield from (row("td", cells) for cells in section.rows)
    yield "</table></div>"
