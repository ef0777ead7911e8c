"""What a run will cost, from training a few of a study's kinds of run for some seconds."""

import contextlib
import dataclasses
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent.config.learners import learner_of
from agent.errors import BadInput, RunFailure
from agent.messages import warn
from agent.signals import StopSignals
from agent.storage.checkpoint import FOLDER, find_checkpoint, list_checkpoints
from agent.storage.logs import MONITOR, PROGRESS, read_progress
from agent.study.grid import SINGLE_RUN_ONLY
from agent.study.jobs import Job, Outcome
from agent.study.local_runner import LocalRunner

MOST_KINDS = 4  # that are measured, unless more than that train at once anyway
# A run's first updates are not typical: it is measured until it has made this many, within limits.
_UPDATES, _LEAST_SECONDS, _MOST_SECONDS = 40, 3.0, 12.0
_WORKER_BYTES = 100_000_000
_NO_COST = ("env", "seed", "num_timesteps", "threads", "device", "log_interval", "keep_every")
_LEFT_OUT = (
    *SINGLE_RUN_ONLY,
    *("track", "callback", "stop_after", "stop_score", "save_video_interval", "dry_run"),
)
_OVERRIDDEN = {"log_interval": 1, "eval_interval": 0, "keep_every": 0, "learning_starts": 0}

Kind = frozenset[tuple[str, Any]]


class Cost(NamedTuple):
    start_up: float  # seconds, before the first step
    measured_steps: int
    measured_seconds: float  # for those, the first update's compiling included
    rate: float  # steps a second, after them
    memory: int  # in bytes, as are the following
    checkpoint: int
    agent: int
    log_a_step: float  # of the games' scores
    log_a_row: float  # of progress
    steps_an_update: float

    @property
    def compiling(self) -> float:
        return max(self.measured_seconds - self.measured_steps / self.rate, 0.0)

    def seconds(self, steps: int) -> float:
        early = self.measured_seconds * min(steps / self.measured_steps, 1)
        return self.start_up + early + max(steps - self.measured_steps, 0) / self.rate

    def disk(self, job: Job, checkpoints: int) -> float:
        """With so many checkpoints, each of which needs the replay as it was at its time."""
        config, steps = job.config, job.config.last_step
        rows = steps / self.steps_an_update / config.log_interval
        logs = steps * self.log_a_step + rows * self.log_a_row
        kept = steps // max(config.keep_every, self.steps_an_update) if config.keep_every else 0
        total = checkpoints * self.checkpoint + (1 + kept) * self.agent + logs  # one is the best
        replay = learner_of(config).memory_needs(config, job.spaces).get("replay", 0)
        if capacity := getattr(config, "buffer_size", 0):
            apart = min(self.rate * config.save_seconds, capacity)
            apart = min(apart, config.save_interval * self.steps_an_update or apart)
            total += min(steps, capacity + (checkpoints - 1) * apart) * replay / capacity
        return total


def kind_of(job: Job) -> Kind:
    """Runs of one kind cost the same. A real number, such as a learning rate, changes no cost."""
    settings = job.config.saved_settings(job.spaces.pixels)
    game = "Atari" if job.config.atari else job.config.env
    costly = (each for each in settings.items() if not isinstance(each[1], float))
    return frozenset([("game", game), *(each for each in costly if each[0] not in _NO_COST)])


def measure(
    jobs: Sequence[Job], at_once: int, signals: StopSignals
) -> tuple[dict[Job, Cost], int, int]:
    """Each job's cost; how many kinds were measured, and of how many. The rest take the nearest."""
    kinds: dict[Kind, list[Job]] = {}
    for job in jobs:
        kinds.setdefault(kind_of(job), []).append(job)
    chosen = _most_different(list(kinds), max(MOST_KINDS, at_once))
    # Whole rounds, so that each is measured under the load of the real thing; on different games.
    turns = range(-(-len(chosen) // at_once) * at_once)
    samples = [kinds[chosen[turn % len(chosen)]] for turn in turns]
    probes = [each[turn * len(each) // len(turns)] for turn, each in enumerate(samples)]
    probes.sort(key=lambda job: job.memory)  # a process tells only the most that it has ever used
    by_kind: dict[Kind, list[Cost]] = {}
    for probe, cost in zip(probes, _run_probes(probes, at_once, signals), strict=True):
        by_kind.setdefault(kind_of(probe), []).append(cost)
    means = {
        kind: Cost._make(map(statistics.fmean, zip(*costs, strict=True)))
        for kind, costs in by_kind.items()
    }
    nearest = {kind: means[max(chosen, key=lambda each: len(each & kind))] for kind in kinds}
    return {job: nearest[kind] for kind in kinds for job in kinds[kind]}, len(chosen), len(kinds)


def rate_with(job: Job, flags: Mapping[str, Any], signals: StopSignals) -> float:
    """In steps a second, alone on the machine."""
    changed = dataclasses.replace(job, flags={**job.flags, **flags})
    return _run_probes([changed], 1, signals)[0].rate


def _most_different(kinds: list[Kind], count: int) -> list[Kind]:
    chosen = kinds[:1]
    while len(chosen) < min(count, len(kinds)):
        chosen.append(max(kinds, key=lambda kind: min(len(kind ^ each) for each in chosen)))
    return chosen


def _run_probes(jobs: Sequence[Job], at_once: int, signals: StopSignals) -> list[Cost]:
    """Rounds of `at_once`, which stop together. Only the first round has to load TensorFlow."""
    costs: list[Cost] = []
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(LocalRunner(at_once, runs_per_process=len(jobs))) as runner,
        signals.deferred(),
    ):
        for first in range(0, len(jobs), at_once):
            numbered = enumerate(jobs[first : first + at_once], first)
            costs += _round(
                [_probe(job, Path(folder, str(n))) for n, job in numbered], runner, signals
            )
    start_up = max(cost.start_up for cost in costs)
    return [cost._replace(start_up=start_up) for cost in costs]


def _probe(job: Job, directory: Path) -> Job:
    settings = job.config.saved_settings(job.spaces.pixels)
    flags = {name: value for name, value in job.flags.items() if name not in _LEFT_OUT}
    flags |= {name: value for name, value in _OVERRIDDEN.items() if name in settings}
    return dataclasses.replace(job, directory=directory, flags=flags)


def _round(probes: Sequence[Job], runner: LocalRunner, signals: StopSignals) -> list[Cost]:
    for probe in probes:
        runner.submit(probe)
    began, stopping = time.monotonic(), False
    start_ups: dict[Job, float] = {}
    outcomes: dict[Job, Outcome] = {}
    while runner.busy:
        outcomes |= runner.poll()
        rows = {probe: _rows(probe) for probe in probes}
        for probe in (each for each in probes if rows[each]):
            start_ups.setdefault(probe, time.monotonic() - began - rows[probe][-1][1])
        if not stopping and (signals.received or all(_enough(rows[p]) for p in runner.running)):
            stopping = True
            runner.stop()
    if signals.received:
        raise KeyboardInterrupt
    for probe, outcome in outcomes.items():
        if probe not in start_ups or outcome.status in (1, 2):
            failure = BadInput if outcome.status == 2 else RunFailure
            raise failure(f"{probe.label} failed on {probe.config.game_title}: {outcome.error}")
    return [_cost(probe, start_ups[probe], outcomes[probe], runner.cores_each) for probe in probes]


def _rows(probe: Job) -> list[tuple[int, float]]:
    """The steps and the seconds after each update so far."""
    return [(row.steps, row.seconds) for row in read_progress(probe.directory, 1 << 30)]


def _enough(rows: Sequence[tuple[int, float]]) -> bool:
    seconds = rows[-1][1] - rows[0][1] if rows else 0.0
    return seconds >= (_LEAST_SECONDS if len(rows) > _UPDATES else _MOST_SECONDS)


def _cost(probe: Job, start_up: float, outcome: Outcome, workers: int) -> Cost:
    rows, run = [(0, 0.0), *_rows(probe)], probe.directory
    (earlier_steps, earlier), (steps, seconds) = rows[(len(rows) - 1) // 2], rows[-1]
    updates, events = len(rows) - 1, sum(path.stat().st_size for path in run.glob("tb/*"))
    return Cost(
        start_up,
        steps,
        seconds,
        (steps - earlier_steps) / (seconds - earlier),
        outcome.peak_memory + workers * _WORKER_BYTES,
        list_checkpoints(run / FOLDER)[0].stat().st_size,
        _agent_bytes(run),
        (run / MONITOR).stat().st_size / steps,
        ((run / PROGRESS).stat().st_size + events) / updates,
        steps / updates,
    )


def _agent_bytes(run: Path) -> int:
    path = run / "agent.safetensors"
    dataclasses.replace(find_checkpoint(run, warn), path=path, training=None).write()
    return path.stat().st_size
