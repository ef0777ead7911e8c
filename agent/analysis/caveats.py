"""What a reader must know of a report's figures: its warnings, then how they were made."""

from collections.abc import Iterator
from typing import Any

from agent.analysis.aggregates import RESAMPLES
from agent.analysis.logs import FINAL_GAMES
from agent.analysis.readers.sources import EVALUATIONS, GAMES, MEANS, MONITORS
from agent.analysis.report import MOST_PAIRED
from agent.analysis.words import listing
from agent.display.summaries import count

_SCORED_ON = {
    GAMES: f"the mean of the last {FINAL_GAMES} games",
    MEANS: "the last running mean that the trainer logged",
    EVALUATIONS: "the mean of the last evaluation",
}


def caveats(report: dict[str, Any]) -> list[str]:
    label = "Protocol" if len(report["protocols"]) == 1 else "Pooled over different protocols"
    lines = [f"Warning: {warning}" for warning in report["warnings"]]
    lines.append(f"{label}: {'; '.join(report['protocols'])}.")
    if report["protocol_assumed"] and report["protocols"] != ["unknown"]:
        lines.append("For another trainer's logs, that is assumed from the game's id.")
    scores = {
        "training": _of_training,
        "last_tenth": _of_last_tenth,
        "evaluation": _of_evaluations,
        "tag": _of_tag,
    }
    lines += [*scores[report["score"]](report["runs"]), *_of_steps(report["runs"])]
    return [*lines, *_of_aggregates(report), *_of_published(report)]


def _of_training(runs: list[dict[str, Any]]) -> Iterator[str]:
    if any(run["source"] == MONITORS for run in runs):
        yield f"A run's score is the mean raw score of its last {FINAL_GAMES} training games."
    for source, kind in dict.fromkeys((run["source"], run["scored_on"]) for run in runs):
        if source != MONITORS:
            alike = [r["path"] for r in runs if (r["source"], r["scored_on"]) == (source, kind)]
            yield (
                f"Read from {source} for want of monitor files, and scored by {_SCORED_ON[kind]}: "
                f"{listing(alike, 3)}."
            )
    played = [run["games_played"] for run in runs if run["games_played"] is not None]
    if fewer := [games for games in played if games < FINAL_GAMES]:
        yield (
            f"{len(fewer)} of {count(len(runs), 'run')} had fewer games ({span(fewer)}); "
            "all of theirs count."
        )


def _of_last_tenth(runs: list[dict[str, Any]]) -> Iterator[str]:
    yield (
        f"A run's score is the mean raw score of its last {FINAL_GAMES} training games, or of "
        "those in its last tenth if they are fewer."
    )


def _of_tag(runs: list[dict[str, Any]]) -> Iterator[str]:
    yield (
        f"A run's score is the mean of {listing([runs[0]['source']])} over its last tenth, or over "
        f"its last {FINAL_GAMES} values if they are fewer."
    )


def _of_evaluations(runs: list[dict[str, Any]]) -> Iterator[str]:
    games = [run["evaluation"]["games"] for run in runs]
    played = f", over {span(games)} games" if all(games) else ""
    yield f"A run's score is the mean raw score of its last evaluation{played}."
    for key, words in (
        ("greedy", "Evaluated with greedy actions"),
        ("of_best", "Evaluated at the best checkpoint, not the last"),
    ):
        if methods := sorted({run["method"] for run in runs if run["evaluation"][key]}):
            yield f"{words}: runs of {listing(methods)}."


def _of_steps(runs: list[dict[str, Any]]) -> Iterator[str]:
    if known := [run["agent_steps"] for run in runs if run["agent_steps"]]:
        which = "" if len(known) == len(runs) else " that log their steps"
        yield f"The runs{which} end at {span(known)} agent steps."
    if joint := sorted({run["method"] for run in runs if run["games_in_run"] > 1}):
        yield f"One agent played several games, and the steps are each game's: {listing(joint)}."
    if tuned := sorted({run["method"] for run in runs if run["fine_tuned"]}):
        yield f"Begun from another agent's weights, whose steps are not counted: {listing(tuned)}."


def _of_aggregates(report: dict[str, Any]) -> Iterator[str]:
    yield (
        f"Brackets hold 95% stratified bootstrap intervals ({RESAMPLES:,} resamples). They need "
        "two runs or more on every game, and are too narrow with fewer than five."
    )
    games = {cell["game"] for cell in report["table"]}
    if stalled := [f"{c['method']} on {c['game']}" for c in report["table"] if c["stalled"]]:
        yield (
            "An agent can reach the frame cap by stalling, so in all but the raw scores a capped "
            f"game counts as no better than random play: {listing(stalled, 20)}."
        )
    if left_out := sorted(games - {*report["ranked_games"]}):
        yield f"Not aggregated, for want of a method or a reference: {', '.join(left_out)}."
    ranked = {place["method"] for place in report["ranking"]}
    if ranked and (unranked := [method for method in report["methods"] if method not in ranked]):
        yield f"Not ranked, since they played too few games: {listing(unranked, 20)}."
    if len(report["methods"]) > MOST_PAIRED:
        yield "Probabilities of improvement are shown against the first in rank; the JSON has all."


def _of_published(report: dict[str, Any]) -> Iterator[str]:
    if report["dopamine"]:
        yield (
            "Dopamine's figures (Castro et al. 2018) are training scores: the mean of five runs "
            "over the 250,000 steps before, on a schedule of 50M. They have sticky actions too, "
            "but no no-op starts, no FIRE to serve, and episodes of a game."
        )
    if report["estimated_medians"]:
        yield (
            "The median of all games is predicted by the weights of Aitchison, Sweetser and Hutter "
            "(2023). Its interval covers the seeds, and not the error of that prediction. "
            "Below 0.5 it is an extrapolation: the weights were fitted to stronger agents."
        )


def span(numbers: list[int]) -> str:
    return " to ".join(f"{number:,}" for number in sorted({min(numbers), max(numbers)}))
