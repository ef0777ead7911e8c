"""Computes a report's numbers, as the JSON object from which every format is written."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from agent.analysis import aggregates
from agent.analysis.grouping import Groups, cells_of, methods_of, runs_of
from agent.analysis.logs import LoggedRun
from agent.analysis.published import (
    RANDOM_AND_HUMAN,
    SOURCES,
    comparable_curves,
    describe,
    matching_point,
)
from agent.analysis.ranking import (
    HUMAN,
    Ranking,
    human_normalized,
    ranked_scores,
    verdict,
    winners_by_game,
)
from agent.analysis.readers.evaluations import EVALUATION
from agent.analysis.readers.scores import EPISODES, EVALUATIONS
from agent.analysis.selection import protocol_in_words
from agent.analysis.words import listing, printable
from envs.scores import SUBSETS, estimated_median

Figures = dict[str, Any]
MOST_PAIRED = 20  # with more methods, only comparisons with the best one get a 95% interval


def build_report(
    groups: Groups, ranking: Ranking, doubted: Collection[str], with_published: bool
) -> Figures:
    """Compute all the report's numbers. Warnings about the `doubted` methods can prevent a win."""
    cells = list(cells_of(groups))
    table = [_describe_cell(*cell) for cell in cells]
    sentence, winner = verdict(ranking, groups, doubted)
    aggregated = ranking.scores if ranking.scale == HUMAN else {}
    published = _published(groups) if with_published else []
    return {
        "verdict": sentence,
        "winner": winner,
        "winners_by_game": winners_by_game(groups, doubted),
        "ranking": [{"rank": ranking.place(m), "method": m, **e} for m, e in ranking.iqm.items()],
        "ranked_by": ranking.scale,
        "ranked_games": ranking.games,
        "stalled_games": list(dict.fromkeys(cell["game"] for cell in table if cell["stalled"])),
        "protocols": list(dict.fromkeys(map(protocol_in_words, runs_of(groups)))),
        "protocol_assumed": any(not run.config.ours for run in runs_of(groups)),
        "methods": methods_of(groups),
        "runs": [_describe_run(game, method, run) for game, method, runs in cells for run in runs],
        "table": table,
        "aggregated_games": ranking.games if aggregated else [],
        "aggregates": {
            method: {
                "median": aggregates.estimate(aggregates.median, scores),
                "iqm": ranking.iqm[method],
                "mean": aggregates.estimate(aggregates.mean, scores),
            }
            for method, scores in aggregated.items()
        },
        "estimated_medians": _estimated_medians(groups),
        "published": published,
        "published_aggregates": _published_aggregates(published, ranking),
        "published_sources": _published_sources(published, groups),
        "dopamine": [entry for entry in published if entry["source"] == "dopamine"],
        "probability_of_improvement": _comparisons(groups, next(iter(ranking.iqm), None)),
        "settings": _differing_settings(groups),
    }


def _describe_run(game: str, method: str, run: LoggedRun) -> dict[str, Any]:
    evaluation = run.evaluation
    described: dict[str, Any] = {
        "path": str(run.path),
        "game": game,
        "method": method,
        "seed": run.config.seed,
        "agent_steps": run.scored_steps,
        "games_played": len(run.log.scores) if run.log.kind == EPISODES else None,
        "final_score": run.final_score,
        "ranked_score": run.ranked_score,
        "capped_share": run.capped_share,
        "source": EVALUATION if evaluation and run.config.ours else run.log.source,
        "scored_on": EVALUATIONS if evaluation else run.log.kind,
        "fine_tuned": run.config.origin is not None,
        "games_in_run": run.config.game_count,
    }
    if evaluation:
        kind = {"greedy": evaluation.greedy, "of_best": evaluation.of_best}
        described["evaluation"] = {"games": evaluation.episodes, **kind}
    return described


def _describe_cell(game: str, method: str, runs: Sequence[LoggedRun]) -> dict[str, Any]:
    scores, normalized = np.array([run.final_score for run in runs]), human_normalized(runs)
    steps = [run.scored_steps for run in runs if run.scored_steps]
    capped = [run.capped_share for run in runs if run.capped_share is not None]
    return {
        "game": game,
        "method": method,
        "runs": len(runs),
        "fewest_steps": min(steps, default=None),
        "most_steps": max(steps, default=None),
        "mean": float(scores.mean()),
        "std": float(scores.std(ddof=1)) if len(runs) > 1 else None,
        "human_normalized": None if normalized is None else float(normalized.mean()),
        "capped_share": float(np.mean(capped)) if capped else None,
        "stalled": any(run.stalled for run in runs),
    }


def _estimated_medians(groups: Groups) -> dict[str, dict[str, aggregates.Estimate]]:
    """Each method's median on all 57 games, predicted from a standard 5 or 10 that it played."""
    played: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for _, method, runs in cells_of(groups):
        if (normalized := human_normalized(runs)) is not None:
            played[method][runs[0].config.env] = normalized
    found: dict[str, dict[str, aggregates.Estimate]] = defaultdict(dict)
    for (method, scores), (subset, games) in itertools.product(played.items(), SUBSETS.items()):
        if scores.keys() >= games.keys():
            statistic = functools.partial(estimated_median, subset)
            found[method][subset] = aggregates.estimate(statistic, [scores[g] for g in games])
    return dict(found)


def _published(groups: Groups) -> list[dict[str, Any]]:
    """Each game's random and human scores, and the published scores that fit its longest run."""
    found = []
    for game, row in groups.items():
        runs = runs_of({game: row})
        reference, *others = {run.config.reference for run in runs}
        if reference is None or others:  # some run played another mode or difficulty
            continue
        points: dict[tuple[str, str], tuple[int | None, float]] = {
            (RANDOM_AND_HUMAN, "Random"): (None, reference.random),
            (RANDOM_AND_HUMAN, "Human"): (None, reference.human),
        }
        longest = max(run.budgeted_steps or 0 for run in runs)
        for name, curve in comparable_curves(runs).items():
            if point := matching_point(curve, longest):
                points[name] = point
        found += [
            {"game": game, "agent": agent, "source": source, "agent_steps": steps, "score": score}
            | {"human_normalized": reference.normalize(score)}
            for (source, agent), (steps, score) in points.items()
        ]
    return sorted(found, key=lambda entry: list(SOURCES).index(entry["source"]))


def _published_aggregates(
    published: Sequence[dict[str, Any]], ranking: Ranking
) -> dict[str, dict[str, aggregates.Estimate]]:
    """The aggregates of each published agent that has a score on every game of the ranking."""
    by_agent: dict[str, list[np.ndarray]] = defaultdict(list)
    for entry in published:
        if entry["game"] in ranking.games:
            by_agent[entry["agent"]].append(np.array([entry["human_normalized"]]))
    statistics = {"median": aggregates.median, "iqm": ranking.statistic, "mean": aggregates.mean}
    return {
        agent: {name: aggregates.estimate(each, scores) for name, each in statistics.items()}
        for agent, scores in by_agent.items()
        if len(scores) == len(ranking.games)
    }


def _published_sources(published: Sequence[dict[str, Any]], groups: Groups) -> dict[str, str]:
    """For each source that is quoted, a note that credits it and says how its rules differ."""
    notes = {}
    for name, source in SOURCES.items():
        if entries := [entry for entry in published if entry["source"] == name]:
            agents = ", ".join(dict.fromkeys(entry["agent"] for entry in entries))
            runs = runs_of({entry["game"]: groups[entry["game"]] for entry in entries})
            notes[name] = f"{agents} ({source.credit}): {describe(source, runs)}"
    return notes


def _comparisons(groups: Groups, leader: str | None) -> list[dict[str, Any]]:
    """The probability of improvement for each pair of methods, on the games that both played."""
    rows = [{m: ranked_scores(runs) for m, runs in row.items()} for row in groups.values()]
    methods, statistic, found = methods_of(groups), aggregates.probability_of_improvement, []
    for pair in itertools.combinations(methods, 2):
        if not (shared := [row for row in rows if pair[0] in row and pair[1] in row]):
            continue
        scores = [[row[method] for row in shared] for method in pair]
        if len(methods) <= MOST_PAIRED or leader in pair:
            chance = aggregates.estimate(statistic, *scores)
        else:
            chance = {"value": float(statistic(*scores)), "ci95": None}
        found.append({"method": pair[0], "over": pair[1], "games": len(shared), **chance})
    return found


def _differing_settings(groups: Groups) -> dict[str, dict[str, str]]:
    """For each setting that differs between runs of one game, the values that each method used."""
    table: dict[str, dict[str, dict[Any, None]]] = defaultdict(lambda: defaultdict(dict))
    for row in groups.values():
        configs = [(method, run.config) for method, runs in row.items() for run in runs]
        for name in {name for _, c in configs for name in c.traits if name not in c.unsaved}:
            # Skip an algorithm if none of its runs saved this setting: the value is just a default.
            having = [(method, c) for method, c in configs if name in c.traits]
            users = {(c.ours, c.method) for _, c in having if name not in c.unsaved}
            values = [(m, c.traits[name]) for m, c in having if (c.ours, c.method) in users]
            if len({value for _, value in values}) > 1:
                for method, value in values:
                    table[printable(name)][method][value] = None
    return {name: {m: listing(each) for m, each in table[name].items()} for name in sorted(table)}
