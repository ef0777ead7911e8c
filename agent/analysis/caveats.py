"""The notes below a report's tables: its warnings, then how its numbers were computed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agent.analysis.aggregates import RESAMPLES
from agent.analysis.layout import has_aggregates
from agent.analysis.logs import FINAL_EPISODES
from agent.analysis.published import SOURCES
from agent.analysis.readers.scores import EPISODES, EVALUATIONS, MEANS, MONITORS
from agent.analysis.report import MOST_PAIRED, Figures
from agent.analysis.words import PUBLISHED_MARK, listing, span
from agent.display.summaries import count

_OF_TRAINING = f"A run's score is the mean raw score of its last {FINAL_EPISODES} training episodes"
_SCORED_BY = {
    EPISODES: f"the mean of the last {FINAL_EPISODES} episodes",
    MEANS: "the last running mean that the trainer logged",
    EVALUATIONS: "the mean of the last evaluation",
}


def caveats(report: Figures) -> list[str]:
    label = "Protocol" if len(report["protocols"]) == 1 else "Pooled over different protocols"
    lines = [f"Warning: {warning}" for warning in report["warnings"]]
    lines.append(f"{label}: {'; '.join(report['protocols'])}.")
    if report["protocol_assumed"] and report["protocols"] != ["unknown"]:
        lines.append("For another trainer's logs, the protocol is assumed from the game's id.")
    runs = report["runs"]
    lines += [*_on_scores(report["score"], runs), *_on_runs(runs), *_on_tables(report)]
    if report["published"] and not any(entry["agent_steps"] for entry in report["published"]):
        lines.append("No published agent is shown: we know none with these rules and steps.")
    return [*lines, *published_notes(report)]


def published_notes(report: Figures) -> Iterator[str]:
    """Credits the published scores, and says how they differ from the runs' own."""
    if report["published"]:
        yield f"A name with {PUBLISHED_MARK} has published scores, and is not ranked or tested."
    yield from report["published_sources"].values()
    of_training = any(run["scored_on"] in (EPISODES, MEANS) for run in report["runs"])
    if of_training and any(SOURCES[name].evaluated for name in report["published_sources"]):
        yield "Training scores, as here, trail an evaluation while an agent is still improving."
    agents = {entry["agent"] for entry in report["published"] if entry["agent_steps"]}
    if has_aggregates(report) and agents & report["published_aggregates"].keys():
        yield (
            "A published agent's interquartile mean is taken over its games' means, not over its "
            "runs, so it may differ from its paper's."
        )


def _on_scores(score: str, runs: list[dict[str, Any]]) -> Iterator[str]:
    if score == "last_tenth":
        yield f"{_OF_TRAINING}, or of those in its last tenth if they are fewer."
    elif score == "tag":
        yield (
            f"A run's score is the mean of {listing([runs[0]['source']])} over its last tenth, or "
            f"over its last {FINAL_EPISODES} values if they are fewer."
        )
    elif score == "evaluation":
        episodes = [run["evaluation"]["games"] for run in runs]
        played = f", over {span(episodes)} episodes" if all(episodes) else ""
        yield f"A run's score is the mean raw score of its last evaluation{played}."
    else:
        paths = defaultdict(list)
        for run in runs:
            paths[run["source"], run["scored_on"]].append(run["path"])
        if paths.pop((MONITORS, EPISODES), None):
            yield f"{_OF_TRAINING}."
        for (source, kind), each in paths.items():
            yield f"Read from {source}, and scored by {_SCORED_BY[kind]}: {listing(each, 3)}."
        if fewer := [n for run in runs if (n := run["games_played"]) and n < FINAL_EPISODES]:
            some = f"{len(fewer)} of {count(len(runs), 'run')}"
            yield f"{some} had fewer episodes ({span(fewer)}), so all of their episodes count."


def _on_runs(runs: list[dict[str, Any]]) -> Iterator[str]:
    if known := [run["agent_steps"] for run in runs if run["agent_steps"]]:
        which = "" if len(known) == len(runs) else " that log their steps"
        yield f"The runs{which} end at {span(known)} agent steps."
    evaluated = [run | run["evaluation"] for run in runs if "evaluation" in run]
    for words, concerned in {
        "Evaluated with greedy actions": [r for r in evaluated if r["greedy"]],
        "Evaluated at the best checkpoint, not the last": [r for r in evaluated if r["of_best"]],
        "One agent played several games, and the steps are each game's": [
            r for r in runs if r["games_in_run"] > 1
        ],
        "Begun from another agent's weights, whose steps are not counted": [
            r for r in runs if r["fine_tuned"]
        ],
    }.items():
        if concerned:
            yield f"{words}: {listing(sorted({run['method'] for run in concerned}))}."


def _on_tables(report: Figures) -> Iterator[str]:
    yield (
        f"Brackets hold 95% stratified bootstrap intervals ({RESAMPLES:,} resamples). They need "
        "two runs or more on every game, and are too narrow with fewer than five."
    )
    if stalled := [f"{c['method']} on {c['game']}" for c in report["table"] if c["stalled"]]:
        yield (
            "An agent can reach the frame cap by stalling. So everywhere but in the raw scores, a "
            f"capped episode counts as no better than random play: {listing(stalled, 20)}."
        )
    if games := sorted({cell["game"] for cell in report["table"]} - {*report["ranked_games"]}):
        yield f"Not aggregated, as they lack a method's runs or a reference: {', '.join(games)}."
    ranked = {place["method"] for place in report["ranking"]}
    if ranked and (unranked := [method for method in report["methods"] if method not in ranked]):
        yield f"Not ranked, since they played too few games: {listing(unranked, 20)}."
    if len(report["methods"]) > MOST_PAIRED:
        yield "Probabilities of improvement are shown against the first in rank; the JSON has all."
    if report["estimated_medians"]:
        yield (
            "The median of all games is predicted by the weights of Aitchison, Sweetser and Hutter "
            "(2023). Its interval covers the seeds, and not the error of that prediction. "
            "Below 0.5 it is an extrapolation: the weights were fitted to stronger agents."
        )
