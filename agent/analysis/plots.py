"""Drawing learning curves: one panel a game, one look a method."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from agent.analysis import drawing
from agent.analysis.curves import SCORE, Axes, Curve, band, run_curve
from agent.analysis.drawing import MOST_BANDS, Look
from agent.analysis.grouping import Groups, methods_of, runs_of
from agent.analysis.logs import EVALUATIONS, GAMES, Run
from agent.analysis.published import baselines_curves, dopamine_curves_for
from agent.analysis.units import detected_units
from agent.analysis.words import listing, printable
from agent.display.summaries import count
from envs.errors import BadInput

_X_LABELS = {"steps": "agent steps", "frames": "frames", "time": "minutes of training"}
_REFERENCE: Look = {"alpha": 0.4, "linestyle": ":", "marker": "o", "markersize": 3}
_DOPAMINE: dict[str, Look] = {
    agent: {"color": "dimgrey", "linestyle": ":", "marker": marker, "markersize": 5, "alpha": 0.7}
    for agent, marker in {"DQN": "v", "Rainbow": "s", "IQN": "*"}.items()
}
_BAND: Look = {"color": "grey", "alpha": 0.25, "linewidth": 8}
_PANEL_INCHES = (4.6, 3.1)


@drawing.style()
def draw_curves(
    groups: Groups, axes: Axes, note: Callable[[str], None], title: str | None = None
) -> Figure:
    if axes.y == SCORE and axes.x != "time":
        for sentence in detected_units(runs_of(groups), axes.length_unit):
            note(sentence)
    columns = len(groups) if len(groups) <= 3 else math.ceil(math.sqrt(len(groups)))
    rows = math.ceil(len(groups) / columns)
    looks = drawing.looks_of(methods_of(groups))
    zoom = 1.4 if len(groups) == 1 or len(looks) > MOST_BANDS else 1
    size = (_PANEL_INCHES[0] * columns * zoom, _PANEL_INCHES[1] * rows * zoom + 0.3 * bool(title))
    figure = drawing.ShownFigure(figsize=size, layout="constrained")
    if title:
        figure.suptitle(textwrap.fill(printable(title), int(size[0] * 9)), fontsize=13)
    drawn: set[str] = set()
    extras: dict[str, Look] = {}
    for number, (game, methods) in enumerate(groups.items(), start=1):
        panel = figure.add_subplot(rows, columns, number)
        every_run = [run for runs in methods.values() for run in runs]
        _dress(panel, game, axes, every_run)
        banded, end = len(methods) <= MOST_BANDS, 0.0
        for method, runs in methods.items():
            curves = [curve for run in runs if (curve := run_curve(run, axes))]
            if axes.x == "time":
                curves = [Curve(curve.x / 60, curve.y) for curve in curves]
            if curves:
                _draw_seeds(panel, curves, looks[method], banded)
                drawn.add(method)
                extras |= {"range of the seeds": _BAND} if banded and len(curves) > 1 else {}
                end = max(end, *(curve.x[-1] for curve in curves))
        # One curve for each algorithm, in the colour of its first method.
        published = {_published_key(m, methods[m][0]): m for m in reversed(looks) if m in methods}
        for key, method in published.items():
            if key and (reference := _within(baselines_curves().get(key), axes, end)):
                panel.plot(*reference, color=looks[method]["color"], **_REFERENCE)
                extras["baselines, published"] = {"color": "grey", **_REFERENCE}
        for agent, published_curve in dopamine_curves_for(every_run).items():
            if reference := _within(published_curve, axes, end):
                panel.plot(*reference, **_DOPAMINE[agent])
                extras[f"Dopamine's {agent}, published"] = _DOPAMINE[agent]
        panel.set_xlim(left=0)
    if not drawn:
        raise BadInput(f"none of these runs has values in a column {axes.y!r} of its logs.")
    if missing := [method for method in looks if method not in drawn]:
        note(f"not drawn, since they log no {printable(axes.y)}: {listing(missing, 20)}.")
    drawing.add_legend(figure, [*((m, looks[m]) for m in looks if m in drawn), *extras.items()])
    return figure


def _dress(panel: Any, game: str, axes: Axes, runs: Sequence[Run]) -> None:
    y_label = _score_label(runs, axes.window) if axes.y == SCORE else printable(axes.y)
    panel.set(title=game, xlabel=_X_LABELS[axes.x], ylabel=y_label)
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
