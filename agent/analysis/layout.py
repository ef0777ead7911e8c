"""Lays out a report's numbers as titled tables of plain text, which every format then writes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from agent.analysis.ranking import HUMAN, RAW
from agent.analysis.report import MOST_PAIRED, Figures
from agent.analysis.words import MISSING, PUBLISHED_MARK, abbreviated, fixed, span
from agent.display.summaries import count
from envs.scores import LOWEST_FITTED_MEDIAN, SUBSETS

STEPS_ROW = "Steps"
AGGREGATE_ROWS = {"mean": "Mean", "median": "Median", "iqm": "IQM"}
_MOST_COLUMNS = 5  # methods go in rows if there are more than this, and more than table rows


class Section(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    name_columns: int = 1  # how many columns on the left hold names; the rest hold numbers

    @property
    def sides(self) -> list[str]:
        """How each column is aligned."""
        return ["left"] * self.name_columns + ["right"] * (len(self.header) - self.name_columns)


def sections(report: Figures) -> list[Section]:
    """The report's tables in the order in which they are shown, leaving out empty ones."""

    def by_game(title: str, show: Callable[[dict[str, Any]], str]) -> Section:
        cells = {(cell["game"], cell["method"]): show(cell) for cell in report["table"]}
        return by_method(title, "Game", cells, report["methods"])

    settings = {(k, m): value for k, row in report["settings"].items() for m, value in row.items()}
    title = "Score: mean ± standard deviation (runs)"
    every = [
        score_table(
            report,
            f"{title}. Mean, median and IQM are human-normalised"
            if has_aggregates(report)
            else title,
            _raw,
        ),
        by_game("Human-normalised score", _normalized),
        by_game("Share of episodes that reached the frame cap", _capped),
        _ranking(report),
        _estimated_medians(report),
        _comparisons(report),
        by_method("Settings that differ", "Setting", settings, report["methods"]),
    ]
    return [s for s in every if {cell for row in s.rows for cell in row[1:]} - {MISSING, "0%"}]


def score_table(
    report: Figures,
    title: str,
    show: Callable[[dict[str, Any]], str],
    decimals: Callable[[str], int] = lambda game: 1,
) -> Section:
    """The main table: published scores and then the methods' own, by game and in aggregate.

    `show` writes a method's cell, and `decimals` gives the precision of a game's published scores.
    """
    published = {(e["game"], e["agent"] + PUBLISHED_MARK): e for e in report["published"]}
    cells = _steps_row(report)
    cells |= {(cell["game"], cell["method"]): show(cell) for cell in report["table"]}
    cells |= {place: fixed(e["score"], decimals(e["game"])) for place, e in published.items()}
    if has_aggregates(report):
        theirs = {agent + PUBLISHED_MARK: e for agent, e in report["published_aggregates"].items()}
        for name, row in AGGREGATE_ROWS.items():
            for column, estimates in (theirs | report["aggregates"]).items():
                cells[row, column] = with_interval(estimates[name], 2)
    beside = list(dict.fromkeys(column for _, column in published))
    return by_method(title, "Game", cells, report["methods"], beside)


def _steps_row(report: Figures) -> dict[tuple[str, str], str]:
    """How long each column trained, if a published agent is shown, which may have had longer."""
    if not any(entry["agent_steps"] for entry in report["published"]):
        return {}
    columns = [(entry["agent"] + PUBLISHED_MARK, entry) for entry in report["published"]]
    steps: dict[str, list[int]] = defaultdict(list)
    for column, entry in (*columns, *((run["method"], run) for run in report["runs"])):
        steps[column] += filter(None, [entry["agent_steps"]])
    return {(STEPS_ROW, c): span(each, abbreviated) if each else "" for c, each in steps.items()}


def has_aggregates(report: Figures) -> bool:
    return len(report["aggregated_games"]) > 1


def by_method(
    title: str,
    kind: str,
    cells: Mapping[tuple[str, str], str],
    methods: Sequence[str],
    published: Sequence[str] = (),
) -> Section:
    names, columns = list(dict.fromkeys(name for name, _ in cells)), [*published, *methods]
    grid = [[name, *(cells.get((name, column), MISSING) for column in columns)] for name in names]
    if len(methods) <= max(_MOST_COLUMNS, len(names)):
        return Section(title, [kind, *columns], grid)
    header, *rows = map(list, zip(["Method", *columns], *grid, strict=True))
    return Section(title, header, rows)


def _ranking(report: Figures) -> Section:
    games, scale = count(len(report["ranked_games"]), "game"), report["ranked_by"]
    title = f"{'Human-normalised' if scale == HUMAN else scale.capitalize()}, over {games}"
    figures = ["Median", "Interquartile mean", "Mean"] if scale == HUMAN else ["Interquartile mean"]
    rows = []
    for place in report["ranking"]:
        estimates = report["aggregates"].get(place["method"], {"iqm": place}).values()
        shown = (with_interval(each, 2 if scale == RAW else 3) for each in estimates)
        rows.append([place["method"], str(place["rank"]), *shown])
    return Section(f"{title}, ranked by interquartile mean", ["Method", "Rank", *figures], rows)


def _estimated_medians(report: Figures) -> Section:
    def shown(estimate: dict[str, Any]) -> str:
        extrapolated = estimate["value"] < LOWEST_FITTED_MEDIAN
        return with_interval(estimate) + (" extrapolated" if extrapolated else "")

    rows = [
        [method, *(shown(found[name]) if name in found else MISSING for name in SUBSETS)]
        for method, found in report["estimated_medians"].items()
    ]
    header = ["Method", *(name.replace("atari", "Atari-") for name in SUBSETS)]
    return Section("Estimated human-normalised median of all 57 games", header, rows)


def _comparisons(report: Figures) -> Section:
    pairs = report["probability_of_improvement"]
    if len(report["methods"]) > MOST_PAIRED:
        leaders = {place["method"] for place in report["ranking"][:1]}
        pairs = [pair for pair in pairs if leaders & {pair["method"], pair["over"]}]
    rows = [
        [pair["method"], pair["over"], str(pair["games"]), with_interval(pair)] for pair in pairs
    ]
    header = ["Method", "Over", "Games", "Probability"]
    return Section("Probability of improvement", header, rows, 2)


def _raw(cell: dict[str, Any]) -> str:
    spread = "" if cell["std"] is None else f" ± {fixed(cell['std'], 2)}"
    return (
        f"{fixed(cell['mean'], 2)}{spread} ({cell['runs']}){' capped' if cell['stalled'] else ''}"
    )


def _normalized(cell: dict[str, Any]) -> str:
    score = cell["human_normalized"]
    return fixed(score) + (" capped" if cell["stalled"] and score is not None else "")


def _capped(cell: dict[str, Any]) -> str:
    return MISSING if cell["capped_share"] is None else f"{cell['capped_share']:.0%}"


def with_interval(estimate: dict[str, Any], decimals: int = 3) -> str:
    bounds = ", ".join(fixed(bound, decimals) for bound in estimate["ci95"] or ())
    return fixed(estimate["value"], decimals) + (f" [{bounds}]" if bounds else "")
