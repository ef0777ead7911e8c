"""The trials of `tune`. Optuna proposes their settings, and prunes those that fall behind."""

import dataclasses
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from agent.display.terminal import say
from agent.errors import BadInput, RunFailure
from agent.signals import StopSignals
from agent.storage.atomic import write_atomically
from agent.study.jobs import Job, Runner
from agent.study.process import CommandResult
from agent.study.sweep import report_failure, run_queue, trim_checkpoints, write_labels
from agent.study.tuning_problem import STAGES, Problem, Range
from agent.study.tuning_scores import mean_score

TRIALS = "trials.json"
_RANDOM_TRIALS = 5  # trials with random settings, before Optuna uses the results so far
_UNPRUNED_TRIALS = 3  # no trial is stopped early until this many have completed
_STATES = {
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.PRUNED,  # Optuna ignores FAIL, and would try the same region again
}


@dataclasses.dataclass(eq=False)
class SearchTrial:
    number: int
    settings: dict[str, Any]
    state: str = "running"  # then "complete", "pruned" or "failed"
    scores: list[float | None] = dataclasses.field(default_factory=list)  # at each of `STAGES`
    error: str | None = None


class Search:
    """The trials so far are the search's whole state: Optuna gets them afresh for each decision.

    So a resumed search decides as an uninterrupted one would. Optuna's own journal file is not
    used, because one half-written line, as from a full disk, makes it unreadable.
    """

    def __init__(self, folder: Path, ranges: Mapping[str, Range], fixed: Mapping[str, Any]) -> None:
        """`fixed` holds the settings that are not tuned. A saved search must have the same ones."""
        self._path = folder / TRIALS
        self._definition = json.loads(json.dumps({**fixed, "ranges": ranges}))
        self._distributions = {name: _distribution(each) for name, each in ranges.items()}
        self.trials = self._read() if self._path.exists() else []
        optuna.logging.set_verbosity(optuna.logging.ERROR)

    @property
    def best(self) -> SearchTrial | None:
        complete = (trial for trial in self.trials if trial.state == "complete")
        return max(complete, key=lambda trial: trial.scores[-1] or 0.0, default=None)

    def _as_study(self) -> optuna.Study:
        study = optuna.create_study(direction="maximize")
        study.add_trials(
            optuna.create_trial(
                state=_STATES[trial.state],
                value=trial.scores[-1] if trial.state == "complete" else None,
                params=trial.settings,
                distributions=self._distributions,
                intermediate_values={n: s for n, s in enumerate(trial.scores) if s is not None},
            )
            for trial in self.trials
        )
        return study

    def propose(self) -> SearchTrial:
        """Add a trial with untried settings. Some must remain, or this method loops forever."""
        study, number = self._as_study(), len(self.trials)
        # Some releases of Optuna warn that these options are experimental.
        with warnings.catch_warnings(action="ignore"):
            study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_TRIALS, seed=number, constant_liar=True
            )
        settings = self._draw(study)
        study.sampler = optuna.samplers.RandomSampler(seed=number)
        while any(settings == trial.settings for trial in self.trials):
            settings = self._draw(study)
        self.trials.append(SearchTrial(number, settings))
        self._write()
        return self.trials[-1]

    def _draw(self, study: optuna.Study) -> dict[str, Any]:
        """Ask Optuna for settings. Floats are rounded to four significant digits, for readability.

        A float stays unrounded if the rounded value is out of range or has already been tried.
        """
        settings = study.ask(self._distributions).params
        for name, limits in self._distributions.items():
            if isinstance(limits, FloatDistribution):
                rounded = float(f"{settings[name]:.4g}")
                taken = any(trial.settings[name] == rounded for trial in self.trials)
                if limits.low <= rounded <= limits.high and not taken:
                    settings[name] = rounded
        return settings

    def score(self, trial: SearchTrial, score: float | None, last: bool) -> None:
        """Record a trial's next score. The `last` one completes the trial; a poor one prunes it."""
        trial.scores.append(score)
        if last and score is None:
            self.fail(trial, "one of its runs finished no episode; raise num_timesteps.")
        elif last:
            trial.state = "complete"
        elif score is not None:
            pruner = optuna.pruners.MedianPruner(n_startup_trials=_UNPRUNED_TRIALS)
            if pruner.prune(study := self._as_study(), study.trials[trial.number]):
                trial.state = "pruned"
        self._write()

    def fail(self, trial: SearchTrial, error: str) -> None:
        trial.state, trial.error = "failed", error
        self._write()

    def _write(self) -> None:
        trials = ",\n".join(json.dumps(dataclasses.asdict(trial)) for trial in self.trials)
        text = f'{{"search": {json.dumps(self._definition)},\n"trials": [\n{trials}\n]}}\n'
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._path, text.encode())

    def _read(self) -> list[SearchTrial]:
        try:
            saved = json.loads(self._path.read_bytes())
            earlier, trials = dict(saved["search"]), [SearchTrial(**t) for t in saved["trials"]]
            if any(t.number != n or t.state not in _STATES for n, t in enumerate(trials)):
                raise ValueError
        except (ValueError, LookupError, TypeError):
            raise BadInput(f"{self._path} is damaged: give another --log_path.") from None
        for name in sorted({*earlier, *self._definition}):
            if earlier.get(name) != self._definition.get(name):
                raise BadInput(
                    f"{self._path.parent} holds a search with other settings: {name} is "
                    f"{str(earlier.get(name, 'not set'))[:200]} there. Give another --log_path."
                )
        return trials


def _distribution(limits: Range) -> BaseDistribution:
    if limits.scale == "choice":
        return CategoricalDistribution(limits.values)
    kind = IntDistribution if isinstance(limits.values[0], int) else FloatDistribution
    return kind(limits.values[0], limits.values[1], log=limits.scale == "log")


class TrialLoop:
    """Trains `total` trials in parallel, pausing each one to be scored after each of `STAGES`."""

    def __init__(
        self, problem: Problem, search: Search, runner: Runner, total: int, signals: StopSignals
    ) -> None:
        self._problem, self._search, self._runner = problem, search, runner
        self._total, self._signals = total, signals
        self._interrupted = [trial for trial in search.trials if trial.state == "running"]
        self._stage_jobs: dict[SearchTrial, list[Job]] = {}
        self._unfinished: dict[Job, SearchTrial] = {}

    def run(self) -> None:
        self._fill_runner()
        run_queue(self._runner, self._signals, self._on_job_end, lambda _: self._summary())

    def _fill_runner(self) -> None:
        while len(self._unfinished) < self._runner.capacity and not self._signals.received:
            if not self._interrupted and len(self._search.trials) >= self._total:
                return
            self._advance(self._interrupted.pop(0) if self._interrupted else self._search.propose())

    def _advance(self, trial: SearchTrial) -> None:
        """Score each stage that has been trained, and queue the next, until the trial ends."""
        while trial.state == "running":
            stage = len(trial.scores)
            try:
                jobs = self._problem.trial_jobs(trial.number, trial.settings, stage)
            except BadInput as error:  # values that are each in range, but impossible together
                self._search.fail(trial, str(error))
                break
            self._stage_jobs[trial] = jobs
            if waiting := [job for job in jobs if not job.is_done()]:
                write_labels({job.directory: job.label for job in jobs})
                self._unfinished |= dict.fromkeys(waiting, trial)
                self._runner.waiting.extend(waiting)
                return
            score = mean_score(jobs, self._problem.scale)
            self._search.score(trial, score, last=stage == len(STAGES) - 1)
        for job in self._stage_jobs.pop(trial, ()):
            trim_checkpoints(job.directory, job.config.allow_unlocked)
        settings = " ".join(f"{name}={value}" for name, value in trial.settings.items())
        say(f"trial {trial.number} ({settings}): {self._ending(trial)}")

    def _on_job_end(self, job: Job, result: CommandResult) -> None:
        if self._signals.received:  # the trial stays "running", and continues on resuming
            return
        trial, reason = self._unfinished.pop(job), ""
        if result.status:
            reason = report_failure(job, result)
            if not result.diverged:  # any other failure (a full disk) is not the trial's fault
                raise RunFailure(f"{job.directory} failed. The same command resumes the search.")
        elif not job.is_done():
            reason = "a callback stopped one of its runs early."
        if reason and trial.state == "running":
            self._search.fail(trial, reason)
        if trial not in self._unfinished.values():
            self._advance(trial)
        self._fill_runner()

    def _ending(self, trial: SearchTrial) -> str:
        if trial.error:
            return f"failed: {trial.error}"
        score = f"{self._problem.scale.name} {trial.scores[-1]:,.4g}"
        if trial.state == "pruned":
            return f"{score}, pruned at {STAGES[len(trial.scores) - 1]:.0%}"
        return f"{score}, the best so far" if trial is self._search.best else score

    def _summary(self) -> str:
        states = [trial.state for trial in self._search.trials]
        ended = len(states) - states.count("running")
        return f"{ended} of {self._total} trials have ended, {states.count('pruned')} by pruning"
