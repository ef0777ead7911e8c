"""`--dry_run`: train a short sample of each kind of run, and scale up its time, memory and disk."""

import contextlib
import dataclasses
import itertools
import math
import tempfile
import time
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent.config.feasibility import check_training
from agent.config.learners import learner_of
from agent.config.resolve import Request, machine_defaults
from agent.config.settings import Config
from agent.display.summaries import count
from agent.display.terminal import say, table
from agent.errors import BadInput, RunFailure
from agent.experience.replay import replay_bytes
from agent.machine import usable_cores
from agent.messages import note
from agent.signals import StopSignals
from agent.storage.directory import KEPT_CHECKPOINTS
from agent.storage.finding import FOLDER, list_checkpoints
from agent.storage.logs import MONITOR, PROGRESS, read_progress
from agent.study.grid import SINGLE_RUN_ONLY
from agent.study.jobs import PROCESS_BYTES, Job, LocalRunner
from agent.study.plan import continue_saved
from agent.study.saved import read_saved
from agent.study.status import duration, finishing_time
from agent.training.budget import Pace, filling_steps, sample_learning_starts
from agent.training.starting import new_run, run_path

# A run's first updates are not typical, so a dry run times 40 updates. It trains for at least 3
# seconds, and stops after 12 even if it has made fewer updates.
_UPDATES, _LEAST_SECONDS, _MOST_SECONDS = 40, 3.0, 12.0
_SAMPLE_FLAGS = {"log_interval": 1, "eval_interval": 0, "keep_every": 0}
_NOT_IN_SAMPLES = ("track", "callback", "stop_after", "stop_score", "save_video_interval")
_WORKER_BYTES = 100_000_000
_LAYOUT = {"num_groups", "threads", "workers"}  # a "layout": how a run is spread over the cores
_ALTERNATIVES = 3  # how many other choices of the `_LAYOUT` settings to time
_WORTH_TIMING = 120  # seconds; a shorter run is not worth timing with other `_LAYOUT` settings
_CLEAR_GAIN = 0.1  # a speed-up below 10% is within the noise of a few seconds' timing


class Measurement(NamedTuple):
    """What a short sample of training cost. Sizes are in bytes."""

    pace: Pace
    peak_memory: int
    checkpoint_size: int
    log_size_per_step: float

    def seconds(self, job: Job) -> float:
        left = _steps_left(job)
        return self.pace.seconds(left, filling_steps(job.config, job.config.last_step - left))

    def memory(self, job: Job) -> int:
        """The job's peak memory: measured, or estimated if a full replay buffer would need more."""
        return max(self.peak_memory, job.memory - PROCESS_BYTES)

    def disk(self, job: Job, checkpoints: int = KEPT_CHECKPOINTS + 1) -> float:
        """The job's peak disk use. A run saves before it deletes a checkpoint, hence the + 1."""
        config, steps, learner = job.config, job.config.last_step, learner_of(job.config)
        # Copies of the weights: one for the best agent, and one for every --keep_every steps.
        agents = 1 + (steps // config.keep_every if config.keep_every else 0)
        size = agents * 4 * learner.build_graph(config, job.spaces).weight_count
        size += checkpoints * self.checkpoint_size + int(steps * self.log_size_per_step)
        # The replay buffer is stored too, plus the older steps that the older checkpoints need.
        if capacity := getattr(config, "buffer_size", 0):
            _, replay = replay_bytes(job.spaces, capacity)
            between = min(self.pace.rate * config.save_seconds, capacity)
            return size + replay / capacity * min(steps, capacity + (checkpoints - 1) * between)
        return size


def dry_run_of_train(flags: Mapping[str, Any], request: Request, signals: StopSignals) -> int:
    """Run `train --dry_run` and return its exit status. `flags` is the parsed command line."""
    if "minutes" in request.typed:
        raise BadInput("--dry_run finds the time that --num_timesteps takes: leave --minutes out.")
    directory = run_path(request)
    saved = read_saved(directory)
    config, spaces, *_ = continue_saved(request, saved) if saved else new_run(request)
    check_training(config, spaces)
    chosen = saved or config.ray_address or config.given & _LAYOUT
    free = config.offers("num_groups") and not chosen
    layouts = layouts_to_try(config, usable_cores()) if free else [{}]
    label = config.preset or config.alg
    job, *others = (Job(directory, {**flags, **each}, config, spaces, label) for each in layouts)
    measured = describe([job], 1, signals).get(job)
    if measured and others and measured.seconds(job) > _WORTH_TIMING:
        say(f"Timing {count(len(others), 'other way')} to spread the run over the cores.")
        rates = [_train_samples([other], signals)[0].pace.rate for other in others]
        say(layout_advice(layouts, [measured.pace.rate, *rates]))
    return 0


def layouts_to_try(config: Config, cores: int) -> list[dict[str, int]]:
    """Choices of `num_groups`, `threads` and `workers` to time: the default, then up to 3 more."""
    default = machine_defaults(config, cores)
    groups = default["num_groups"]
    nearest = [
        default | {"num_groups": count, "threads": count}
        for count in (groups, 2 * groups, groups // 2, 4 * groups)
        if 1 <= count <= min(config.num_env, cores + 2)
    ]
    return [default, *[each for each in nearest if each != default][:_ALTERNATIVES]]


def layout_advice(layouts: Sequence[Mapping[str, int]], rates: Sequence[float]) -> str:
    """A table of each set of flags with its speed, and advice. `layouts[0]` is the default set."""
    flags = [" ".join(f"--{name} {value}" for name, value in each.items()) for each in layouts]
    rows = [("layout", "steps/s"), *zip(flags, (f"{rate:,.0f}" for rate in rates), strict=True)]
    gain = max(rates) / rates[0] - 1
    verdict = (
        f"Add {flags[rates.index(max(rates))]}: it was {gain:.0%} faster than the default."
        if gain >= _CLEAR_GAIN
        else "The default is the first, and no other was clearly faster."
    )
    return "\n".join([*table(rows), verdict])


def describe(
    jobs: Sequence[Job], at_once: int, signals: StopSignals, list_runs: bool = True
) -> dict[Job, Measurement]:
    """Print what the jobs will cost. Returns the measurement for each job that is not done."""
    if not (unfinished := [job for job in jobs if not job.is_done()]):
        say(f"{count(len(jobs), 'run')}, with nothing left to train.")
        return {}
    measured = measure(unfinished, at_once, signals)
    if any(job.config.eval_interval for job in jobs):
        note("the times leave out the runs' evaluations.")
    if list_runs:
        rows = [_row(job, measured.get(job)) for job in jobs]
        say("\n".join(table([("run", "steps to go", "time", "memory", "disk"), *rows])))
    seconds = finishing_time([measured[job].seconds(job) for job in unfinished], at_once)
    memory = sum(sorted(measured[job].memory(job) for job in unfinished)[-at_once:])
    disk = peak_disk(unfinished, measured, at_once)
    say(
        f"{count(len(unfinished), 'run')} to train, {at_once} at a time: "
        f"about {duration(seconds)}, {_size(memory)} of memory and {_size(disk)} of disk."
    )
    return measured


def _row(job: Job, cost: Measurement | None) -> tuple[str, ...]:
    if not cost:
        return job.name, "done", "", "", ""
    sizes = _size(cost.memory(job)), _size(cost.disk(job))
    return job.name, f"{_steps_left(job):,}", duration(cost.seconds(job)), *sizes


def peak_disk(jobs: Sequence[Job], measured: Mapping[Job, Measurement], at_once: int) -> float:
    """The jobs' peak disk use. A finished job keeps one checkpoint, and a running job several."""
    sizes = [(measured[job].disk(job, checkpoints=1), measured[job].disk(job)) for job in jobs]
    extra = sorted(training - finished for finished, training in sizes)
    return sum(finished for finished, _ in sizes) + sum(extra[-at_once:])


def measure(jobs: Sequence[Job], at_once: int, signals: StopSignals) -> dict[Job, Measurement]:
    """Estimate each job's cost, by training one sample for each set of like jobs (see `_kind`)."""
    samples = {_kind(job): job for job in jobs}
    say(f"The settings are in order. Measuring {count(len(samples), 'kind')} of run.")
    # Always train `at_once` samples together, so that the machine is as busy as in the real study.
    # If there are too few kinds of run to fill a group, some are trained twice or more.
    kinds, measured = itertools.cycle(samples), dict[Hashable, Measurement]()
    for _ in range(math.ceil(len(samples) / at_once)):
        group = list(itertools.islice(kinds, at_once))
        measured.update(
            zip(group, _train_samples([samples[k] for k in group], signals), strict=True)
        )
    return {job: measured[_kind(job)] for job in jobs}


def _kind(job: Job) -> Hashable:
    """A key shared by jobs that differ only in Atari game, seed, budget or float settings."""
    ignored = ("env", "seed", "num_timesteps")
    flags = (each for each in _sample_flags(job).items() if not isinstance(each[1], float))
    return job.config.atari or job.config.env, frozenset(f for f in flags if f[0] not in ignored)


def _sample_flags(job: Job) -> dict[str, Any]:
    flags = {n: v for n, v in job.flags.items() if n not in (*SINGLE_RUN_ONLY, *_NOT_IN_SAMPLES)}
    own = _SAMPLE_FLAGS | {"learning_starts": sample_learning_starts(job.config)}
    return flags | {n: v for n, v in own.items() if job.config.uses(n, job.spaces.pixels)}


def _train_samples(jobs: Sequence[Job], signals: StopSignals) -> list[Measurement]:
    """Train the jobs side by side in a temporary folder, until each has run for long enough."""
    runner, began, measured = LocalRunner(len(jobs)), time.monotonic(), {}
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(runner), signals.deferred():
        samples = [
            dataclasses.replace(job, directory=Path(folder, str(n)), flags=_sample_flags(job))
            for n, job in enumerate(jobs)
        ]
        runner.waiting.extend(samples)
        while runner.busy:
            for job, result in runner.poll():
                if signals.received:
                    raise KeyboardInterrupt
                if result.status in (1, 2) or not read_progress(job.directory):
                    failure = BadInput if result.status == 2 else RunFailure
                    raise failure(f"{job.label} failed on {job.config.game_title}: {result.error}")
                memory = result.peak_memory + runner.cores_per_job * _WORKER_BYTES
                measured[job] = _read_sample(job, time.monotonic() - began, memory)
            if signals.received or all(map(_long_enough, runner.running)):
                runner.stop()
    return [measured[job] for job in samples]


def _long_enough(sample: Job) -> bool:
    filling = sample_learning_starts(sample.config)
    rows = [row for row in read_progress(sample.directory, 1 << 30) if row.steps > filling]
    seconds = rows[-1].seconds - rows[0].seconds if rows else 0.0
    return seconds >= (_LEAST_SECONDS if len(rows) > _UPDATES else _MOST_SECONDS)


def _read_sample(sample: Job, wall_seconds: float, memory: int) -> Measurement:
    run = sample.directory
    timings = [(row.steps, row.seconds) for row in read_progress(run, 1 << 30)]
    pace = Pace.of_sample(sample.config, timings, wall_seconds)
    # The sample logged every update, and the real run logs one in `log_interval`.
    logs = sum(path.stat().st_size for path in [run / PROGRESS, *run.glob("tb/*")])
    logs_size = logs / sample.config.log_interval + (run / MONITOR).stat().st_size
    checkpoint_size = list_checkpoints(run / FOLDER)[0].stat().st_size
    return Measurement(pace, memory, checkpoint_size, logs_size / timings[-1][0])


def _steps_left(job: Job) -> int:
    saved = read_saved(job.directory)
    return max(job.config.last_step - (saved.steps if saved else 0), 0)


def _size(amount: float) -> str:
    return f"{amount / 1e9:,.1f} GB" if amount >= 1e9 else f"{max(amount / 1e6, 0.1):,.1f} MB"
