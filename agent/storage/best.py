"""Which of a run's checkpoints is the best, judged by games that it or its neighbours played."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

NEAR_GAMES = 20  # on each side of a checkpoint
_SPACING = 10  # games to each unconfirmed candidate, which bounds the files that are kept


class Candidate(NamedTuple):
    """A checkpoint's score is its evaluation's, or else the lower mean of the training games just
    before it and just after it. Those before lag the policy, and would miss a collapse."""

    evaluated: bool
    score: float
    steps: int
    unconfirmed_at: int | None = None  # the run's games so far, until those after it have ended

    @property
    def confirmed(self) -> bool:
        return self.unconfirmed_at is None

    def rank(self) -> tuple[float, bool, int]:
        return self.score, self.confirmed, self.steps


def with_candidate(candidates: Sequence[Candidate], new: Candidate) -> list[Candidate]:
    """Those that may still turn out the best, best first."""
    return _shortlist([new, *(each for each in candidates if each.steps != new.steps)])


def after_games(
    candidates: Sequence[Candidate], scores: Sequence[float], games: int
) -> list[Candidate]:
    """`scores` are the latest of the run's `games`, and reach back to each unconfirmed one."""

    def judged(candidate: Candidate) -> Candidate:
        if candidate.unconfirmed_at is None or games - candidate.unconfirmed_at < NEAR_GAMES:
            return candidate
        after = statistics.fmean(scores[candidate.unconfirmed_at - games :][:NEAR_GAMES])
        return Candidate(False, min(candidate.score, after), candidate.steps)

    return _shortlist([judged(each) for each in candidates])


def _shortlist(candidates: Sequence[Candidate]) -> list[Candidate]:
    """A score can only fall, so none that is below a confirmed one can win."""
    kept: dict[int | None, Candidate] = {}
    for each in sorted(candidates, key=Candidate.rank, reverse=True):
        if None not in kept or each.score == kept[None].score:
            kept.setdefault(each.unconfirmed_at and each.unconfirmed_at // _SPACING, each)
    return list(kept.values())
