"""How `tune` scores a trial, and how it checks the best settings on seeds that no trial used."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from agent.analysis.logs import load_runs
from agent.display.terminal import table
from agent.errors import RunFailure
from agent.storage.atomic import write_atomically
from agent.storage.logs import EVALUATIONS, read_rows
from agent.study.jobs import Job
from agent.study.saved import read_saved
from envs.protocol import GameSpec
from envs.scores import reference_scores


class ScoreScale(NamedTuple):
    name: str
    normalize: Callable[[str, float], float]  # takes a game and a raw score


def scale_for(games: Sequence[str]) -> ScoreScale:
    references = reference_scores()
    if all(game in references for game in games):
        return ScoreScale("human-normalised score", lambda game, x: references[game].normalize(x))
    if len(set(games)) == 1:
        return ScoreScale("score", lambda _, score: score)
    # On a log scale, doubling the score counts about the same on every game.
    return ScoreScale("log score", lambda _, score: math.copysign(math.log1p(abs(score)), score))


def mean_score(jobs: Sequence[Job], scale: ScoreScale) -> float | None:
    """The mean over a trial's runs of their last 100 episodes; None if a run has no episode yet."""
    scores = []
    for job in jobs:
        saved = read_saved(job.directory)
        if saved is None or (score := saved.score) is None:
            return None
        # As in `report`, an episode that hit the frame cap gets at most the random score.
        if _can_stall(job):
            run, *other_games = load_runs([str(job.directory)], None, lambda _: None)
            score = run.ranked_score if run.stalled and not other_games else score
        scores.append(scale.normalize(job.config.env, score))
    return statistics.fmean(scores)


def _can_stall(job: Job) -> bool:
    """Whether hitting the frame cap means a stuck agent: yes on Atari, with no lowered cap."""
    return job.config.atari and job.config.max_frames >= GameSpec.max_frames


def final_score(job: Job) -> float:
    """The run's last evaluation score. Unlike a training score, it tests only the final agent."""
    if not (rows := read_rows(job.directory / EVALUATIONS, "eval_mean", "eval_capped")):
        raise RunFailure(f"{job.directory} has no evaluation, so there is no comparison.")
    mean, capped = rows[-1]["eval_mean"], rows[-1]["eval_capped"]
    if not _can_stall(job):
        return mean
    # An episode that hit the frame cap is given at most the random score. evaluations.csv has only
    # the number of such episodes, so that share of the mean is lowered to the random score.
    reference = reference_scores().get(job.config.env)
    stalled_share = capped / (job.config.eval_episodes * len(job.config.games))
    return mean - stalled_share * max(mean - (reference.random if reference else 0), 0)


def check_gain(start: Sequence[Job], tuned: Sequence[Job], scale: ScoreScale, path: Path) -> str:
    """Compare the tuned with the starting settings. Writes JSON to `path`, and returns a table."""
    seeds = _by_seed(start, scale)
    scores = {"start": [*seeds.values()], "tuned": [*_by_seed(tuned, scale).values()]}
    low, high, verdict = compare(**scores)
    record = {"measure": scale.name, "seeds": [*seeds], **scores, "gain_ci95": [low, high]}
    write_atomically(path, f"{json.dumps(record)}\n".encode())
    rows = [[scale.name, *(f"seed {seed}" for seed in seeds), "mean"]]
    for name, row in scores.items():
        rows.append([name, *(f"{score:,.4g}" for score in (*row, statistics.fmean(row)))])
    conclusion = f"{verdict}: the gain's 95% interval is {low:,.4g} to {high:,.4g}."
    return "\n".join([*table(rows), conclusion])


def _by_seed(jobs: Sequence[Job], scale: ScoreScale) -> dict[int, float]:
    scores = defaultdict(list)
    for job in jobs:
        scores[job.config.seed].append(scale.normalize(job.config.env, final_score(job)))
    return {seed: statistics.fmean(each) for seed, each in scores.items()}


def compare(start: Sequence[float], tuned: Sequence[float]) -> tuple[float, float, str]:
    """The paired t-test's 95% interval for the mean gain in score, and its meaning in words."""
    from scipy.special import stdtrit

    gains = [after - before for before, after in zip(start, tuned, strict=True)]
    gain, error = statistics.fmean(gains), statistics.stdev(gains) / math.sqrt(len(gains))
    half_width = float(stdtrit(len(gains) - 1, 0.975)) * error
    verdict = "These seeds do not show that the tuned settings are better"
    if abs(gain) > half_width:
        verdict = f"The tuned settings are {'better' if gain > 0 else 'worse'}"
    return gain - half_width, gain + half_width, verdict
