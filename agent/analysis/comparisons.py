"""Draws the pictures that compare methods on a report's page, as Agarwal et al. (2021) advise."""

import functools
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from agent.analysis import aggregates, drawing
from agent.analysis.curves import Axes
from agent.analysis.drawing import MOST_BANDS, Look, render
from agent.analysis.formats import Picture
from agent.analysis.grouping import Groups, runs_of
from agent.analysis.plots import draw_curves
from agent.analysis.ranking import Ranking
from agent.analysis.report import Figures
from agent.errors import BadInput
from agent.messages import note

_TITLES = {"median": "Median", "iqm": "Interquartile mean", "mean": "Mean"}
_THRESHOLDS, _PROFILE_RESAMPLES = 200, 2000
_CURVES = "Scores during training. A line is the mean over seeds, and a thin line is a single seed."
_BY_TIME = " They are drawn against time, because steps need --length_unit for these logs."
_INTERVALS = (
    "The mark is the estimate, and the bar its 95% interval. "
    "A method with a single run on some game has no bar."
)
_PROFILES = (
    "The share of a method's runs that score above each threshold. Higher is better; where two "
    "lines cross, neither method is better throughout. Any shading is a 95% interval."
)


def pictures_of(report: Figures, groups: Groups, ranking: Ranking) -> list[Picture]:
    in_steps = all(run.length_unit for run in runs_of(groups))
    try:
        curves = render(draw_curves(groups, [Axes("steps" if in_steps else "time")]), "svg")
        caption = _CURVES if in_steps else _CURVES + _BY_TIME
    except BadInput as error:  # with --score evaluation, the runs may have no training scores
        caption, curves = f"Not drawn: {error}", b""
        note(f"the page has no curves: {error}")
    pictures = [Picture("Learning curves", caption, curves)]
    if ranking.iqm:
        looks = drawing.looks_of(report["methods"])
        intervals, profiles = draw_intervals(report, looks), draw_profiles(ranking, looks)
        limit = f" The best {MOST_BANDS} are shown." if len(ranking.iqm) > MOST_BANDS else ""
        pictures.append(Picture("Interval estimates", _INTERVALS, render(intervals, "svg")))
        pictures.append(Picture("Performance profiles", _PROFILES + limit, render(profiles, "svg")))
    return pictures


@drawing.style()
def draw_intervals(report: Figures, looks: Mapping[str, Look]) -> Figure:
    """Plot 95% intervals: a row per method, best first, and a panel each for median, IQM, mean."""
    rows = {
        place["method"]: report["aggregates"].get(place["method"], {"iqm": place})
        for place in report["ranking"]
    }
    names = list(next(iter(rows.values())))
    width = 0.075 * max(map(len, rows)) + max(2.9 * len(names), 5)
    figure = Figure(figsize=(width, 0.28 * len(rows) + 1), layout="constrained")
    for name, panel in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        for row, (method, estimates) in enumerate(rows.items()):
            if bounds := estimates[name]["ci95"]:
                panel.barh(row, np.ptp(bounds), 0.6, bounds[0], color=looks[method]["color"])
        places = np.arange(len(rows))
        values = [estimates[name]["value"] for estimates in rows.values()]
        panel.vlines(values, places - 0.36, places + 0.36, color="black")
        panel.set(title=_TITLES[name], xlabel=report["ranked_by"], ylim=(len(rows) - 0.4, -0.6))
        panel.set_yticks(*((places, list(rows)) if name == names[0] else ([], [])))
        panel.use_sticky_edges = False
        panel.autoscale(axis="x")
        panel.locator_params(axis="x", nbins=3)
        drawing.tidy(panel)
        panel.grid(False, axis="y")
    return figure


@drawing.style()
def draw_profiles(ranking: Ranking, looks: Mapping[str, Look]) -> Figure:
    """Plot the share of runs above each score, for the best ten methods (more would overlap)."""
    leading = {method: ranking.scores[method] for method in list(ranking.iqm)[:MOST_BANDS]}
    every = np.concatenate([game for scores in leading.values() for game in scores])
    margin = 0.03 * (np.ptp(every) or 1)
    # Use the scores of real runs as thresholds, so that each line drops exactly at a run's score.
    steps = np.quantile(every, np.linspace(0, 1, _THRESHOLDS), method="nearest")
    thresholds = np.unique([every.min() - margin, *steps, every.max() + margin])
    profile = functools.partial(aggregates.performance_profile, thresholds=thresholds)
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    panel = figure.add_subplot(xlabel=f"{ranking.scale}, τ", ylabel="share of runs above τ")
    for method, scores in leading.items():
        panel.plot(thresholds, profile(scores), drawstyle="steps-post", **looks[method])
        bounds = aggregates.interval(profile, scores, resamples=_PROFILE_RESAMPLES)
        if bounds is not None:
            shade: Look = {"color": looks[method]["color"], "alpha": 0.15, "linewidth": 0}
            panel.fill_between(thresholds, bounds[0], bounds[1], step="post", **shade)
    panel.margins(x=0)
    drawing.tidy(panel)
    drawing.add_legend(figure, [(method, looks[method]) for method in leading])
    return figure
