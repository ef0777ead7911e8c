"""Draws the sample-efficiency curve of Agarwal et al. (2021): an aggregate of all games' curves.

The games, the methods and the statistic are the ranking's, so a curve ends on the report's figure.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from agent.analysis import aggregates, drawing
from agent.analysis.curves import EVALUATION, Axes, Curve, run_curve
from agent.analysis.drawing import MOST_BANDS, Look
from agent.analysis.grouping import Groups, methods_of
from agent.analysis.lengths import SLACK
from agent.analysis.logs import LoggedRun
from agent.analysis.plots import label_x_axis
from agent.analysis.ranking import HUMAN, RANKED, Ranking, rank
from agent.analysis.words import listing
from agent.errors import BadInput
from agent.messages import note

_POINTS, _RESAMPLES = 50, 2000  # each point needs a bootstrap of its own
_THIN: Look = {"linewidth": 0.6, "marker": ""}
_AFTER_AN_END = "some runs have ended, and keep their last score"


@drawing.style()
def draw_aggregate(
    groups: Groups, axes: Axes, title: str | None, inches: tuple[float, float] | None
) -> Figure:
    """Draw each method's interquartile mean over games and runs, with its 95% interval."""
    ranking = rank(groups)
    _check(ranking, groups)
    figure = drawing.titled_figure(inches or (6.4, 4.3 + 0.3 * bool(title)), title)
    games = ranking.games[0] if len(ranking.games) == 1 else f"{len(ranking.games)} games"
    kind = "evaluation" if axes.y == EVALUATION else "training"
    y_label = textwrap.fill(f"IQM of {ranking.scale}", 20 if inches else 80)  # a size may be small
    panel = figure.add_subplot(title=f"{games}, {kind}", ylabel=y_label)
    label_x_axis(panel, axes)
    drawing.tidy(panel)
    looks = drawing.looks_of(methods_of(groups))
    keys: dict[str, Look] = {}
    for method in ranking.scores:
        runs = [groups[game][method] for game in ranking.games]
        curves = [[_ranked_curve(run, axes, ranking) for run in seeds] for seeds in runs]
        keys |= _draw_method(panel, curves, ranking, looks[method])
    panel.set_xlim(left=0)
    legend = [*((method, looks[method]) for method in ranking.scores), *keys.items()]
    drawing.add_legend(figure, legend, grow=not inches)
    return figure


def _check(ranking: Ranking, groups: Groups) -> None:
    """Refuses runs that have no aggregate, and says what the picture leaves out."""
    if not ranking.games:
        raise BadInput("--aggregate needs a game that the methods share: choose with --methods.")
    if ranking.scale == RANKED:
        raise BadInput(
            f"--aggregate cannot put {listing(ranking.games)} on one scale, since they have no "
            "human scores. Give the runs of one game, or leave the flag out."
        )
    if games := [game for game in groups if game not in ranking.games]:
        note(
            f"not aggregated, as they lack a method's runs or a human score: {listing(games, 20)}."
        )
    if methods := [method for method in methods_of(groups) if method not in ranking.scores]:
        note(f"not drawn, since they played too few games: {listing(methods, 20)}.")
    if few := [method for method in ranking.scores if ranking.lack_of_runs(method)]:
        note(f"a 95% band needs more runs of {listing(few)}: {ranking.lack_of_runs(few[0])}.")


def _ranked_curve(run: LoggedRun, axes: Axes, ranking: Ranking) -> Curve:
    """The run's curve, scored as in the ranking, and drawn on to the run's last step."""
    if (curve := run_curve(run.as_ranked(), axes)) is None:
        raise BadInput(f"{run.path} has no curve of its {axes.y}: leave it out with --methods.")
    # Of an agent's evaluations, only the last one records which episodes hit the frame cap.
    last, end = run.ranked_score if run.evaluation else curve.y[-1], curve.x[-1]
    if axes.x != "time":
        unit = run.config.frames_per_step if axes.x == "frames" else 1
        end = max(end, (run.budgeted_steps or 0) * unit)
    scores = np.append(curve.y[:-1], [last, last])
    if ranking.scale == HUMAN and (reference := run.config.reference):
        scores = np.array([reference.normalize(score) for score in scores])
    return Curve(np.append(curve.x, end), scores)


def _draw_method(
    panel: Any, curves: Sequence[Sequence[Curve]], ranking: Ranking, look: Look
) -> dict[str, Look]:
    """Draws the aggregate of `curves`, by game and seed. Returns what the legend must explain."""
    every = [curve for seeds in curves for curve in seeds]
    start, ends = max(curve.x[0] for curve in every), [curve.x[-1] for curve in every]
    x = np.unique(np.linspace(start, max(ends), _POINTS))
    # Beyond the end of a curve, `interp` repeats its last score.
    by_game = [np.transpose([np.interp(x, *curve) for curve in seeds]) for seeds in curves]
    y, keys = ranking.statistic(by_game), {}
    running = max(1, (x * (1 - SLACK) <= min(ends)).sum())  # the points that every run reached
    dot = {"marker": look["marker"] or "o", "markevery": None} if running == 1 else {}
    panel.plot(x[:running], y[:running], **look | dot)
    if running < len(x):
        panel.plot(x[running - 1 :], y[running - 1 :], **look | _THIN)
        keys[_AFTER_AN_END] = {"color": "grey", **_THIN}
    if len(ranking.scores) <= MOST_BANDS and min(map(len, curves)) > 1:
        # The last point gets as many resamples as the report takes, so that the intervals agree.
        counts = [_RESAMPLES] * (len(x) - 1) + [aggregates.RESAMPLES]
        bounds = [
            aggregates.interval(ranking.statistic, scores, resamples=count)
            for scores, count in zip(zip(*by_game, strict=True), counts, strict=True)
        ]
        panel.fill_between(x, *np.array(bounds).T, color=look["color"], alpha=0.2, linewidth=0)
        keys["95% interval over seeds"] = drawing.BAND
    return keys
