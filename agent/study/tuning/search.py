"""Optuna proposes settings and prunes. The trials are kept in a file, from which it is rebuilt."""

import dataclasses
import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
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

from agent.errors import BadInput
from agent.storage.atomic import write_atomically
from agent.study.tuning.ranges import Range

TRIALS = "trials.json"
RANDOM_TRIALS = 5  # before the sampler learns from the results
_UNPRUNED_TRIALS = 3  # that must be complete before any is pruned
# The sampler learns nothing from a failure, and would try the same place again.
_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.PRUNED,
}


@dataclass(eq=False)
class Trial:
    number: int
    settings: dict[str, Any]
    state: str = "running"  # then "complete", "pruned" or "failed"
    scores: list[float | None] = field(default_factory=list)  # after each stage
    error: str | None = None


class Search:
    def __init__(self, folder: Path, ranges: Mapping[str, Range], fixed: Mapping[str, Any]) -> None:
        """`fixed` is all else that a trial's score depends on."""
        self._path = folder / TRIALS
        self._definition = json.loads(json.dumps({**fixed, "ranges": ranges}))
        self._distributions = {name: _distribution(each) for name, each in ranges.items()}
        self.trials = self._read()
        self._asked: dict[int, optuna.Trial] = {}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=_UNPRUNED_TRIALS)
        self._study = optuna.create_study(direction="maximize", pruner=pruner)
        for trial in self.trials:
            self._begin(trial)
            for stage, score in enumerate(trial.scores):
                self._report(trial, stage, score)
            if trial.state != "running":
                self._tell(trial)

    def _begin(self, trial: Trial) -> None:
        self._study.enqueue_trial(trial.settings)
        self._asked[trial.number] = self._study.ask(self._distributions)

    @property
    def best(self) -> Trial | None:
        complete = (trial for trial in self.trials if trial.state == "complete")
        return max(complete, key=lambda trial: trial.scores[-1] or 0.0, default=None)

    def propose(self) -> Trial:
        """Untried settings, of which there must be some. Only the trials so far decide them."""
        number, tried = len(self.trials), [trial.settings for trial in self.trials]
        with warnings.catch_warnings(action="ignore"):  # some releases call options experimental
            self._study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=RANDOM_TRIALS, seed=number, constant_liar=True
            )
        settings = self._draw()
        self._study.sampler = optuna.samplers.RandomSampler(seed=number)
        while settings in tried:
            settings = self._draw()
        self.trials.append(Trial(number, settings))
        self._begin(self.trials[-1])
        self._write()
        return self.trials[-1]

    def _draw(self) -> dict[str, Any]:
        asked = self._study.ask(self._distributions)
        self._study.tell(asked, state=TrialState.FAIL)  # which the sampler and the pruner ignore
        return {name: self._rounded(name, value) for name, value in asked.params.items()}

    def _rounded(self, name: str, value: Any) -> Any:
        """To the digits that a person would write, provided that it stays new and in its range."""
        limits = self._distributions[name]
        if not isinstance(limits, FloatDistribution):
            return value
        rounded = float(f"{value:.4g}")
        taken = any(trial.settings[name] == rounded for trial in self.trials)
        return rounded if limits.low <= rounded <= limits.high and not taken else value

    def score(self, trial: Trial, score: float | None, last: bool) -> None:
        """Record a stage's score. That may end the trial."""
        self._report(trial, len(trial.scores), score)
        trial.scores.append(score)
        if last and score is None:
            self.fail(trial, "one of its runs finished no game; raise num_timesteps.")
            return
        if last or (score is not None and self._asked[trial.number].should_prune()):
            trial.state = "complete" if last else "pruned"
            self._tell(trial)
        self._write()

    def fail(self, trial: Trial, error: str) -> None:
        trial.state, trial.error = "failed", error
        self._tell(trial)
        self._write()

    def _report(self, trial: Trial, stage: int, score: float | None) -> None:
        if score is not None:
            self._asked[trial.number].report(score, stage)

    def _tell(self, trial: Trial) -> None:
        value = trial.scores[-1] if trial.state == "complete" else None
        self._study.tell(self._asked.pop(trial.number), value, _STATES[trial.state])

    def _write(self) -> None:
        trials = ",\n".join(json.dumps(dataclasses.asdict(trial)) for trial in self.trials)
        text = f'{{"search": {json.dumps(self._definition)},\n"trials": [\n{trials}\n]}}\n'
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._path, text.encode())

    def _read(self) -> list[Trial]:
        if not self._path.exists():
            return []
        try:
            saved = json.loads(self._path.read_bytes())
            theirs, trials = dict(saved["search"]), [Trial(**each) for each in saved["trials"]]
            for number, trial in enumerate(trials):
                if trial.number != number or trial.state not in (*_STATES, "running"):
                    raise ValueError(number)
        except (ValueError, LookupError, TypeError):
            raise BadInput(f"{self._path} is damaged: give another --log_path.") from None
        for name in sorted({*theirs, *self._definition}):
            if theirs.get(name) != self._definition.get(name):
                raise BadInput(
                    f"{self._path.parent} holds a search with other settings: {name} is "
                    f"{str(theirs.get(name, 'not set'))[:200]} there. Give another --log_path."
                )
        return trials


def _distribution(limits: Range) -> BaseDistribution:
    if limits.scale == "choice":
        return CategoricalDistribution(limits.values)
    kind = IntDistribution if isinstance(limits.values[0], int) else FloatDistribution
    return kind(limits.values[0], limits.values[1], log=limits.scale == "log")
