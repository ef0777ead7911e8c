"""Search for better settings of one method, with Optuna. The same command resumes the search.

The study file gives the games, the seeds, the starting settings and a table [ranges], such as
lr = { low = 1e-5, high = 1e-2, log = true } or nsteps = [5, 20]: see docs/studies.md. Any flag
of train's applies to every run. The best settings end up in best.toml, which train takes.
"""

import contextlib
import importlib.util
import shlex
from collections.abc import Sequence
from pathlib import Path

from agent.cli.studies import FLAGS, parse_study
from agent.config.files import read_toml
from agent.display.summaries import count
from agent.display.terminal import say
from agent.errors import BadInput, RunFailure
from agent.messages import note
from agent.plugins import is_plugin
from agent.signals import StopSignals
from agent.storage.atomic import check_writable
from agent.storage.locks import claim
from agent.streams import forgive_closed_streams
from agent.study.dry_run import describe_search
from agent.study.folder import write_labels
from agent.study.jobs import Runner
from agent.study.runners import local_capacity, open_runner
from agent.study.study_file import OPTIONS
from agent.study.sweep import run_sweep
from agent.study.tuning.conclusion import check_gain, write_best
from agent.study.tuning.problem import STAGES, Problem, labels_of

_FLAGS = FLAGS | {name: OPTIONS[name] for name in ("trials", "fresh_seeds")}
_RUNS_PER_PROCESS = 30  # TensorFlow keeps some memory from each


def run(arguments: Sequence[str]) -> int:
    study, options, ranges = parse_study("tune", __doc__, _FLAGS, arguments)
    if not importlib.util.find_spec("optuna"):
        raise BadInput(
            '`tune` needs the extra `tune`: pip install ".[tune]", or pip install optuna'
        )
    forgive_closed_streams()
    signals = StopSignals()
    signals.install()
    folder = Path(options.get("log_path", "runs/tune"))
    trials, fresh = (options.get(name, OPTIONS[name].default) for name in ("trials", "fresh_seeds"))
    check_writable(folder)
    problem = Problem(study, ranges, folder)
    if trials > problem.combinations:
        trials = int(problem.combinations)
        note(f"the ranges have only {trials} combinations, so there are as many trials.")
    problem.check_size(trials)

    from agent.study.tuning.search import Search
    from agent.study.tuning.trials import TrialLoop

    search = Search(folder, problem.ranges, problem.fixed_settings())
    left = trials - sum(trial.state != "running" for trial in search.trials)
    start = problem.fresh_jobs("start", {}, fresh)
    like_all = problem.starting_jobs * max(left, 0) + start * 2
    if options.get("dry_run"):
        at_once = local_capacity(like_all, options.get("jobs"))
        describe_search(problem.starting_jobs, max(left, 0), start, len(STAGES), at_once, signals)
        return 0
    runner = open_runner(
        like_all, options.get("jobs"), options.get("ray_address"), _RUNS_PER_PROCESS
    )
    with contextlib.closing(runner), claim(folder, start[0].config.allow_unlocked):
        runs = count(len(problem.starting_jobs), "run")
        say(f"{count(trials, 'trial')} of {runs} each, {runner.capacity} at a time, in {folder}")
        TrialLoop(problem, search, runner, trials).run(signals)
        if not signals.received:
            if not search.best:
                raise RunFailure("no trial was completed. Change the ranges or the budget.")
            _conclude(problem, search.best.number, search.best.settings, fresh, runner, signals)
    if signals.received:
        say(f"Stopped by {signals.received.name} and saved. The same command resumes the search.")
        return 128 + signals.received
    return 0


def _conclude(
    problem: Problem,
    number: int,
    settings: dict[str, object],
    fresh: int,
    runner: Runner,
    signals: StopSignals,
) -> None:
    path = write_best(problem, number, settings)
    say(f"Trial {number} is the best. It now meets the starting settings on {fresh} fresh seeds.")
    start = problem.fresh_jobs("start", {}, fresh)
    tuned = problem.fresh_jobs(f"trial {number}", settings, fresh)
    write_labels(labels_of(start + tuned))
    failed = run_sweep(start + tuned, runner, signals)
    if signals.received:
        return
    if failed:
        raise RunFailure(f"{count(len(failed), 'run')} on fresh seeds failed; {path} is unchecked.")
    say(check_gain(problem, start, tuned))
    # A file alone has no module imported.
    parts = [
        f"--{k}={v}" for k, v in read_toml(path).items() if isinstance(v, str) and is_plugin(v)
    ]
    say(f"To train with them:\n  atari-agent train {shlex.join(['--config', str(path), *parts])}")
