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
from agent.analysis.published import dopamine_curves_for, first_point_from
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


def build_report(groups: Groups, ranking: Ranking, doubted: Collection[str]) -> Figures:
    """Compute all the report's numbers. Warnings about the `doubted` methods can prevent a win."""
    cells = list(cells_of(groups))
    table = [_describe_cell(*cell) for cell in cells]
    sentence, winner = verdict(ranking, groups, doubted)
    aggregated = ranking.scores if ranking.scale == HUMAN else {}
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
        "dopamine": _dopamine(groups),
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


def _dopamine(groups: Groups) -> list[dict[str, Any]]:
    """The Dopamine library's scores on each game, after at least our longest run's steps.

    If our run is longer than Dopamine's, its last published score is used.
    """
    found = []
    for game, row in groups.items():
        runs = [run for each in row.values() for run in each]
        if longest := max(run.budgeted_steps or 0 for run in runs):
            for agent, curve in dopamine_curves_for(runs).items():
                steps, score = first_point_from(curve, longest)
                found.append({"game": game, "agent": agent, "agent_steps": steps, "score": score})
    return found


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
