"""Ranks the methods, and decides whether the evidence is enough to name a winner."""

import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from agent.analysis import aggregates
from agent.analysis.aggregates import Estimate, Scores
from agent.analysis.grouping import Groups, methods_of
from agent.analysis.lengths import training_lengths
from agent.analysis.logs import LoggedRun
from agent.analysis.selection import protocol_in_words
from agent.analysis.words import fixed, listing
from agent.display.summaries import count

HUMAN, RAW, RANKED = "human-normalised score", "score", "score as a rank from 0 to 1"
# With under 3 runs on a game or 5 in all, 95% intervals often separate two equally good methods.
FEWEST_ON_A_GAME, FEWEST_IN_ALL = 3, 5
_LONGER = 1.25  # a method cannot win if it trained over this many times as long as a rival


@dataclass(frozen=True)
class Ranking:
    games: list[str]
    scale: str
    scores: dict[str, Scores]  # each method's scores on `games`, measured on `scale`
    iqm: dict[str, Estimate]  # each method's interquartile mean, the best first
    statistic: Callable[[Scores], np.ndarray]  # the interquartile mean, as trimmed for `iqm`

    @property
    def decimals(self) -> int:
        return 2 if self.scale == RAW else 3

    def place(self, method: str) -> int:
        """1 for the best method. Methods with equal scores share a place."""
        return 1 + sum(other["value"] > self.iqm[method]["value"] for other in self.iqm.values())

    def lack_of_runs(self, method: str) -> str | None:
        """Says why the method has too few runs for a 95% interval, or None if it has enough."""
        runs = [len(game) for game in self.scores[method]]
        game = self.games[runs.index(min(runs))]
        if min(runs) == 1:
            return f"{method} has a single run on {game}, and so no interval"
        if min(runs) < FEWEST_ON_A_GAME or sum(runs) < FEWEST_IN_ALL:
            return f"{min(runs)} runs of {method} on {game} are too few to trust the intervals"
        return None


def ranked_scores(runs: Sequence[LoggedRun]) -> np.ndarray:
    return np.array([run.ranked_score for run in runs])


def human_normalized(runs: Sequence[LoggedRun]) -> np.ndarray | None:
    scores = [ref.normalize(run.ranked_score) for run in runs if (ref := run.config.reference)]
    return np.array(scores) if len(scores) == len(runs) else None


def rank(groups: Groups) -> Ranking:
    """Ranks the methods by interquartile mean, on the games that have a human score.

    With no human scores, it uses raw scores for one game, or each run's rank per game for several.
    """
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
    # The ranking uses only games that every ranked method played. To keep that set large, a method
    # is left unranked if it played at most half as many games as the method that played most.
    played = {method: sum(method in row for row in table.values()) for method in methods_of(groups)}
    methods = [method for method, games in played.items() if 2 * games > max(played.values())]
    games = [game for game, row in table.items() if all(method in row for method in methods)]
    if scale == RAW and len(games) > 1:
        table, scale = {game: _as_ranks(table[game]) for game in games}, RANKED
    scores: dict[str, Scores] = {m: [table[game][m] for game in games] for m in methods if games}
    trim = aggregates.trimmed_share(*scores.values()) if scores else 0  # the same for every method
    statistic = functools.partial(aggregates.interquartile_mean, trim=trim)
    iqm = {method: aggregates.estimate(statistic, own) for method, own in scores.items()}
    best_first = dict(sorted(iqm.items(), key=lambda entry: -entry[1]["value"]))
    return Ranking(games, scale, scores, best_first, statistic)


def _as_ranks(row: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Rescore each run on one game as the share of other methods' runs it beats (ties: half).

    Scaling from the worst score to the best instead would let one outlier hide all differences.
    """
    ranks = {}
    for method, scores in row.items():
        rivals = np.concatenate([each for name, each in row.items() if name != method] or [scores])
        ranks[method] = (np.sign(scores[:, None] - rivals).mean(axis=1) + 1) / 2
    return ranks


def verdict(ranking: Ranking, groups: Groups, doubted: Collection[str]) -> tuple[str, str | None]:
    """Returns the sentence that opens the report, and the winner if there is one."""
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
    evidence = "its 95% interval lies above that of every other ranked method"
    if unjudged := listing(method for method in rest if ranking.lack_of_runs(method)):
        evidence += f" that has enough runs (too few: {unjudged})"
    return f"{first} wins {lead}: {evidence}.", first


def winners_by_game(groups: Groups, doubted: Collection[str]) -> dict[str, str]:
    """For each game, the method with the highest mean, if `verdict` on that game says it wins."""
    winners = {}
    for game, row in groups.items():
        best = max(row, key=lambda method: ranked_scores(row[method]).mean())
        alone = {game: row}
        if len(row[best]) >= FEWEST_IN_ALL and verdict(rank(alone), alone, doubted)[1] == best:
            winners[game] = best
    return winners


def _objection(ranking: Ranking, groups: Groups, doubted: Collection[str]) -> str | None:
    """Says why the top-ranked method cannot be called the winner, or None if it can.

    A rival with too few runs (see `lack_of_runs`) blocks the win only if its score or 95% interval
    overlaps the leader's interval, or if every rival has too few runs. So a quick trial does not
    spoil a proper comparison.
    """
    first, *rest = ranking.iqm
    if not (interval := ranking.iqm[first]["ci95"]):
        return ranking.lack_of_runs(first)
    for method in rest:
        other = ranking.iqm[method]
        if other["ci95"] and other["ci95"][1] >= interval[0]:
            return f"its 95% interval overlaps that of {method}"
        if other["value"] >= interval[0]:
            return f"its 95% interval includes the score of {method}"
    rivals = [method for method in rest if not ranking.lack_of_runs(method)]
    if lack := ranking.lack_of_runs(first) or (not rivals and ranking.lack_of_runs(rest[0])):
        return lack
    if suspect := next((method for method in (first, *rivals) if method in doubted), None):
        return f"a warning puts the runs of {suspect} in doubt"
    for game, rival in itertools.product(ranking.games, rivals):
        pair = groups[game][first], groups[game][rival]
        both = [*pair[0], *pair[1]]
        if len(set(map(protocol_in_words, both))) > 1:
            return f"it and {rival} played {game} under different protocols"
        if len({bool(run.evaluation and run.evaluation.of_best) for run in both}) > 1:
            return f"of it and {rival}, only one is scored by its best checkpoints"
        (unit, lengths), (rival_unit, rival_lengths) = map(training_lengths, pair)
        if unit != rival_unit:
            return f"without --length_unit, its training cannot be compared with that of {rival}"
        ahead, behind = np.mean(lengths), np.mean(rival_lengths)
        if behind and ahead > _LONGER * behind:
            return f"it trained for {ahead:,.0f} {unit} on {game}, and {rival} for {behind:,.0f}"
    return None
