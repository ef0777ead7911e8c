"""A plan in words: each run with its time, memory and disk, and the totals."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent.config.feasibility import check_training
from agent.config.resolve import Request
from agent.display.summaries import count
from agent.display.terminal import say, table
from agent.machine import usable_cores
from agent.messages import note
from agent.signals import StopSignals
from agent.storage.directory import KEPT_CHECKPOINTS
from agent.study.display import duration, size
from agent.study.jobs import PROCESS_BYTES, Job
from agent.study.measurement import Cost, measure, rate_with
from agent.study.plan import continue_saved
from agent.study.saved import read_saved
from agent.study.status import finishing_time
from agent.study.sweep import is_done
from agent.training.layout import LAYOUT, layouts_to_try
from agent.training.starting import new_run, run_path

_MOST_CHECKPOINTS = KEPT_CHECKPOINTS + 1  # the oldest goes only once a new one is whole
_WORTH_TIMING = 120  # seconds; a shorter run would be over before the layouts were timed
_CLEAR_GAIN = 0.1  # less is within the noise of so short a measurement


def dry_run_of_train(flags: Mapping[str, Any], request: Request, signals: StopSignals) -> int:
    """`flags` are those of `request`, with `config` for its file. Returns the exit status."""
    directory = run_path(request)
    saved = read_saved(directory)
    config, spaces, *_ = continue_saved(request, saved) if saved else new_run(request)
    check_training(config, spaces)
    layouts = layouts_to_try(config, usable_cores())
    free = config.offers("num_groups") and not (
        saved or config.ray_address or config.given & set(LAYOUT)
    )
    flags = {**flags, **layouts[0]} if free else flags
    job = Job(directory, flags, config, spaces, config.preset or config.alg)
    costs = describe([job], 1, signals)
    if free and costs and len(layouts) > 1 and costs[job].seconds(config.last_step) > _WORTH_TIMING:
        say(f"Timing {count(len(layouts) - 1, 'other way')} to spread it over the cores.")
        rates = [costs[job].rate, *(rate_with(job, each, signals) for each in layouts[1:])]
        say(layout_advice(layouts, rates))
    return 0


def layout_advice(layouts: Sequence[Mapping[str, int]], rates: Sequence[float]) -> str:
    """The first of `layouts` is the default."""
    flags = [" ".join(f"--{name} {value}" for name, value in each.items()) for each in layouts]
    rows = [("layout", "steps/s"), *zip(flags, (f"{rate:,.0f}" for rate in rates), strict=True)]
    gain = max(rates) / rates[0] - 1
    verdict = (
        f"Add {flags[rates.index(max(rates))]}: it was {gain:.0%} faster than the default."
        if gain >= _CLEAR_GAIN
        else "The default is the first, and no other was clearly faster."
    )
    return "\n".join([*table(rows), verdict])


def describe(jobs: Sequence[Job], at_once: int, signals: StopSignals) -> dict[Job, Cost]:
    unfinished = [job for job in jobs if not is_done(job)]
    if not unfinished:
        say(f"{count(len(jobs), 'run')}, with nothing left to train.")
        return {}
    costs = measured(unfinished, at_once, signals)
    steps = {job: _steps_left(job) for job in unfinished}
    seconds = {job: costs[job].seconds(steps[job]) for job in unfinished}
    rows = [("run", "steps to go", "time", "memory", "disk")]
    for job in jobs:
        if job in costs:
            sizes = size(peak_memory([job], costs, 1)), size(peak_disk([job], costs, 1))
            rows.append((job.name, f"{steps[job]:,}", duration(seconds[job]), *sizes))
        else:
            rows.append((job.name, "done", "", "", ""))
    say("\n".join(table(rows)))
    say(
        f"{count(len(unfinished), 'run')} to train, {at_once} at a time: about "
        f"{duration(finishing_time(list(seconds.values()), at_once))}, "
        f"{size(peak_memory(unfinished, costs, at_once))} of memory and "
        f"{size(peak_disk(unfinished, costs, at_once))} of disk."
    )
    return costs


def describe_search(
    trial: Sequence[Job],
    trials: int,
    fresh: Sequence[Job],
    stages: int,
    at_once: int,
    signals: StopSignals,
) -> None:
    """By the starting settings. `fresh` are the runs that check them; the best has as many."""
    jobs = [*trial] * trials + [*fresh] * 2
    costs = measured([*trial, *fresh], at_once, signals)
    # A process starts once, and each stage of a run compiles again.
    seconds = [
        cost.seconds(job.config.last_step) - cost.start_up + (stages - 1) * cost.compiling
        for job, cost in ((job, costs[job]) for job in jobs)
    ]
    start_up = max(cost.start_up for cost in costs.values())
    say(
        f"{count(trials, 'trial')} of {count(len(trial), 'run')} each, then "
        f"{count(2 * len(fresh), 'run')} on fresh seeds, {at_once} at a time.\n"
        f"With the starting settings' speed and none pruned: about "
        f"{duration(start_up + finishing_time(seconds, at_once))}, "
        f"{size(peak_memory(jobs, costs, at_once))} of memory and "
        f"{size(peak_disk(jobs, costs, at_once))} of disk."
    )


def measured(jobs: Sequence[Job], at_once: int, signals: StopSignals) -> dict[Job, Cost]:
    say(f"The settings are in order. Measuring {'it' if len(jobs) == 1 else 'a few runs'} briefly.")
    costs, measured_kinds, kinds = measure(jobs, at_once, signals)
    if measured_kinds < kinds:
        note(
            f"{measured_kinds} of {kinds} kinds of run were measured; the others take the nearest."
        )
    if any(job.config.eval_interval for job in jobs):
        note("the times leave out the runs' evaluations.")
    return costs


def peak_memory(jobs: Sequence[Job], costs: Mapping[Job, Cost], at_once: int) -> float:
    """A replay buffer is still empty when it is measured, so the estimate counts too."""
    each = (max(costs[job].memory, job.memory - PROCESS_BYTES) for job in jobs)
    return sum(sorted(each, reverse=True)[:at_once])


def peak_disk(jobs: Sequence[Job], costs: Mapping[Job, Cost], at_once: int) -> float:
    """A study trims each finished run to one checkpoint, but those in training have several."""
    trimmed = [costs[job].disk(job, 1) for job in jobs]
    more = (costs[job].disk(job, _MOST_CHECKPOINTS) - costs[job].disk(job, 1) for job in jobs)
    return sum(trimmed) + sum(sorted(more, reverse=True)[:at_once])


def _steps_left(job: Job) -> int:
    saved = read_saved(job.directory)
    return max(job.config.last_step - (saved.steps if saved else 0), 0)
