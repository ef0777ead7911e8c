"""The pictures of a report's page, in their order, with their captions."""

from collections.abc import Callable
from typing import Any

from agent.analysis.comparisons import draw_intervals, draw_profiles
from agent.analysis.curves import Axes
from agent.analysis.drawing import MOST_BANDS, looks_of, render
from agent.analysis.grouping import Groups
from agent.analysis.page import Picture
from agent.analysis.plots import draw_curves
from agent.analysis.ranking import Ranking
from agent.errors import BadInput

_CURVES = "Scores during training. A line is the mean over seeds; a thin one is a seed alone."
_INTERVALS = (
    "The mark is the estimate, and the bar its 95% interval. "
    "A method with a single run on some game has no bar."
)
_PROFILES = (
    "The share of a method's runs that score above each threshold. Higher is better; where two "
    "lines cross, neither method is better throughout. Any shading is a 95% interval."
)


def illustrate(
    report: dict[str, Any],
    groups: Groups,
    ranking: Ranking,
    axes: Axes,
    note: Callable[[str], None],
) -> list[Picture]:
    try:
        caption, curves = _CURVES, render(draw_curves(groups, [axes], note), "svg")
    except BadInput as error:  # the tables need neither a training score nor the unit of l
        caption, curves = f"Not drawn: {error}", b""
        note(f"the page has no curves: {error}")
    pictures = [Picture("Learning curves", caption, curves)]
    if ranking.iqm:
        looks = looks_of(report["methods"])
        intervals, profiles = draw_intervals(report, looks), draw_profiles(ranking, looks)
        pictures.append(Picture("Interval estimates", _INTERVALS, render(intervals, "svg")))
        caption = _PROFILES + f" The first {MOST_BANDS} are shown." * (
            len(ranking.iqm) > MOST_BANDS
        )
        pictures.append(Picture("Performance profiles", caption, render(profiles, "svg")))
    return pictures
