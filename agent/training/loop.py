"""The one training loop. It never asks which algorithm it is running."""

import enum
import time
from typing import Any

from agent.config.settings import Config
from agent.display.terminal import ProgressBar, warn
from agent.interfaces import Algorithm, Counter, Metrics
from agent.ops.stopwatch import Phase, timed
from agent.runs.tally import Tally
from agent.training.examiner import Examiner, evaluation_due
from agent.training.records import Records
from agent.training.signals import StopSignals


class Ending(enum.Enum):
    FINISHED = enum.auto()
    SCORE_REACHED = enum.auto()
    PAUSED = enum.auto()
    SIGNALLED = enum.auto()


def planned_ending(config: Config, tally: Tally) -> Ending | None:
    if evaluation_due(config, tally):
        return None
    if config.stop_score is not None and tally.reached(config.stop_score):
        return Ending.SCORE_REACHED
    if tally.steps >= config.num_timesteps:
        return Ending.FINISHED
    if config.stop_after is not None and tally.steps >= config.stop_after:
        return Ending.PAUSED
    return None


@timed(Phase.RECORDS)
def run_loop(
    config: Config,
    algorithm: Algorithm[Any],
    sampler: Counter,
    records: Records,
    examiner: Examiner,
    signals: StopSignals,
    bar: ProgressBar,
) -> Ending:
    tally = records.tally
    clock = last_save = time.monotonic()
    while True:
        if not evaluation_due(config, tally):  # it is due already if a signal cut it short
            with timed(Phase.LEARNER):
                metrics = algorithm.iterate(sampler, sampler.steps / config.num_timesteps)
            timed.count_iteration(sampler.steps - tally.steps)
            games, previous, clock = sampler.take_finished(), clock, time.monotonic()
            tally.count_update(sampler.steps, clock - previous, games, metrics)
            records.logs.write_games(games, tally.steps, tally.seconds)
            if _row_due(config, tally):
                records.logs.write_progress(_progress_row(config, tally))
            for message in records.alarms.check(tally):
                warn(message)
            bar.update(tally.steps, tally.mean_score)
        if evaluating := evaluation_due(config, tally):
            with timed(Phase.EVALUATION):
                examiner.evaluate()
            clock = time.monotonic()  # evaluating is not training time

        if ending := planned_ending(config, tally):
            records.save(None if _row_due(config, tally) else _progress_row(config, tally))
            return ending
        if signals.received:
            records.save()
            return Ending.SIGNALLED
        counted = config.save_interval and tally.updates % config.save_interval == 0
        if evaluating or counted or time.monotonic() - last_save >= config.save_seconds:
            records.save()
            last_save = time.monotonic()


def _row_due(config: Config, tally: Tally) -> bool:
    return tally.updates == 1 or tally.updates % config.log_interval == 0


def _progress_row(config: Config, tally: Tally) -> Metrics:
    return {
        "total_timesteps": tally.steps,
        "frames": tally.steps * config.frames_per_step,
        "nupdates": tally.updates,
        "games_played": tally.games,
        "eprewmean": tally.mean_score,
        "eplenmean": tally.mean_length,
        "fps": tally.steps / tally.seconds,
        "time_elapsed": tally.seconds,
        **dict(sorted(tally.metrics.items())),
    }
