"""The end of a search: its best settings as a file, and a check of them on fresh seeds."""

import csv
import json
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from agent.display.terminal import table
from agent.errors import RunFailure
from agent.storage.atomic import write_atomically
from agent.storage.logs import EVALUATIONS
from agent.study.jobs import Job
from agent.study.tuning.problem import Problem
from agent.study.tuning.scoring import Scale, compare

BEST, CHECK = "best.toml", "check.json"


def write_best(problem: Problem, number: int, tuned: Mapping[str, Any]) -> Path:
    """With the game, if there was only one."""
    given = problem.fixed_settings()
    fixed = {name: each[0] for name, each in given.items() if len(each) == 1 and name != "seed"}
    if load_path := problem.starting_jobs[0].config.load_path:
        fixed["load_path"] = load_path
    heading = f"# The settings of trial {number}, which tuned {', '.join(tuned)}.\n"
    path = problem.folder / BEST
    write_atomically(path, (heading + tomli_w.dumps({**fixed, **tuned})).encode())
    return path


def check_gain(problem: Problem, start: Sequence[Job], tuned: Sequence[Job]) -> str:
    """The best of many trials owes some of its score to luck. These runs owe none to the choice."""
    before, after = _by_seed(start, problem.scale), _by_seed(tuned, problem.scale)
    result = compare(before, after)
    record = {
        "measure": problem.scale.name,
        "seeds": list(before),
        "start": list(before.values()),
        "tuned": list(after.values()),
        "gain_ci95": result.gain,
    }
    write_atomically(problem.folder / CHECK, f"{json.dumps(record)}\n".encode())
    rows = [
        [problem.scale.name, *(f"seed {seed}" for seed in before), "mean"],
        ["start", *(f"{score:,.4g}" for score in (*before.values(), result.start))],
        ["tuned", *(f"{score:,.4g}" for score in (*after.values(), result.tuned))],
    ]
    interval = "{:,.4g} to {:,.4g}".format(*result.gain)
    return "\n".join([*table(rows), f"{result.verdict}: the gain's 95% interval is {interval}."])


def _by_seed(jobs: Sequence[Job], scale: Scale) -> dict[int, float]:
    scores = defaultdict(list)
    for job in jobs:
        scores[job.config.seed].append(scale.normalize(job.config.env, _evaluated(job)))
    return {seed: statistics.fmean(each) for seed, each in scores.items()}


def _evaluated(job: Job) -> float:
    """The final agent's score. A training score would count its exploration, and its past."""
    try:
        *_, last = csv.DictReader((job.directory / EVALUATIONS).read_text().splitlines())
        return float(last["eval_mean"])
    except (OSError, ValueError, LookupError):
        raise RunFailure(f"{job.directory} has no evaluation, so there is no comparison.") from None
