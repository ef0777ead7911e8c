"""Timing a short sample of a run, to turn minutes into steps (`--minutes`) and back (`--dry_run`).

A run cannot simply stop by the clock: its schedules need the budget from the first step, and the
same settings must give the same weights on a busy machine as on an idle one.
"""

import contextlib
import dataclasses
import gc
import time
from collections.abc import Sequence
from typing import NamedTuple, Self

from agent.algorithms.learner import Learner, iterate
from agent.backend.stopwatch import timed
from agent.config.feasibility import check_training
from agent.config.learners import learner_of
from agent.config.resolve import Request
from agent.config.settings import Config
from agent.display.spectators import SpectatorGroup
from agent.display.terminal import say
from agent.errors import BadInput, NotFinite
from agent.experience.ray.cluster import check_cluster
from agent.interfaces import Sampler
from agent.messages import note
from agent.plugins import blaming_if_plugin
from agent.storage.checkpoint import Checkpoint
from agent.training.continuation import continue_run
from agent.training.run import Run, StopReason
from agent.training.starting import new_learner, new_run

_SAMPLE_SHARE, _LONGEST_SAMPLE = 1 / 12, 20.0  # five seconds for each minute, and at most 20
_LEAST_FILLING_STEPS, _LEAST_FILLING_ROLLOUTS = 1000, 4
_UNTIMED_SECONDS = 2.0  # roughly what it takes to start Python, save the last checkpoint and exit

Timing = tuple[int, float]  # a step count, and the seconds that it took to get there


class Pace(NamedTuple):
    """How long training takes. Rates are in steps per second."""

    start_up: float  # the seconds that the two rates do not explain, such as for compiling
    rate: float
    # Before `learning_starts`, a learner only plays to fill its replay buffer, which is faster.
    filling_rate: float

    @classmethod
    def of_sample(cls, config: Config, timings: Sequence[Timing], seconds: float) -> Self:
        """The pace of a sample of a run, which took `seconds` and was timed after each update."""
        filling = sample_learning_starts(config)
        filled = [each for each in timings if each[0] <= filling]
        learning = timings[max(len(filled) - 1, 0) :]
        rate = _steady_rate(learning if len(learning) > 1 else [(0, 0.0), *timings])
        filling_rate = _steady_rate(filled) if len(filled) > 1 else rate
        steps = timings[-1][0]
        return cls(
            seconds - cls(0.0, rate, filling_rate).seconds(steps, filling), rate, filling_rate
        )

    def seconds(self, steps: int, filling: int) -> float:
        """The time for `steps` steps, of which the first `filling` only fill the replay buffer."""
        filling = min(filling, steps)
        return self.start_up + filling / self.filling_rate + (steps - filling) / self.rate


def _steady_rate(timings: Sequence[Timing]) -> float:
    """The rate in the last two thirds of the timings, since the first updates are not typical."""
    (first_steps, first_seconds), (steps, seconds) = timings[len(timings) // 3], timings[-1]
    return (steps - first_steps) / (seconds - first_seconds)


def filling_steps(config: Config, done: int = 0) -> int:
    """How many steps a run that has taken `done` steps has yet to play before it learns."""
    return max(getattr(config, "learning_starts", 0) - done, 0)


def sample_learning_starts(config: Config) -> int:
    """A sample waits just long enough before it learns for both of its rates to be timed."""
    enough = max(_LEAST_FILLING_STEPS, _LEAST_FILLING_ROLLOUTS * config.num_env * config.nsteps)
    return min(filling_steps(config), _warm_up_steps(config) + enough)


def _warm_up_steps(config: Config) -> int:
    warms_up = config.standardize_observations and config.offers("observation_warmup")
    return config.observation_warmup if warms_up else 0


def with_timed_budget(
    run: Run, request: Request, checkpoint: Checkpoint | None, started: float
) -> Run:
    """The run with the budget that --minutes gives it. An unfinished run keeps its own."""
    config = run.config
    if run.reason_to_stop() is StopReason.SCORE_REACHED:
        return run
    if checkpoint and run.steps < config.budget_end:
        note(
            f"the run keeps its budget of {config.num_timesteps:,} steps: "
            "--minutes sets the budget of a new run, or extends a finished one."
        )
    else:
        say("Timing a few seconds of training, to set the budget.")
        pace = _measure_pace(run)
        gc.collect()  # frees the sample's replay buffer and graphs before the run makes its own
        steps = steps_that_fit(config, pace, run.steps, time.monotonic() - started)
        say(
            f"At {pace.rate:,.0f} steps/s, --minutes {config.minutes:g} "
            f"gives --num_timesteps {run.steps + steps}."
        )
        # Resolve the settings again, as if that had been typed: a default can depend on the budget.
        request = request.respelled("minutes", None).with_flags(num_timesteps=run.steps + steps)
        if checkpoint:
            extended = continue_run(request, checkpoint)
            run.config, run.identity = extended.config, extended.identity
        else:
            run = Run(new_run(request).config, run.spaces, run.directory)
        check_training(run.config, run.spaces)
    run.given -= {"num_timesteps"}  # so that a later command that names no budget keeps this one
    return run


def _measure_pace(run: Run) -> Pace:
    """Time a sample of the run, on a learner and environments that are then thrown away."""
    config, spaces = run.config, run.spaces
    if learning_starts := sample_learning_starts(config):
        config = dataclasses.replace(config, learning_starts=learning_starts)  # type: ignore[call-arg]
    runtime = learner_of(config).runtime
    if config.ray_address:
        check_cluster(config.ray_address)
    with contextlib.ExitStack() as resources:
        runtime.start_device(config, resources)  # not timed, as TensorFlow loads only once
        began = sample_clock()
        make_sampler = runtime.start_envs(config, spaces, resources, config.ray_workers)
        learner, threads = new_learner(config, spaces, resources)
        with blaming_if_plugin(config.alg, "begin"):
            learner.begin()
        sampler = make_sampler(learner.policy, threads, SpectatorGroup())
        return _time_sample(learner, sampler, began)


def _time_sample(learner: Learner, sampler: Sampler, began: float) -> Pace:
    """Train for a few seconds, recording nothing. `began` is the `sample_clock` before set-up."""
    config = learner.config
    duration = min(60 * config.minutes * _SAMPLE_SHARE, _LONGEST_SAMPLE)
    timings: list[Timing] = []
    # The first update also compiles, so the sample's duration counts from its end. A learner that
    # plays while it learns makes that update one iteration later.
    first_update = 1 if config.overlaps else 0
    learning: list[float] = []  # the time after each iteration past `learning_starts`
    while len(learning) <= first_update or learning[-1] < learning[first_update] + duration:
        try:
            with blaming_if_plugin(config.alg, "training"):
                iterate(learner, sampler, progress=0.0)
        except NotFinite as error:
            raise NotFinite(f"training diverged at once: {error}. Try a lower --lr.") from None
        timings.append((sampler.steps, sample_clock() - began))
        if sampler.steps > filling_steps(config):
            learning.append(timings[-1][1])
    return Pace.of_sample(config, timings, timings[-1][1])


def sample_clock() -> float:
    """A clock that stands still while the kernels compile, as the run will not do that again."""
    return time.monotonic() - timed.kernel_seconds


def steps_that_fit(config: Config, pace: Pace, done: int, spent: float) -> int:
    """How many steps to add to `done`, for the command to end after `config.minutes`.

    `spent` is how many seconds the command has taken so far.
    """
    assert config.minutes
    filling = filling_steps(config, done)
    waiting = max(filling, _warm_up_steps(config) - done)
    before_learning = spent + _UNTIMED_SECONDS + pace.seconds(waiting, filling)
    learning = (60 * config.minutes - before_learning) * pace.rate
    if learning < config.num_env * config.nsteps:
        raise BadInput(
            f"--minutes {config.minutes:g} is too short: here these settings take about "
            f"{before_learning / 60:.2g} minutes before they start to learn."
        )
    return waiting + int(float(f"{learning:.3g}"))  # more digits would only be noise
