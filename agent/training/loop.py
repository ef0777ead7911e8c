"""The training loop, which is the same for every learner."""

import math
import time
from collections.abc import Sequence

from agent.algorithms.learner import Learner, iterate
from agent.backend.stopwatch import Phase, timed
from agent.interfaces import Metrics, Sampler
from agent.messages import detail
from agent.plugins import blaming_if_plugin
from agent.signals import StopSignals
from agent.training.callbacks import Callback
from agent.training.records import Records
from agent.training.run import Run, StopReason


class TrainingLoop:
    def __init__(
        self,
        run: Run,
        learner: Learner,
        sampler: Sampler,
        records: Records,
        callbacks: Sequence[Callback],
        signals: StopSignals,
    ) -> None:
        self._run, self._learner, self._sampler = run, learner, sampler
        self._records, self._callbacks, self._signals = records, callbacks, signals

    @timed(Phase.RECORDS)
    def train(self) -> StopReason:
        run, saved_logged = self._run, dict(self._run.logged)
        self._sampler.step_limit = run.config.step_limit
        for callback in self._callbacks:
            callback.on_start(run)
        run.logged |= saved_logged  # on resume, the checkpoint's values override `on_start`'s
        self._clock = self._saved_at = time.monotonic()
        self._first_update = run.updates
        # If an evaluation was interrupted, a callback's `on_start` has just redone it.
        save_due = self._record_evaluation()
        while not (reason := self._reason_to_stop()):
            if save_due:
                self._save()
                save_due = False
            else:
                self._update()
                save_due = self._record_evaluation() or self._checkpoint_due()
        self._save(closing_row=reason is not StopReason.SIGNALLED and not self._row_due())
        return reason

    def _update(self) -> None:
        run, sampler, logs = self._run, self._sampler, self._records.logs
        with timed(Phase.LEARNER), blaming_if_plugin(run.config.alg, "training"):
            metrics = iterate(self._learner, sampler, run.config.progress(sampler.steps))
        if run.updates == self._first_update:
            self._records.check_learner()
        timed.count_iteration(played := sampler.steps - run.steps)
        episodes, previous, self._clock = sampler.take_finished(), self._clock, time.monotonic()
        # If `step_limit` cut the rollout short, there are no new metrics, so keep the last ones.
        metrics = self._info() | metrics if metrics else run.stats.metrics | self._info()
        counted = run.stats.count_update(sampler.steps, self._clock - previous, episodes, metrics)
        run.stats.unfinished_score = sampler.unfinished_score
        logs.write_episodes(episodes, run.steps, run.seconds)
        self._records.judge_by_episodes(counted)
        if (interval := run.config.keep_every) and run.steps % interval < played:
            self._records.keep_agent()
        for episode in episodes:
            for callback in self._callbacks:
                callback.on_game(run, episode)
        for callback in self._callbacks:
            callback.on_update(run)
        if self._row_due():
            logs.write_progress(run.progress_row())
            sampler.clear_info()

    def _info(self) -> Metrics:
        """The mean of each key of the environments' `info` dictionaries that --log_info lists.

        A key with no new values keeps its previous mean.
        """
        earlier = self._run.stats.metrics
        return {
            name: earlier.get(name, value) if math.isnan(value) else value
            for name, value in self._sampler.info_means().items()
        }

    def _record_evaluation(self) -> bool:
        """Log any evaluation that a callback has just finished. Returns whether there was one."""
        run = self._run
        result, run.new_evaluation = run.new_evaluation, None
        if result is None:
            return False
        run.stats.evaluated_steps = run.steps
        self._records.judge_by_evaluation(result["mean"])
        row = {f"eval_{name}": result[name] for name in ("mean", "std", "capped")}
        self._records.logs.write_evaluation(
            {"total_timesteps": run.steps, "time_elapsed": run.seconds, **row}
        )
        for callback in self._callbacks:
            callback.on_evaluation(run, result)
        self._clock = time.monotonic()  # evaluating is not training time
        return True

    def _save(self, closing_row: bool = False) -> None:
        path = self._records.save(self._run.progress_row() if closing_row else None)
        self._saved_at = time.monotonic()
        detail(f"saved {path}.")
        for callback in self._callbacks:
            callback.on_checkpoint(self._run, path)

    def _reason_to_stop(self) -> StopReason | None:
        signalled = StopReason.SIGNALLED if self._signals.received else None
        return self._run.reason_to_stop() or signalled

    def _row_due(self) -> bool:
        return self._run.updates == 1 or self._run.updates % self._run.config.log_interval == 0

    def _checkpoint_due(self) -> bool:
        config = self._run.config
        counted = config.save_interval > 0 and self._run.updates % config.save_interval == 0
        return counted or time.monotonic() - self._saved_at >= config.save_seconds
