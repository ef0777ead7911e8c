"""The figures of a report, as the JSON object from which every format is made."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from agent.analysis import aggregates
from agent.analysis.grouping import Groups, methods_of
from agent.analysis.logs import Run
from envs.scores import reference_scores

AGGREGATES = {
    "median": aggregates.median,
    "iqm": aggregates.interquartile_mean,
    "mean": aggregates.mean,
}


def build_report(groups: Groups, protocols: list[str]) -> dict[str, Any]:
    methods = methods_of(groups)
    cells = [(game, *cell) for game, row in groups.items() for cell in sorted(row.items())]
    rated = [
        g
        for g, row in groups.items()
        if len(row) == len(methods) and _normalized(row[methods[0]]) is not None
    ]
    normalized = {
        method: [_normalized(groups[game][method]) for game in rated] for method in methods
    }
    return {
        "protocols": protocols,
        "protocol_assumed": any(not run.ours for *_, runs in cells for run in runs),
        "methods": methods,
        "runs": [_describe_run(game, method, run) for game, method, runs in cells for run in runs],
        "table": [_describe_cell(*cell) for cell in cells],
        "aggregated_games": rated,
        "aggregates": {
            method: {
                name: aggregates.estimate(f, normalized[method]) for name, f in AGGREGATES.items()
            }
            for method in (methods if rated else ())
        },
        "probability_of_improvement": [
            comparison
            for pair in itertools.combinations(methods, 2)
            if (comparison := _compare(groups, *pair))
        ],
    }


def _scores(runs: Sequence[Run]) -> np.ndarray:
    return np.array([run.final_score for run in runs])


def _normalized(runs: Sequence[Run]) -> Any:
    """An array, or None for a game without reference scores."""
    reference = reference_scores().get(runs[0].config.env)
    return reference and np.array([reference.normalize(run.final_score) for run in runs])


def _describe_run(game: str, method: str, run: Run) -> dict[str, Any]:
    return {
        "path": str(run.path),
        "game": game,
        "method": method,
        "seed": run.config.seed if run.ours else None,
        "agent_steps": run.logged_steps,
        "games_played": len(run.games.scores),
        "final_score": run.final_score,
    }


def _describe_cell(game: str, method: str, runs: Sequence[Run]) -> dict[str, Any]:
    scores, normalized = _scores(runs), _normalized(runs)
    steps = [run.logged_steps for run in runs if run.logged_steps]
    return {
        "game": game,
        "method": method,
        "runs": len(runs),
        "fewest_steps": min(steps, default=None),
        "most_steps": max(steps, default=None),
        "mean": float(scores.mean()),
        "std": float(scores.std(ddof=1)) if len(runs) > 1 else None,
        "human_normalized": None if normalized is None else float(normalized.mean()),
    }


def _compare(groups: Groups, method: str, other: str) -> dict[str, Any] | None:
    shared = [row for row in groups.values() if method in row and other in row]
    if not shared:
        return None
    ours, theirs = ([_scores(row[name]) for row in shared] for name in (method, other))
    chance = aggregates.estimate(aggregates.probability_of_improvement, ours, theirs)
    return {"method": method, "over": other, "games": len(shared), **chance}
