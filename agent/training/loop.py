"""The one training loop. It never asks which algorithm it is running."""

import enum
import time

from agent.config.settings import Config
from agent.display.terminal import ProgressBar, warn
from agent.experience.sampler import LocalSampler
from agent.interfaces import Algorithm, Metrics
from agent.runs.tally import Tally
from agent.training.examiner import Examiner
from agent.training.records import Records
from agent.training.signals import StopSignals


class Ending(enum.Enum):
    FINISHED = enum.auto()
    SCORE_REACHED = enum.auto()
    PAUSED = enum.auto()
    SIGNALLED = enum.auto()


def planned_ending(config: Config, tally: Tally) -> Ending | None:
    if config.stop_score is not None and tally.reached(config.stop_score):
        return Ending.SCORE_REACHED
    if tally.steps >= config.num_timesteps:
        return Ending.FINISHED
    if config.stop_after is not None and tally.steps >= config.stop_after:
        return Ending.PAUSED
    return None


def run_loop(
    config: Config,
    algorithm: Algorithm,
    sampler: LocalSampler,
    records: Records,
    examiner: Examiner,
    signals: StopSignals,
    bar: ProgressBar,
) -> Ending:
    tally = records.tally
    clock = last_save = time.monotonic()
    while True:
        closing_row = None
        if not examiner.due:  # it is due already if a signal cut it short
            metrics = algorithm.iterate(sampler, sampler.steps / config.num_timesteps)
            games, previous, clock = sampler.take_finished(), clock, time.monotonic()
            tally.count_update(sampler.steps, clock - previous, games)
            records.logs.write_games(games, tally.steps, tally.seconds)
            if tally.updates == 1 or tally.updates % config.log_interval == 0:
                records.logs.write_progress(_progress_row(config, tally, metrics))
            else:
                closing_row = _progress_row(config, tally, metrics)
            for message in records.alarms.check(tally, metrics):
                warn(message)
            bar.update(tally.steps, tally.mean_score)
        if evaluating := examiner.due:
            examiner.evaluate()
            clock = time.monotonic()  # evaluating is not training time

        if ending := planned_ending(config, tally):
            records.save(closing_row)
            return ending
        if signals.received:
            records.save()
            return Ending.SIGNALLED
        counted = config.save_interval and tally.updates % config.save_interval == 0
        if evaluating or counted or time.monotonic() - last_save >= config.save_seconds:
            records.save()
            last_save = time.monotonic()


def _progress_row(config: Config, tally: Tally, metrics: Metrics) -> Metrics:
    return {
        "total_timesteps": tally.steps,
        "frames": tally.steps * config.frames_per_step,
        "nupdates": tally.updates,
        "games_played": tally.games,
        "eprewmean": tally.mean_score,
        "eplenmean": tally.mean_length,
        "fps": tally.steps / tally.seconds,
        "time_elapsed": tally.seconds,
        **dict(sorted(metrics.items())),
    }
