"""Which methods can be compared, on which games and scale, and who may be called the winner."""

import functools
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from agent.analysis import aggregates
from agent.analysis.aggregates import Estimate, Scores
from agent.analysis.grouping import Groups, methods_of
from agent.analysis.logs import Run
from agent.analysis.protocols import in_words
from agent.analysis.words import fixed, listing
from agent.display.summaries import count

HUMAN, RAW, RANKED = "human-normalised score", "score", "score as a rank from 0 to 1"
# With fewer runs than these, on a game and in all, the intervals of equal methods often part.
FEWEST_ON_A_GAME, FEWEST_IN_ALL = 3, 5
_LONGER = 1.25


@dataclass(frozen=True)
class Ranking:
    games: list[str]
    scale: str
    scores: dict[str, Scores]  # by method, on that scale
    iqm: dict[str, Estimate]  # the best first

    @property
    def decimals(self) -> int:
        return 2 if self.scale == RAW else 3

    def place(self, method: str) -> int:
        """Equal methods share one."""
        return 1 + sum(other["value"] > self.iqm[method]["value"] for other in self.iqm.values())


def ranked_scores(runs: Sequence[Run]) -> np.ndarray:
    return np.array([run.ranked_score for run in runs])


def human_normalized(runs: Sequence[Run]) -> np.ndarray | None:
    scores = [ref.normalize(run.ranked_score) for run in runs if (ref := run.config.reference)]
    return np.array(scores) if len(scores) == len(runs) else None


def rank(groups: Groups) -> Ranking:
    """By interquartile mean. Games without reference scores count only if there is no other."""
    normalized = {
        game: {m: each for m, runs in row.items() if (each := human_normalized(runs)) is not None}
        for game, row in groups.items()
    }
    table, scale = {game: row for game, row in normalized.items() if row}, HUMAN
    if not table:
        table = {
            g: {m: ranked_scores(runs) for m, runs in row.items()} for g, row in groups.items()
        }
        scale = RAW
    # An ablation on a few games is left out, or it would take the other games out for everyone.
    played = {method: sum(method in row for row in table.values()) for method in methods_of(groups)}
    methods = [method for method, games in played.items() if 2 * games > max(played.values())]
    games = [game for game, row in table.items() if all(method in row for method in methods)]
    if scale == RAW and len(games) > 1:
        table, scale = {game: _as_ranks(table[game]) for game in games}, RANKED
    scores: dict[str, Scores] = {m: [table[game][m] for game in games] for m in methods if games}
    trim = aggregates.trimmed_share(*scores.values()) if scores else 0  # the same for all
    statistic = functools.partial(aggregates.interquartile_mean, trim=trim)
    iqm = {method: aggregates.estimate(statistic, own) for method, own in scores.items()}
    best_first = dict(sorted(iqm.items(), key=lambda entry: -entry[1]["value"]))
    return Ranking(games, scale, scores, best_first)


def _as_ranks(row: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The share of the other methods' runs that each run beats. A tie counts half.

    On a scale from the worst run to the best, one very bad run would shrink its rivals' lead.
    """
    ranks = {}
    for method, scores in row.items():
        rivals = np.concatenate([each for name, each in row.items() if name != method] or [scores])
        ranks[method] = (np.sign(scores[:, None] - rivals).mean(axis=1) + 1) / 2
    return ranks


def verdict(ranking: Ranking, groups: Groups, doubted: Collection[str]) -> tuple[str, str | None]:
    """One sentence, and the winner if the sentence names one."""
    if not ranking.iqm:
        return "The methods have no game in common, so they are not ranked.", None
    first, *rest = ranking.iqm
    where = f"on {ranking.games[0]}"
    if len(ranking.games) > 1:
        where = f"across {count(len(ranking.games), 'game')}"
    best = fixed(ranking.iqm[first]["value"], ranking.decimals)
    measure = f"interquartile mean {ranking.scale} {best}"
    if not rest:
        return f"{first} is the only method {where} ({measure}), so none is compared.", None
    if len(tied := [method for method in ranking.iqm if ranking.place(method) == 1]) > 1:
        return f"No method wins {where}: {listing(tied)} tie for first ({measure}).", None
    second = fixed(ranking.iqm[rest[0]]["value"], ranking.decimals)
    lead = f"{where} ({measure}, against {second} for {rest[0]})"
    if objection := _objection(ranking, groups, doubted):
        return f"{first} ranks first {lead}, but cannot be called the winner: {objection}.", None
    return (
        f"{first} wins {lead}: its 95% interval lies above that of every other ranked method.",
        first,
    )


def winners_by_game(groups: Groups, doubted: Collection[str]) -> dict[str, str]:
    """The method with the highest mean, where it would also win a report on that game alone."""
    winners = {}
    for game, row in groups.items():
        best = max(row, key=lambda method: ranked_scores(row[method]).mean())
        alone = {game: row}
        if len(row[best]) >= FEWEST_IN_ALL and verdict(rank(alone), alone, doubted)[1] == best:
            winners[game] = best
    return winners


def _objection(ranking: Ranking, groups: Groups, doubted: Collection[str]) -> str | None:
    first, *rest = ranking.iqm
    low = (ranking.iqm[first]["ci95"] or [-np.inf])[0]
    for method in (first, *rest):
        if ranking.iqm[method]["ci95"] is None:
            return f"{method} has a single run on {_thinnest(ranking, method)}, and so no interval"
        if method != first and (ranking.iqm[method]["ci95"] or [])[1] >= low:
            return f"its 95% interval overlaps that of {method}"
    for method in (first, *rest):
        runs = [len(game) for game in ranking.scores[method]]
        if min(runs) < FEWEST_ON_A_GAME or sum(runs) < FEWEST_IN_ALL:
            thinnest = _thinnest(ranking, method)
            return f"{min(runs)} runs of {method} on {thinnest} are too few to trust the intervals"
        if method in doubted:
            return f"a warning puts the runs of {method} in doubt"
    for game, other in itertools.product(ranking.games, rest):
        pair = groups[game][first], groups[game][other]
        both = [*pair[0], *pair[1]]
        if len({in_words(run) for run in both}) > 1:
            return f"it and {other} played {game} under different protocols"
        if len({bool(run.evaluation and run.evaluation.of_best) for run in both}) > 1:
            return f"of it and {other}, only one is scored by its best checkpoints"
        ahead, behind = map(_mean_steps, pair)
        if behind and ahead > _LONGER * behind:
            return f"it trained for {ahead:,.0f} steps on {game}, and {other} for {behind:,.0f}"
    return None


def _thinnest(ranking: Ranking, method: str) -> str:
    """The game on which the method has the fewest runs."""
    return ranking.games[int(np.argmin([len(game) for game in ranking.scores[method]]))]


def _mean_steps(runs: Sequence[Run]) -> float:
    """0 if none is known."""
    return float(np.mean([run.budgeted_steps for run in runs if run.budgeted_steps] or [0]))
