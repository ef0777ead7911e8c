"""Running a search's trials, a stage at a time, with as many in progress as there is room for."""

import contextlib

from agent.display.terminal import say
from agent.errors import BadInput, RunFailure
from agent.signals import StopSignals
from agent.study.display import LiveLines, running_table
from agent.study.folder import trim_checkpoints, write_labels
from agent.study.jobs import Job, Outcome, Runner
from agent.study.sweep import is_done, job_status, report_failure
from agent.study.tuning.problem import STAGES, Problem, labels_of
from agent.study.tuning.scoring import mean_score
from agent.study.tuning.search import Search, Trial


class TrialLoop:
    def __init__(self, problem: Problem, search: Search, runner: Runner, total: int) -> None:
        self._problem, self._search, self._runner, self._total = problem, search, runner, total
        self._stage_jobs: dict[Trial, list[Job]] = {}
        self._unfinished: dict[Job, Trial] = {}

    def run(self, signals: StopSignals) -> None:
        """On a stop signal the running jobs save, and their trials go on when it is resumed."""
        interrupted = [trial for trial in self._search.trials if trial.state == "running"]
        with signals.deferred(), contextlib.closing(LiveLines()) as display:
            while True:
                while not signals.received and len(self._unfinished) < self._runner.capacity:
                    if not interrupted and len(self._search.trials) >= self._total:
                        break
                    self._advance(interrupted.pop(0) if interrupted else self._search.propose())
                if signals.received:
                    self._runner.stop()
                if not self._runner.busy:
                    return
                for job, outcome in self._runner.poll():
                    if not signals.received:
                        self._job_ended(job, outcome)
                display.update(self._lines)

    def _advance(self, trial: Trial) -> None:
        """Submit its next stage, after judging any that has been trained already."""
        while trial.state == "running":
            stage = len(trial.scores)
            try:
                jobs = self._problem.trial_jobs(trial.number, trial.settings, stage)
            except BadInput as error:  # values that are each in range, but impossible together
                self._search.fail(trial, str(error))
                break
            self._stage_jobs[trial] = jobs
            if waiting := [job for job in jobs if not is_done(job)]:
                write_labels(labels_of(jobs))
                for job in waiting:
                    self._unfinished[job] = trial
                    self._runner.submit(job)
                return
            self._judge(trial)
        self._conclude(trial)

    def _judge(self, trial: Trial) -> None:
        score = mean_score(self._stage_jobs[trial], self._problem.scale)
        self._search.score(trial, score, last=len(trial.scores) == len(STAGES) - 1)

    def _job_ended(self, job: Job, outcome: Outcome) -> None:
        trial = self._unfinished.pop(job)
        if outcome.status:
            reason = report_failure(job, outcome)
            if not outcome.diverged:  # a full disk says nothing about the settings
                raise RunFailure(f"{job.directory} failed. The same command resumes the search.")
            if trial.state == "running":
                self._search.fail(trial, reason)
        elif not is_done(job) and trial.state == "running":
            self._search.fail(trial, "a callback stopped one of its runs early.")
        if trial not in self._unfinished.values():
            if trial.state == "running":
                self._judge(trial)
            self._advance(trial)

    def _conclude(self, trial: Trial) -> None:
        for job in self._stage_jobs.pop(trial, ()):
            trim_checkpoints(job.directory, job.config.allow_unlocked)
        settings = " ".join(f"{name}={value}" for name, value in trial.settings.items())
        if trial.error:
            result = f"failed: {trial.error}"
        else:
            share = STAGES[len(trial.scores) - 1]
            result = f"{self._problem.scale.name} {trial.scores[-1]:,.4g}"
            result += f", pruned at {share:.0%}" * (trial.state == "pruned")
            result += ", the best so far" * (trial is self._search.best)
        say(f"trial {trial.number} ({settings}): {result}")

    def _lines(self) -> list[str]:
        rows = running_table((job.name, job_status(job, True)) for job in self._runner.running)
        states = [trial.state for trial in self._search.trials]
        ended = len(states) - states.count("running")
        return [*rows, f"{ended} of {self._total} trials over, {states.count('pruned')} pruned"]
