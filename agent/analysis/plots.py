"""Drawing learning curves: one panel a game, one colour a method."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from agent.analysis.curves import SCORE, Axes, Curve, band, published_curves, run_curve
from agent.analysis.grouping import Groups, methods_of
from agent.analysis.logs import Run
from agent.config.learners import ALGORITHMS
from envs.errors import BadInput

_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9}  # names stay text
_X_LABELS = {"steps": "agent steps", "frames": "frames", "time": "minutes of training"}
_REFERENCE: dict[str, Any] = {"alpha": 0.4, "linestyle": ":", "marker": "o", "markersize": 3}
_PANEL_INCHES = (4.6, 3.1)


def render_curves(
    groups: Groups, axes: Axes, file_format: str, note: Callable[[str], None]
) -> bytes:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        out = io.BytesIO()
        draw_curves(groups, axes, note).savefig(out, format=file_format, dpi=150)
    return out.getvalue()


def draw_curves(groups: Groups, axes: Axes, note: Callable[[str], None]) -> Figure:
    columns = math.ceil(math.sqrt(len(groups)))
    rows = math.ceil(len(groups) / columns)
    colors = {method: f"C{index}" for index, method in enumerate(methods_of(groups))}
    size = (_PANEL_INCHES[0] * max(columns, 1.35), _PANEL_INCHES[1] * rows + 0.6)
    figure = Figure(figsize=size, layout="constrained")
    drawn: dict[str, int] = {}
    referenced = False
    for number, (game, methods) in enumerate(groups.items(), start=1):
        panel = figure.add_subplot(rows, columns, number)
        _dress(panel, game, axes)
        ends = []
        for method, runs in methods.items():
            curves = [curve for run in runs if (curve := run_curve(run, axes, note))]
            if axes.x == "time":
                curves = [Curve(curve.x / 60, curve.y) for curve in curves]
            if curves:
                _draw_seeds(panel, curves, colors[method])
                drawn[method] = max(drawn.get(method, 0), len(curves))
                ends += [curve.x[-1] for curve in curves]
        for method, runs in methods.items():
            if reference := _reference(method, runs[0], axes, max(ends, default=0)):
                panel.plot(*reference, color=colors[method], **_REFERENCE)
                referenced = True
        panel.set_xlim(left=0)
    if not drawn:
        raise BadInput(f"none of these runs has values in a column {axes.y!r} of its progress.csv.")

    legend = [(method, Line2D([], [], color=colors[method])) for method in sorted(drawn)]
    if max(drawn.values()) > 1:
        legend.append(("range of the seeds", Line2D([], [], color="grey", alpha=0.25, linewidth=8)))
    if referenced:
        legend.append(("baselines, published", Line2D([], [], color="grey", **_REFERENCE)))
    labels, handles = zip(*legend, strict=True)
    across = max(1, int(size[0] * 13 / (max(map(len, labels)) + 6)))
    figure.legend(handles, labels, loc="outside lower center", ncols=across, frameon=False)
    return figure


def _dress(panel: Any, game: str, axes: Axes) -> None:
    y_label = f"score, mean of {axes.window} games" if axes.y == SCORE else axes.y
    panel.set(title=game, xlabel=_X_LABELS[axes.x], ylabel=y_label)
    if axes.x != "time":
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.grid(alpha=0.25)
    panel.spines[["top", "right"]].set_visible(False)


def _draw_seeds(panel: Any, curves: Sequence[Curve], color: str) -> None:
    """The mean where all seeds have data; beyond that, each longer one alone and thin."""
    shared_end = -math.inf
    if together := band(curves):
        mean, low, high = together
        panel.plot(*mean, color=color, marker="o" if len(mean.x) == 1 else None)
        panel.fill_between(mean.x, low, high, color=color, alpha=0.2, linewidth=0)
        shared_end = mean.x[-1]
    for curve in curves:
        if curve.x[-1] > shared_end:
            rest = curve.resampled(max(shared_end, curve.x[0]), curve.x[-1])
            panel.plot(*rest, color=color, linewidth=0.6)


def _reference(method: str, run: Run, axes: Axes, end: float) -> Curve | None:
    """The published points of the run's algorithm that fall within the panel."""
    named = re.search("|".join(ALGORITHMS), method.lower())
    algorithm = run.config.alg if run.ours else named and named[0]
    curve = published_curves().get((run.config.env, algorithm or ""))
    if curve is None or run.config.sticky or axes.y != SCORE or axes.x == "time":
        return None
    x = curve.x * (4 if axes.x == "frames" else 1)
    within = x <= 1.05 * end
    return Curve(x[within], curve.y[within]) if within.any() else None
