"""Search for better settings of one method, with Optuna. The same command resumes the search.

The study file gives the games, the seeds, the starting settings and a table [ranges], such as
lr = { low = 1e-5, high = 1e-2, log = true } or nsteps = [5, 20]: see docs/studies.md. Any flag
of train's applies to every run. The best settings end up in best.toml, which train takes.
"""

import contextlib
import importlib.util
import math
import shlex
from collections.abc import Sequence
from pathlib import Path

from agent.cli.studies import FLAGS, open_runner, parse_study, prepare
from agent.config.files import read_toml
from agent.display.summaries import count
from agent.display.terminal import say
from agent.errors import BadInput, RunFailure
from agent.messages import note
from agent.plugins import is_plugin
from agent.storage.locks import claim
from agent.study.dry_run import describe
from agent.study.grid import MAX_RUNS
from agent.study.jobs import local_capacity
from agent.study.parsing import OPTIONS
from agent.study.sweep import run_sweep, write_labels
from agent.study.tuning_problem import Problem
from agent.study.tuning_scores import check_gain

_FLAGS = FLAGS | {name: OPTIONS[name] for name in ("trials", "fresh_seeds")}
_RUNS_PER_PROCESS = 30  # then the process is replaced, as TensorFlow leaks memory in each run


def run(arguments: Sequence[str]) -> int:
    study, options, ranges = parse_study("tune", __doc__, _FLAGS, arguments)
    if not importlib.util.find_spec("optuna"):
        raise BadInput(
            '`tune` needs the extra `tune`: pip install ".[tune]", or pip install optuna'
        )
    signals = prepare(folder := Path(options.get("log_path", "runs/tune")))
    trials, fresh = (options.get(name, OPTIONS[name].default) for name in ("trials", "fresh_seeds"))
    problem = Problem(study, ranges, folder)
    if trials > (combinations := math.prod(each.size for each in problem.ranges.values())):
        trials = int(combinations)
        note(f"the ranges have only {trials} combinations, so there are as many trials.")
    if trials * len(problem.starting_jobs) > MAX_RUNS:
        raise BadInput(f"trials x games x seeds is limited to {MAX_RUNS:,}: lower --trials.")

    from agent.study.tuning_search import Search, TrialLoop

    search = Search(folder, problem.ranges, problem.fixed_settings())
    left = trials - sum(trial.state != "running" for trial in search.trials)
    start = problem.fresh_jobs("start", {}, fresh)
    expected_jobs = problem.starting_jobs * left + start * 2
    heading = f"{count(trials, 'trial')} of {count(len(problem.starting_jobs), 'run')} each"
    if options.get("dry_run"):
        say(f"{heading}, then {count(2 * len(start), 'run')} on fresh seeds.")
        say("The estimate assumes the speed of the starting settings, and no pruning.")
        at_once = local_capacity(expected_jobs, options.get("jobs"))
        describe(expected_jobs, at_once, signals, list_runs=False)
        return 0
    runner = open_runner(expected_jobs, options, _RUNS_PER_PROCESS)
    with contextlib.closing(runner), claim(folder, problem.config.allow_unlocked):
        say(f"{heading}, {runner.capacity} at a time, in {folder}")
        TrialLoop(problem, search, runner, trials, signals).run()
        if not signals.received:
            if not (best := search.best):
                raise RunFailure("no trial was completed. Change the ranges or the budget.")
            path = problem.write_best(best.number, best.settings)
            say(f"Trial {best.number} is the best. Checking its gain on {fresh} fresh seeds.")
            tuned = problem.fresh_jobs(f"trial {best.number}", best.settings, fresh)
            write_labels({job.directory: job.label for job in start + tuned})
            failed = run_sweep(start + tuned, runner, signals)
    if signals.received:
        say(f"Stopped by {signals.received.name} and saved. The same command resumes the search.")
        return 128 + signals.received
    if failed:
        raise RunFailure(f"{count(len(failed), 'run')} on fresh seeds failed; {path} is unchecked.")
    say(check_gain(start, tuned, problem.scale, folder / "check.json"))
    # `train` imports a user's module only if a flag names it.
    named = [
        f"--{k}={v}" for k, v in read_toml(path).items() if isinstance(v, str) and is_plugin(v)
    ]
    say(f"To train with them:\n  atari-agent train {shlex.join(['--config', str(path), *named])}")
    return 0
