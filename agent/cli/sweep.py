"""Train games x seeds x methods, as many at a time as the cores allow. The same command resumes it.

--env, --seed, --alg and --preset take lists such as Pong,Breakout or 0-4; --env atari57 is the
standard set. Each algorithm and each preset is one method. Other flags are train's, for every run.
"""

import dataclasses
import itertools
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agent.cli.flags import Parser, parse_flags
from agent.cli.train import CONFIG_FILE
from agent.config.feasibility import check_training
from agent.config.machine import usable_cores
from agent.config.resolve import resolve
from agent.config.schema import Setting, keyword
from agent.config.settings import SETTINGS
from agent.display.summaries import count
from agent.display.terminal import say
from agent.runs.atomic import check_writable
from agent.training.signals import StopSignals
from agent.training.sweep import Job, run_jobs
from agent.training.trainer import run_name
from envs.errors import BadInput, RunFailure
from envs.scores import reference_scores
from envs.streams import forgive_closed_streams

MAX_RUNS = 10_000
_LISTS = ("env", "seed", "alg", "preset")
_SINGLE = ("view", "play", "save_path", "save_objective")
_FLAGS = {
    **{name: each for name, each in SETTINGS.items() if name not in _SINGLE},
    **{name: Setting(f"a list: {SETTINGS[name].help}", name=name) for name in _LISTS},
    "log_path": dataclasses.replace(
        SETTINGS["log_path"], help="the folder of the run directories", default="runs/sweep"
    ),
    "config": CONFIG_FILE,
    "jobs": Setting("runs at a time; default one a core", 1, 1024, name="jobs", kind=int),
}


def run(arguments: Sequence[str]) -> int:
    flags = parse_flags(Parser("sweep", __doc__), _FLAGS, arguments)
    forgive_closed_streams()
    signals = StopSignals()
    signals.install()
    folder, at_once = Path(flags.pop("log_path", "runs/sweep")), flags.pop("jobs", usable_cores())
    check_writable(folder)
    jobs, caps = _plan(flags, folder)
    at_once = min(at_once, len(jobs))
    say(f"{count(len(jobs), 'run')}, {at_once} at a time, in {folder}")
    with signals.deferred():
        cores_each = max(1, usable_cores() // at_once)
        failed = run_jobs(jobs, at_once, cores_each, "agent.cli.child", signals)
    if signals.received:
        say(f"Stopped by {signals.received.name} and saved. The same command resumes the sweep.")
        return 128 + signals.received
    if failed:
        logs = ", ".join(str(job.output) for job in failed)
        raise RunFailure(f"{len(failed)} of {count(len(jobs), 'run')} failed; see {logs}.")
    paused = any(job.pauses for job in jobs)
    say(f"The sweep is {'paused by --stop_after' if paused else 'done'}.")
    mixing = " --mix_protocols  # the frame caps differ" * (len(caps) > 1)
    say(f"For its table:\n  atari-agent report {shlex.quote(str(folder))}{mixing}")
    return 0


def _plan(flags: dict[str, Any], folder: Path) -> tuple[list[Job], set[int]]:
    """Every run's settings are checked before any starts. Seeds vary slowest.

    Also returns the frame caps, the one part of the protocol that a method brings with it.
    """
    lists = {name: _parse_list(name, flags.pop(name)) for name in _LISTS if name in flags}
    if "env" not in lists:
        raise BadInput("give the games: --env Pong,Breakout or --env atari57.")
    methods = [{name: value} for name in ("alg", "preset") for value in lists.get(name, ())] or [{}]
    seeds = lists.get("seed", [None])
    if len(lists["env"]) * len(methods) * len(seeds) > MAX_RUNS:
        raise BadInput(f"a sweep is limited to {MAX_RUNS:,} runs.")
    file = {"config": flags.pop("config")} if "config" in flags else {}
    cells = []
    for game, method in itertools.product(lists["env"], methods):
        own = flags | method | {"env": game}
        config, spaces = resolve(own, Path(file["config"]) if file else None)
        check_training(config, spaces)
        if single := [name for name in _SINGLE if getattr(config, name)]:
            raise BadInput(f"{single[0]} is for single runs, not for a sweep.")
        cells.append((config, own | file | ({"threads": config.threads} if config.threads else {})))
    jobs: dict[str, Job] = {}
    for seed, (config, own) in itertools.product(seeds, cells):
        config = config if seed is None else dataclasses.replace(config, seed=seed)
        if (name := run_name(config)) in jobs:
            raise BadInput(f"the sweep has {name} twice: list each game, seed and method once.")
        words = [f"--{key}={value}" for key, value in (own | {"seed": config.seed}).items()]
        jobs[name] = Job(
            folder / name, words, config.last_step, config.last_step < config.num_timesteps
        )
    return list(jobs.values()), {config.max_frames for config, _ in cells}


def _parse_list(name: str, text: str) -> list[Any]:
    items: list[object] = []
    for item in filter(None, map(str.strip, text.split(","))):
        if name == "env" and keyword(item) == "atari57":
            items += reference_scores()
        elif name == "seed" and (span := re.fullmatch(r"(\d{1,19})-(\d{1,19})", item)):
            items += range(int(span[1]), int(span[2]) + 1)[: MAX_RUNS + 1]
        else:
            items.append(item)
    if not items:
        raise BadInput(f"--{name} {text!r} lists nothing.")
    return [SETTINGS[name].parse(item) for item in items]
