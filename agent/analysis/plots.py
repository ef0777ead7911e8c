"""Drawing learning curves: one panel a game, one look a method."""

import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from agent.analysis import drawing
from agent.analysis.curves import SCORE, Axes, Curve, band, run_curve
from agent.analysis.drawing import MOST_BANDS, Look
from agent.analysis.grouping import Groups, methods_of, runs_of
from agent.analysis.logs import Run
from agent.analysis.published import baselines_curves, dopamine_curves_for
from agent.analysis.readers.sources import EVALUATIONS, GAMES
from agent.analysis.units import detected_units
from agent.analysis.words import listing, printable
from agent.display.summaries import count
from agent.errors import BadInput
from agent.scores.yardstick import yardstick_curves

_X_LABELS = {"steps": "agent steps", "frames": "frames", "time": "minutes of training"}
_REFERENCE: Look = {"alpha": 0.4, "linestyle": ":", "marker": "o", "markersize": 3}
_DOPAMINE: dict[str, Look] = {
    agent: {"color": "dimgrey", "linestyle": ":", "marker": marker, "markersize": 5, "alpha": 0.7}
    for agent, marker in {"DQN": "v", "Rainbow": "s", "IQN": "*"}.items()
}
_YARDSTICK: Look = {"color": "black", "linestyle": "--", "linewidth": 1}
_YARDSTICK_LABEL = "preset best, with sticky actions"
_BAND: Look = {"color": "grey", "alpha": 0.25, "linewidth": 8}
_PANEL_INCHES = (4.6, 3.1)


@drawing.style()
def draw_curves(
    groups: Groups,
    views: Sequence[Axes],
    note: Callable[[str], None],
    title: str | None = None,
    inches: tuple[float, float] | None = None,
) -> Figure:
    """A panel for each game in each of the `views`, which differ in their y."""
    if any(axes.y == SCORE and axes.x != "time" for axes in views):
        for sentence in detected_units(runs_of(groups), views[0].length_unit):
            note(sentence)
    panels = len(groups) * len(views)
    if inches:  # whichever grid leaves the panels nearest to their usual shape
        columns = min(range(1, panels + 1), key=lambda n: _distortion(inches, n, panels))
    else:
        columns = panels if panels <= 3 else math.ceil(math.sqrt(panels))
    if len(groups) > 1 and len(views) > 1:
        columns = len(groups)
    rows = math.ceil(panels / columns)
    looks = drawing.looks_of(methods_of(groups))
    zoom = 1.4 if panels == 1 or len(looks) > MOST_BANDS else 1
    size = (_PANEL_INCHES[0] * columns * zoom, _PANEL_INCHES[1] * rows * zoom + 0.3 * bool(title))
    figure = drawing.ShownFigure(figsize=inches or size, layout="constrained")
    if title:
        width = int(figure.get_figwidth() * 9)
        figure.suptitle(textwrap.fill(printable(title), width), fontsize=13)
    legend: dict[str, Look] = {}
    without_yardstick = dict(groups) if views[0].yardstick else {}
    for row, axes in enumerate(views):
        drawn: dict[str, Look] = {}
        for number, (game, methods) in enumerate(groups.items(), start=row * len(groups) + 1):
            panel = figure.add_subplot(rows, columns, number)
            _dress(panel, game, axes, runs_of({game: methods}), brief=bool(inches))
            shown = _draw_methods(panel, methods, axes, looks)
            drawn |= shown
            if _YARDSTICK_LABEL in shown:
                without_yardstick.pop(game, None)
        if not drawn:
            raise BadInput(f"none of these runs has values in a column {axes.y!r} of its logs.")
        if missing := [method for method in looks if method not in drawn]:
            note(f"not drawn, since they log no {printable(axes.y)}: {listing(missing, 20)}.")
        legend |= drawn
    for game, methods in without_yardstick.items():
        note(f"no yardstick is drawn for {game}: {_why_no_yardstick(runs_of({game: methods})[0])}.")
    methods_first = {method: looks[method] for method in looks if method in legend} | legend
    drawing.add_legend(figure, list(methods_first.items()), grow=not inches)
    return figure


def _distortion(inches: tuple[float, float], columns: int, panels: int) -> float:
    rows = math.ceil(panels / columns)
    shape = (inches[0] / columns) / (inches[1] / rows) * _PANEL_INCHES[1] / _PANEL_INCHES[0]
    return max(shape, 1 / shape) * (rows * columns / panels) ** 3  # empty places count against it


def _draw_methods(
    panel: Any, methods: Mapping[str, list[Run]], axes: Axes, looks: Mapping[str, Look]
) -> dict[str, Look]:
    """Returns what the legend must explain."""
    drawn: dict[str, Look] = {}
    banded, end = len(methods) <= MOST_BANDS, 0.0
    for method, runs in methods.items():
        curves = [curve for run in runs if (curve := run_curve(run, axes))]
        if axes.x == "time":
            curves = [Curve(curve.x / 60, curve.y) for curve in curves]
        if curves:
            _draw_seeds(panel, curves, looks[method], banded)
            drawn[method] = looks[method]
            drawn |= {"range of the seeds": _BAND} if banded and len(curves) > 1 else {}
            end = max(end, *(curve.x[-1] for curve in curves))
    # One curve for each algorithm, in the colour of its first method.
    published = {_published_key(m, methods[m][0]): m for m in [*looks][::-1] if m in methods}
    for key, method in published.items():
        if key and (reference := _within(baselines_curves().get(key), axes, end)):
            panel.plot(*reference, color=looks[method]["color"], **_REFERENCE)
            drawn["baselines, published"] = {"color": "grey", **_REFERENCE}
    as_trained = [replace(run, evaluation=None) for runs in methods.values() for run in runs]
    for agent, published_curve in dopamine_curves_for(as_trained).items():
        if reference := _within(published_curve, axes, end):
            panel.plot(*reference, **_DOPAMINE[agent])
            drawn[f"Dopamine's {agent}, published"] = _DOPAMINE[agent]
    if axes.yardstick and (reference := _within(_yardstick(as_trained[0]), axes, end)):
        panel.plot(*reference, **_YARDSTICK)
        drawn[_YARDSTICK_LABEL] = _YARDSTICK
    panel.set_xlim(left=0)
    return drawn


def _yardstick(run: Run) -> Curve | None:
    points = yardstick_curves().get(run.config.env) if run.config.reference else None
    return None if points is None else Curve(*points)


def _why_no_yardstick(run: Run) -> str:
    if curve := _yardstick(run):
        return f"it is a curve of the score by steps or frames, from step {curve.x[0]:,.0f} on"
    return (
        f"there is one only for {len(yardstick_curves())} games, in their usual mode and difficulty"
    )


def _dress(panel: Any, game: str, axes: Axes, runs: Sequence[Run], brief: bool) -> None:
    in_full = axes.y == SCORE and not brief
    y_label = _score_label(runs, axes.window) if in_full else printable(axes.y)
    panel.set(title=game, xlabel=_X_LABELS[axes.x], ylabel=y_label)
    if axes.y == "kl":  # it spans several powers of ten
        panel.set_yscale("symlog", linthresh=1e-10)
        panel.yaxis.set_major_formatter("{x:.0e}")  # the default is mathematics, which is off
    if axes.x != "time":
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    drawing.tidy(panel)


def _score_label(runs: Sequence[Run], window: int) -> str:
    def mean(run: Run) -> str:
        if run.kind != GAMES:
            return "mean of each evaluation" if run.kind == EVALUATIONS else "mean as logged"
        if window == 1:
            return "game by game"
        if longest < window:
            return "mean of all games so far"
        return f"mean of up to {count(window, 'game')}"

    longest = max((len(run.games.scores) for run in runs if run.kind == GAMES), default=0)
    return "score, " + "\nor ".join(sorted(set(map(mean, runs)), reverse=True))


def _draw_seeds(panel: Any, curves: Sequence[Curve], look: Look, banded: bool) -> None:
    """The mean where all seeds have data; beyond that, each longer one alone and thin."""
    shared_end = -math.inf
    dot = {"marker": look["marker"] or "o", "markevery": None}
    if together := band(curves):
        mean, low, high = together
        panel.plot(*mean, **look | (dot if len(mean.x) == 1 else {}))
        if banded:
            panel.fill_between(mean.x, low, high, color=look["color"], alpha=0.2, linewidth=0)
        shared_end = mean.x[-1]
    for curve in curves:
        if curve.x[-1] > shared_end:
            rest = curve.resampled(max(shared_end, curve.x[0]), curve.x[-1])
            ends = dot if len(rest.x) == 1 else {"marker": ""}
            panel.plot(*rest, **look | ends, linewidth=0.6)


def _published_key(method: str, run: Run) -> tuple[str, str] | None:
    """The game and the algorithm, if the run's protocol is near enough to baselines' own."""
    algorithms = sorted({algorithm for _, algorithm in baselines_curves()})
    named = re.search("|".join(algorithms), method.lower())
    algorithm = run.config.traits["alg"] if run.ours else named and named[0]
    comparable = run.config.reference and not run.config.protocol["sticky"]
    return (run.config.env, algorithm) if algorithm and comparable else None


def _within(curve: Curve | None, axes: Axes, end: float) -> Curve | None:
    """The points of a published curve that fall within the panel."""
    if curve is None or axes.y != SCORE or axes.x == "time":
        return None
    x = curve.x * (4 if axes.x == "frames" else 1)
    within = x <= 1.05 * end
    return Curve(x[within], curve.y[within]) if within.any() else None
