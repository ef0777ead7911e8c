"""What all plots share: Matplotlib's settings, a line style for each method, and the legend."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from agent.analysis.words import printable

Look = dict[str, Any]  # Matplotlib's keywords for a line: its colour, dashes and markers

MOST_BANDS = 10  # more shaded bands than this in one panel would hide the lines
BAND: Look = {"color": "grey", "alpha": 0.25, "linewidth": 8}  # a shaded band, in a legend
# A $ in a name must not start a formula. PDFs get TrueType fonts, since publishers refuse Type 3.
_SETTINGS: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42}
_COLORS: Any = matplotlib.color_sequences["tab10"]
_DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)))  # dotted is reserved for published curves
_MARKERS = ("", *"s^DvPX*<>ph")


class ShownFigure(Figure):
    """A figure that a notebook displays. A plain Figure is displayed only if pyplot is in use."""

    def _repr_png_(self) -> bytes:
        return render(self, "png", dpi=100)


def titled_figure(inches: tuple[float, float], title: str | None) -> Figure:
    figure = ShownFigure(figsize=inches, layout="constrained")
    if title:
        figure.suptitle(textwrap.fill(printable(title), int(inches[0] * 9)), fontsize=13)
    return figure


@contextlib.contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS | {"font.size": 9}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def render(figure: Figure, file_format: str, dpi: int = 150) -> bytes:
    out = io.BytesIO()
    with style():
        figure.savefig(out, format=file_format, dpi=dpi)
    return out.getvalue()


def looks_of(methods: Sequence[str]) -> dict[str, Look]:
    """A line style for each method: 10 colours x 12 pairs of dashes and markers, 120 in all."""
    return {
        method: {
            "color": _COLORS[index % 10],
            "linestyle": _DASHES[index // 10 % len(_DASHES)],
            "marker": _MARKERS[index // 10 % len(_MARKERS)],
            "markersize": 4,
            "markevery": (index % 10 / 60, 1 / 6),  # offset, so that markers do not overlap
        }
        for index, method in enumerate(methods)
    }


def tidy(panel: Any) -> None:
    panel.grid(alpha=0.25)
    panel.spines[["top", "right"]].set_visible(False)


def add_legend(figure: Figure, entries: Sequence[tuple[str, Look]], grow: bool = True) -> None:
    """Puts the legend below the panels. With `grow`, the figure is enlarged to make room."""
    labels = [label for label, _ in entries]
    every_point: Look = {"markevery": None}
    handles = [Line2D([], [], **look | every_point) for _, look in entries]
    points = 9 if grow else 6.5
    entry_inches = points / 9 * (0.075 * max(map(len, labels)) + 0.75)
    width, height = figure.get_size_inches()
    if grow:
        width = max(width, entry_inches, min(entry_inches * math.ceil(len(labels) / 20), 16))
    across = max(1, int(width / entry_inches))
    if grow:
        figure.set_size_inches(width, height + 0.19 * math.ceil(len(labels) / across) + 0.15)
    look: Look = {"frameon": False, "handlelength": 3, "fontsize": points}
    figure.legend(handles, labels, loc="outside lower center", ncols=across, **look)
