"""A report as titled tables of plain text and some notes, ready for any format to escape."""

from collections.abc import Callable
from typing import Any, NamedTuple

from agent.analysis.aggregates import RESAMPLES
from agent.analysis.logs import FINAL_GAMES
from agent.display.summaries import count

MISSING = "n/a"


class Section(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    names: int = 1  # leading columns that hold names; the rest hold figures


def sections(report: dict[str, Any]) -> list[Section]:
    def by_game(title: str, show: Callable[[dict[str, Any]], str]) -> Section:
        cells = {(cell["game"], cell["method"]): show(cell) for cell in report["table"]}
        games, methods = dict.fromkeys(game for game, _ in cells), report["methods"]
        rows = [[game, *(cells.get((game, m), MISSING) for m in methods)] for game in games]
        return Section(title, ["Game", *methods], rows)

    aggregates = [
        [method, *map(_interval, each.values())] for method, each in report["aggregates"].items()
    ]
    comparisons = [
        [each["method"], each["over"], str(each["games"]), _interval(each)]
        for each in report["probability_of_improvement"]
    ]
    every = [
        by_game("Score: mean ± standard deviation (runs)", _raw),
        by_game("Human-normalised score", lambda cell: _fixed(cell["human_normalized"])),
        Section(
            f"Human-normalised, over {count(len(report['aggregated_games']), 'game')}",
            ["Method", "Median", "Interquartile mean", "Mean"],
            aggregates,
        ),
        Section(
            "Probability of improvement", ["Method", "Over", "Games", "Probability"], comparisons, 2
        ),
    ]
    return [section for section in every if section.rows]


def notes(report: dict[str, Any]) -> list[str]:
    label = "Protocol" if len(report["protocols"]) == 1 else "Pooled over different protocols"
    lines = [f"{label}: {'; '.join(report['protocols'])}."]
    if report["protocol_assumed"]:
        lines.append("For another trainer's logs, that is assumed from the game's id.")
    steps = [run["agent_steps"] for run in report["runs"]]
    lines.append(f"A run's score is the mean raw score of its last {FINAL_GAMES} training games.")
    if known := list(filter(None, steps)):
        span = " to ".join(f"{n:,}" for n in sorted({min(known), max(known)}))
        which = "" if all(steps) else " that log their steps"
        lines.append(f"The runs{which} end at {span} agent steps.")
    uneven = [
        f"{cell['method']} on {cell['game']}"
        for cell in report["table"]
        if cell["fewest_steps"] and cell["fewest_steps"] < 0.9 * cell["most_steps"]
    ]
    if uneven:
        lines.append(
            f"Runs of unequal length, perhaps unfinished, are averaged: {', '.join(uneven)}."
        )
    if fewer := sum(run["games_played"] < FINAL_GAMES for run in report["runs"]):
        lines.append(f"{fewer} of {count(len(steps), 'run')} had fewer games; all of theirs count.")
    lines.append(
        f"Brackets hold 95% stratified bootstrap intervals ({RESAMPLES:,} resamples). They need "
        "several runs to a game, and are too narrow with fewer than five."
    )
    games = {cell["game"] for cell in report["table"]}
    if left_out := sorted(games - set(report["aggregated_games"])):
        lines.append(f"Not aggregated, for want of a method or a reference: {', '.join(left_out)}.")
    return lines


def _raw(cell: dict[str, Any]) -> str:
    spread = "" if cell["std"] is None else f" ± {cell['std']:,.2f}"
    return f"{cell['mean']:,.2f}{spread} ({cell['runs']})"


def _fixed(value: float | None) -> str:
    return MISSING if value is None else f"{value:.3f}"


def _interval(estimate: dict[str, Any]) -> str:
    bounds = f" [{', '.join(map(_fixed, estimate['ci95']))}]" if estimate["ci95"] else ""
    return _fixed(estimate["value"]) + bounds
