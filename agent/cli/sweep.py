"""Train games x seeds x methods x settings, several at a time. The same command resumes it.

Any flag of train's applies to every run that uses it, and takes a list: --env Pong,Breakout
--seed 0-4 --alg a2c,ppo --lr 1e-4,7e-4. Each algorithm and each preset is one method. The sets
of games are atari5, atari10, atari100k and atari57. With --study FILE, each method has settings
of its own: see docs/studies.md.
"""

import contextlib
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from agent.cli.studies import FLAGS, open_runner, parse_study, prepare
from agent.config.schema import Setting
from agent.display.summaries import count, protocol
from agent.display.terminal import say
from agent.errors import RunFailure
from agent.messages import note
from agent.storage.locks import claim
from agent.study.dry_run import describe
from agent.study.grid import MAX_RUNS
from agent.study.jobs import Job, local_capacity
from agent.study.plan import plan_study
from agent.study.saved import output_path
from agent.study.status import read_plan, write_plan
from agent.study.sweep import run_sweep, write_labels

_INDEX = Setting(
    "train only this run, counted from 0: for a job array", 0, MAX_RUNS, name="index", kind=int
)


def run(arguments: Sequence[str], deliver: Callable[[str], None] | None = None) -> int:
    """Run the command. If `deliver` is given, it gets the folder, and no next command is shown."""
    study, options, ranges = parse_study("sweep", __doc__, FLAGS | {"index": _INDEX}, arguments)
    folder, index = Path(options.get("log_path", "runs/sweep")), options.get("index")
    signals = prepare(folder)
    if deliver:
        deliver(str(folder))
    jobs, labels, notes = plan_study(study, folder, index)
    for text in notes:
        note(text)
    if ranges:
        note("[ranges] is for `tune`; a sweep leaves it out.")
    unfinished = [job for job in jobs if not job.is_done()]
    if options.get("dry_run"):
        if options.get("ray_address"):
            note("the estimate is for this machine, not for the cluster.")
        describe(jobs, local_capacity(unfinished, options.get("jobs")), signals)
        return 0
    runner = open_runner(unfinished, options)
    unlocked = all(job.config.allow_unlocked for job in jobs)
    with contextlib.closing(runner), claim(folder, unlocked, shared=index is not None):
        if index is None:
            write_plan(folder, jobs)
        elif index == 0 or jobs[0].directory not in read_plan(folder):
            write_plan(folder, plan_study(study, folder).jobs)
        write_labels(labels)
        done = f" ({len(jobs) - len(unfinished):,} done already)" if unfinished != jobs else ""
        at_once = max(1, min(runner.capacity, len(unfinished)))
        say(f"{count(len(jobs), 'run')}{done}, {at_once} at a time, in {folder}")
        failed = run_sweep(jobs, runner, signals)
    if signals.received:
        say(f"Stopped by {signals.received.name} and saved. The same command resumes the sweep.")
        return 128 + signals.received
    if failed:
        logs = ", ".join(str(output_path(job.directory)) for job in failed[:10])
        raise RunFailure(f"{len(failed)} of {count(len(jobs), 'run')} failed; see {logs}.")
    if index is None and not deliver:
        _say_what_next(jobs, folder)
    return 0


def _say_what_next(jobs: Sequence[Job], folder: Path) -> None:
    paused = any(job.config.last_step < job.config.num_timesteps for job in jobs)
    say(f"The sweep is {'paused by --stop_after' if paused else 'done'}.")
    protocols = defaultdict(set)
    for config in (job.config for job in jobs):
        rules = (protocol(config.game_spec()), config.atari and config.terminal_on_life_loss)
        protocols[config.atari or config.env].add(rules)
    mixed = any(len(kinds) > 1 for kinds in protocols.values())
    mixing = " --mix_protocols  # the protocols differ" if mixed else ""
    say(f"For its table:\n  atari-agent report {shlex.quote(str(folder))}{mixing}")
