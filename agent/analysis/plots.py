"""Draws learning curves, with a panel for each game and a line for each method."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from agent.analysis import drawing
from agent.analysis.curves import SCORE, Axes, Curve, band, run_curve
from agent.analysis.drawing import MOST_BANDS, Look
from agent.analysis.grouping import Groups, methods_of, runs_of
from agent.analysis.logs import LoggedRun
from agent.analysis.published import comparable_curves
from agent.analysis.readers.scores import EPISODES, EVALUATIONS
from agent.analysis.words import listing, printable
from agent.display.summaries import count
from agent.errors import BadInput
from agent.messages import note
from agent.scores.yardstick import yardstick_curves

_X_LABELS = {"steps": "agent steps", "frames": "frames", "time": "minutes of training"}
_BASELINES_LABEL = "baselines, published"
_BASELINES: Look = {"alpha": 0.4, "linestyle": ":", "marker": "o", "markersize": 3}
_DOPAMINE: dict[str, Look] = {
    agent: {"color": "dimgrey", "linestyle": ":", "marker": marker, "markersize": 5, "alpha": 0.7}
    for agent, marker in {"DQN": "v", "Rainbow": "s", "IQN": "*"}.items()
}
_YARDSTICK: Look = {"color": "black", "linestyle": "--", "linewidth": 1}
_YARDSTICK_LABEL = "preset best, with sticky actions"
_PANEL_INCHES = (4.6, 3.1)
_LEAST_KL = 1e-10  # a logarithmic axis cannot reach 0


@drawing.style()
def draw_curves(
    groups: Groups,
    views: Sequence[Axes],
    title: str | None = None,
    inches: tuple[float, float] | None = None,
) -> Figure:
    """Draw a panel for each game and each of `views`, which differ only in their y axis."""
    panels = len(groups) * len(views)
    if inches:  # choose the grid that keeps the panels nearest to their usual shape
        columns = min(range(1, panels + 1), key=lambda n: _distortion(inches, n, panels))
    else:
        columns = panels if panels <= 3 else math.ceil(math.sqrt(panels))
    if len(groups) > 1 and len(views) > 1:
        columns = len(groups)
    rows = math.ceil(panels / columns)
    looks = drawing.looks_of(methods_of(groups))
    zoom = 1.4 if panels == 1 or len(looks) > MOST_BANDS else 1
    size = (_PANEL_INCHES[0] * columns * zoom, _PANEL_INCHES[1] * rows * zoom + 0.3 * bool(title))
    figure = drawing.titled_figure(inches or size, title)
    legend: dict[str, Look] = {}
    without_yardstick = dict(groups) if views[0].yardstick else {}
    for row, axes in enumerate(views):
        drawn: dict[str, Look] = {}
        for number, (game, methods) in enumerate(groups.items(), start=row * len(groups) + 1):
            panel = figure.add_subplot(rows, columns, number)
            _label_axes(panel, game, axes, runs_of({game: methods}), brief=bool(inches))
            shown = _draw_methods(panel, methods, axes, looks)
            drawn |= shown
            if axes.y == "kl":
                _use_powers_of_ten(panel)
            if _YARDSTICK_LABEL in shown:
                without_yardstick.pop(game, None)
        if not drawn:
            raise BadInput(
                f"none of these runs has values in a column {axes.y!r} of its logs. "
                "The first line of a run's progress.csv names its columns."
            )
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
    return max(shape, 1 / shape) * (rows * columns / panels) ** 3  # penalise unused cells


def _draw_methods(
    panel: Any, methods: Mapping[str, list[LoggedRun]], axes: Axes, looks: Mapping[str, Look]
) -> dict[str, Look]:
    """Draws one panel, and returns the legend's entries for it."""
    drawn: dict[str, Look] = {}
    banded, end = len(methods) <= MOST_BANDS, 0.0
    for method, runs in methods.items():
        curves = [curve for run in runs if (curve := run_curve(run, axes))]
        if curves:
            _draw_seeds(panel, curves, looks[method], banded)
            drawn[method] = looks[method]
            drawn |= {"range of the seeds": drawing.BAND} if banded and len(curves) > 1 else {}
            end = max(end, *(curve.x[-1] for curve in curves))
    for label, curve, look in _references(methods, looks, axes.yardstick):
        x = curve.x * (4 if axes.x == "frames" else 1)
        if axes.y == SCORE and axes.x != "time" and (shown := x <= 1.05 * end).any():
            panel.plot(x[shown], curve.y[shown], **look)
            drawn[label] = look | ({"color": "grey"} if label == _BASELINES_LABEL else {})
    panel.set_xlim(left=0)
    return drawn


def _references(
    methods: Mapping[str, list[LoggedRun]], looks: Mapping[str, Look], yardstick: bool
) -> Iterator[tuple[str, Curve, Look]]:
    """Yields the label, curve and line style of each stored reference curve for these runs."""
    runs = [replace(run, evaluation=None) for each in methods.values() for run in each]
    for (source, agent), curve in comparable_curves(runs).items():
        if source == "dopamine" and agent in _DOPAMINE:
            yield f"Dopamine's {agent}, published", curve, _DOPAMINE[agent]
        alike = [m for m in looks if m in methods and _uses(agent.lower(), m, methods[m][0])]
        if source == "baselines" and alike:
            yield _BASELINES_LABEL, curve, {"color": looks[alike[0]]["color"], **_BASELINES}
    if yardstick and (ours := _yardstick(runs[0])):
        yield _YARDSTICK_LABEL, ours, _YARDSTICK


def _uses(algorithm: str, method: str, run: LoggedRun) -> bool:
    """Whether the run has this algorithm. Of another trainer's run, only the name can tell."""
    return run.config.traits["alg"] == algorithm if run.config.ours else algorithm in method.lower()


def _yardstick(run: LoggedRun) -> Curve | None:
    points = yardstick_curves().get(run.config.env) if run.config.reference else None
    return None if points is None else Curve(*points)


def _why_no_yardstick(run: LoggedRun) -> str:
    if curve := _yardstick(run):
        return f"it is a curve of the score by steps or frames, from step {curve.x[0]:,.0f} on"
    return (
        f"there is one only for {len(yardstick_curves())} games, in their usual mode and difficulty"
    )


def _label_axes(panel: Any, game: str, axes: Axes, runs: Sequence[LoggedRun], brief: bool) -> None:
    in_full = axes.y == SCORE and not brief
    y_label = _score_label(runs, axes.window) if in_full else printable(axes.y)
    panel.set(title=game, ylabel=y_label)
    label_x_axis(panel, axes)
    drawing.tidy(panel)


def _use_powers_of_ten(panel: Any) -> None:
    """Make the y axis logarithmic. Only powers of ten get labels, so it starts and ends on one."""
    low, high = np.log10(np.maximum(panel.dataLim.intervaly, _LEAST_KL))
    panel.set_yscale("symlog", linthresh=_LEAST_KL)
    panel.yaxis.set_major_formatter("{x:.0e}")  # the default needs math text, which is off
    if panel.lines:
        panel.set_ylim(10.0 ** math.floor(low), 10.0 ** (math.floor(high) + 1))


def label_x_axis(panel: Any, axes: Axes) -> None:
    panel.set_xlabel(_X_LABELS[axes.x])
    if axes.x != "time":
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))


def _score_label(runs: Sequence[LoggedRun], window: int) -> str:
    def mean(run: LoggedRun) -> str:
        if run.log.kind != EPISODES:
            return "mean of each evaluation" if run.log.kind == EVALUATIONS else "mean as logged"
        if window == 1:
            return "episode by episode"
        if longest < window:
            return "mean of all episodes so far"
        return f"mean of up to {count(window, 'episode')}"

    longest = max((len(run.log.scores) for run in runs if run.log.kind == EPISODES), default=0)
    return "score, " + "\nor ".join(sorted(set(map(mean, runs)), reverse=True))


def _draw_seeds(panel: Any, curves: Sequence[Curve], look: Look, banded: bool) -> None:
    """Draws the runs' mean until the shortest run ends, then each longer run as a thin line."""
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
