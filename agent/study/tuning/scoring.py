"""One number for the runs of a trial, and whether fresh seeds bear a gain out."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from agent.analysis.logs import load_runs
from agent.study.jobs import Job
from agent.study.saved import read_saved
from envs.protocol import GameSpec
from envs.scores import reference_scores


class Scale(NamedTuple):
    name: str
    normalize: Callable[[str, float], float]  # a game's score


def scale_for(games: Sequence[str]) -> Scale:
    references = reference_scores()
    if all(game in references for game in games):
        return Scale("human-normalised score", lambda game, x: references[game].normalize(x))
    if len(set(games)) == 1:
        return Scale("score", lambda _, score: score)
    # With no reference, doubling the score counts about the same on every game.
    return Scale("log score", lambda _, score: math.copysign(math.log1p(abs(score)), score))


def mean_score(jobs: Sequence[Job], scale: Scale) -> float | None:
    """Over the runs, each by its last 100 games, with stalls counted as `report` counts them.

    None if one has not finished a game yet.
    """
    scores = []
    for job in jobs:
        saved = read_saved(job.directory)
        if saved is None or saved.score is None:
            return None
        scores.append(scale.normalize(job.config.env, _without_stalls(job, saved.score)))
    return statistics.fmean(scores)


def _without_stalls(job: Job, score: float) -> float:
    """A search that lowers the cap means its games to be cut off, so those are no stalls."""
    if not job.config.game_spec().atari or job.config.max_frames < GameSpec.max_frames:
        return score
    run, *other_games = load_runs([str(job.directory)], None, lambda _: None)
    return run.ranked_score if run.stalled and not other_games else score


class Comparison(NamedTuple):
    start: float
    tuned: float
    gain: tuple[float, float]  # its 95% interval

    @property
    def verdict(self) -> str:
        if self.gain[0] > 0:
            return "The tuned settings are better"
        if self.gain[1] < 0:
            return "The tuned settings are worse"
        return "These seeds do not show that the tuned settings are better"


def compare(start: Mapping[int, float], tuned: Mapping[int, float]) -> Comparison:
    """Student's interval for the mean difference. The scores are by seed, two or more of them."""
    from scipy.special import stdtrit

    gains = [tuned[seed] - start[seed] for seed in start]
    gain, error = statistics.fmean(gains), statistics.stdev(gains) / math.sqrt(len(gains))
    half_width = float(stdtrit(len(gains) - 1, 0.975)) * error
    means = statistics.fmean(start.values()), statistics.fmean(tuned.values())
    return Comparison(*means, (gain - half_width, gain + half_width))
