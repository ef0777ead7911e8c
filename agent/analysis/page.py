"""A report as one HTML page, which needs no other file and runs no script."""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader

from agent.analysis.caveats import caveats
from agent.analysis.layout import sections


class Picture(NamedTuple):
    title: str
    caption: str
    svg: bytes  # empty if it could not be drawn; the caption then says why

    @property
    def source(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


def as_html(report: dict[str, Any], pictures: Sequence[Picture], notebook: bool = False) -> str:
    templates = Environment(
        loader=PackageLoader("agent", "analysis"), autoescape=True, trim_blocks=True
    )
    parts = {"sections": sections(report), "caveats": caveats(report), "pictures": pictures}
    return templates.get_template("page.html").render(parts, report=report, notebook=notebook)
