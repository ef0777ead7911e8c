"""Interval plots and performance profiles, as Agarwal et al. (2021) recommend."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from agent.analysis import aggregates, drawing
from agent.analysis.drawing import MOST_BANDS, Look
from agent.analysis.ranking import Ranking

_TITLES = {"median": "Median", "iqm": "Interquartile mean", "mean": "Mean"}
_THRESHOLDS, _PROFILE_RESAMPLES = 200, 2000


@drawing.style()
def draw_intervals(report: dict[str, Any], looks: Mapping[str, Look]) -> Figure:
    """A row for each ranked method, the best at the top, and a panel for each aggregate."""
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
    """Of the first ten methods: step lines hide each other more than curves do."""
    leading = {method: ranking.scores[method] for method in list(ranking.iqm)[:MOST_BANDS]}
    every = np.concatenate([game for scores in leading.values() for game in scores])
    margin = 0.03 * (np.ptp(every) or 1)
    # The runs' own scores, so that every step is exact; of very many, evenly spaced ranks.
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
