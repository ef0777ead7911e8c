"""Loads runs from their logs, and works out each run's final score and length of training."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from agent.analysis.readers.configs import UNNAMED, RunConfig, config_of
from agent.analysis.readers.evaluations import Evaluation
from agent.analysis.readers.folders import LogFolder, Warn, find_folders, join_nested
from agent.analysis.readers.metrics import Metrics, Series
from agent.analysis.readers.scores import EPISODES, VALUES, ScoreLog, ScoreNotFinite
from agent.analysis.readers.text import read_text
from agent.analysis.words import listing
from agent.errors import BadInput
from agent.scores.running_score import opening_games, opening_score
from envs.names import atari_games
from envs.scores import reference_scores

FINAL_EPISODES = 100
METHOD_FILE = "method.txt"
ASK_FOR_UNIT = (
    "give --length_unit frames if l counts frames, as with Stable-Baselines3's make_atari_env, "
    "or --length_unit steps if it counts agent steps"
)


@dataclass(frozen=True)
class LoggedRun:
    path: Path
    label: str | None  # the method's name, if the user gave one with LABEL=DIR
    name: str | None  # the method's name in method.txt
    config: RunConfig
    log: ScoreLog
    metrics: Metrics
    length_unit: str | None  # what the log's episode lengths count: "steps", "frames" or unknown
    evaluation: Evaluation | None = None  # if present, it replaces the training scores
    by_last_tenth: bool = False  # if set, score only episodes from the last tenth of training
    cut_at: int | None = None  # the step at which `log` was cut; 0 if cut at an unknown step

    @property
    def final_score(self) -> float:
        if self.evaluation:
            return self.evaluation.mean
        return self.score_after(len(self.log.scores), self.final_window)

    @property
    def ranked_score(self) -> float:
        """`final_score`, but no Atari episode that hit the frame cap counts above random play."""
        if not self.stalled:
            return self.final_score
        if evaluation := self.evaluation:
            excess = sum(max(score - self._random_score, 0) for score in evaluation.capped)
            return evaluation.mean - excess / (evaluation.episodes or 1)
        return self.as_ranked().final_score

    def as_ranked(self) -> "LoggedRun":
        """This run, with no Atari training episode that hit the frame cap above random play."""
        if not self.config.atari or self.log.capped is None:
            return self
        limits = np.where(self.log.capped, self._random_score, np.inf)
        return replace(self, log=replace(self.log, scores=np.minimum(self.log.scores, limits)))

    @property
    def _random_score(self) -> float:
        return reference.random if (reference := reference_scores().get(self.config.env)) else 0

    @property
    def final_window(self) -> int:
        """How many of the log's last scores are averaged for `final_score`."""
        if self.log.kind not in (EPISODES, VALUES):
            return 1  # this log's scores are means of many episodes already
        if self.log.kind == EPISODES and not self.by_last_tenth:
            return FINAL_EPISODES
        ends = self.log.ends
        return int(np.clip((ends > 0.9 * ends[-1]).sum(), 1, FINAL_EPISODES))

    @property
    def envs_at_once(self) -> int:
        """How many environments ran in parallel on this game, or 1 if the logs do not say."""
        if self.log.kind != EPISODES or not len(self.log.lengths):
            return 1
        if self.log.steps is None:
            return self.log.files
        stated = str(self.config.stated("num_env" if self.config.ours else "num_envs"))
        total = int(stated) if re.fullmatch(r"[1-9][0-9]{0,3}", stated) else 1
        return max(total // self.config.game_count, 1)

    def score_after(self, count: int, window: int) -> float:
        """The mean of the last `window` scores among the log's first `count`.

        Early in a run, parallel environments have finished mostly short episodes, so
        `opening_score` reweights the scores to remove that bias.
        """
        log, envs = self.log.take(slice(count)), self.envs_at_once
        if count > opening_games(envs, window):
            return float(log.scores[-window:].mean())
        return opening_score(log.scores, log.lengths, log.ends, envs, window)

    @property
    def capped_share(self) -> float | None:
        """The share of the episodes in `final_score` that were truncated at the frame cap."""
        if evaluation := self.evaluation:
            return len(evaluation.capped) / evaluation.episodes if evaluation.episodes else None
        capped = self.log.capped
        return None if capped is None else float(capped[-self.final_window :].mean())

    @property
    def stalled(self) -> bool:
        """Whether a scored episode hit the frame cap. Atari only: other tasks reward survival."""
        return self.config.atari and bool(self.capped_share)

    @property
    def scored_protocol(self) -> Mapping[str, Any]:
        return (self.evaluation or self.config).protocol

    def steps_of_scores(self) -> np.ndarray:
        """The run's agent steps when each score was logged."""
        if self.log.steps is not None:
            return self.log.steps
        if not self.length_unit:
            raise BadInput(f"the monitor files in {self.path} do not state a unit: {ASK_FOR_UNIT}.")
        steps = self.log.lengths.cumsum()
        steps /= self.config.frames_per_step if self.length_unit == "frames" else 1
        return steps

    @property
    def logged_steps(self) -> int | None:
        """The run's last step, from progress.csv or else from its last score."""
        # Another trainer's progress.csv may hold anything, so an unreadable one is skipped.
        with contextlib.nullcontext() if self.config.ours else contextlib.suppress(BadInput):
            if steps := self.metrics.last_step:
                return steps
        if not self.length_unit:
            return None
        in_frames = self.length_unit == "frames"
        return int(self.log.extent / (self.config.frames_per_step if in_frames else 1)) or None

    @property
    def scored_steps(self) -> int | None:
        """How long the scored agent trained. A best checkpoint counts the whole run's steps."""
        if self.evaluation and not self.evaluation.of_best:
            return self.evaluation.agent_steps
        return self.logged_steps if self.cut_at is None else self.cut_at or None

    @property
    def budgeted_steps(self) -> int | None:
        """How long the scored agent trained, ignoring any overshoot past `num_timesteps`."""
        steps, budget = self.scored_steps, self.config.stated("num_timesteps")
        return min(steps, budget) if steps and isinstance(budget, int) else steps

    def series(self, *names: str) -> Series | None:
        """The first of `names` that is logged. In a run on several games, NAME/GAME comes first."""
        if self.config.game_count > 1:
            names = (*(f"{name}/{self.config.game_title}" for name in names), *names)
        return self.metrics.series(*names)


def load_runs(
    arguments: Sequence[str],
    env: str | None,
    warn: Warn,
    length_unit: str | None = None,
    need_scores: bool = True,
    tag: str | None = None,
) -> list[LoggedRun]:
    """Load every run in or below each argument, which is a DIR or LABEL=DIR.

    `tag` names a logged column or TensorBoard tag to use as the score. `env` and `length_unit`
    apply to logs that do not state their game, or whether lengths count steps or frames.
    """
    folders, problems = [], []
    for folder in find_folders(arguments, warn):
        try:
            folder.read_scores(tag)
            folders.append(folder)
        except BadInput as error:
            if (folder.monitors or folder.ours) and not isinstance(error, ScoreNotFinite):
                raise
            problems.append(str(error))  # only a warning: the folder might not be an RL run at all
    loaded = [_as_run(folder, env, length_unit, warn) for folder in join_nested(folders, warn)]
    loaded = [_scored_by(each, tag) if tag else each for run in loaded for each in _by_game(run)]
    if not (runs := [run for run in loaded if len(run.log.scores) or not need_scores]):
        raise BadInput(problems[0] if problems else _why_no_scores(loaded, tag))
    for problem in problems:
        warn(f"left out: {problem}")
    if need_scores and (unscored := [run.path for run in loaded if not len(run.log.scores)]):
        lacking = tag or "score yet, or none under a name that we know"
        warn(f"left out, since they log no {lacking}: {listing(unscored)}.")
    if unnamed := [run.path for run in runs if run.config.env == UNNAMED]:
        runs = [run for run in runs if run.config.env != UNNAMED] or runs
        outcome = "taken as one game" if runs[0].config.env == UNNAMED else "left out"
        warn(f"{outcome}, since the logs name no game (give --env): {listing(unnamed)}.")
    return runs


def _why_no_scores(runs: Sequence[LoggedRun], tag: str | None) -> str:
    tags = {name for r in runs if tag or not r.config.ours for name in r.metrics.events.scalars}
    likeliest_first = sorted(tags, key=lambda name: (not re.search("rew|ret|score", name), name))
    available = f" They have {listing(likeliest_first, 20)}." if tags else ""
    if tag:
        return (
            f"none of these runs has logged {tag[:100]!r}: --score takes training, last_tenth, "
            f"evaluation, or a column or tag of the logs.{available}"
        )
    if not tags:
        return "no episode has ended in any of these runs yet."
    return (
        "none of these runs has logged a score under a name that we know: name it with "
        f"`report --score NAME` or `plot --y NAME`.{available}"
    )


def _as_run(folder: LogFolder, env: str | None, unit: str | None, warn: Warn) -> LoggedRun:
    log, method_file = folder.best_log(warn), folder.path / METHOD_FILE
    config = config_of(folder, log, env)
    name = read_text(method_file).strip().partition("\n")[0] if method_file.exists() else ""
    # OpenAI baselines logs episode lengths in agent steps. We recognise its monitor files by their
    # opening "# {", where Stable-Baselines3 writes "#{".
    by_baselines = any(re.search(r'#\s\{"', heading) for heading in log.headings)
    if log.steps is not None or by_baselines or not config.atari:
        unit = "steps"
    name = name.strip()[:200]
    return LoggedRun(folder.path, folder.label, name or None, config, log, folder.metrics, unit)


def _by_game(run: LoggedRun) -> list[LoggedRun]:
    """Split a run on several games into one run for each, with an equal share of the steps."""
    games, log, runs = run.config.env.split("+"), run.log, []
    if not run.config.ours or len(games) == 1 or not set(games) <= set(atari_games()):
        return [run]
    for game_id, config in enumerate(run.config.for_each_game()):
        own = ScoreLog(run.path)
        if log.game_ids is not None and log.steps is not None:
            own = replace(log, steps=log.steps / len(games)).take(log.game_ids == game_id)
        metrics = Metrics(run.metrics.folders, len(games))
        runs.append(replace(run, config=config, log=own, metrics=metrics))
    return runs


def _scored_by(run: LoggedRun, tag: str) -> LoggedRun:
    log = ScoreLog(run.path, tag, VALUES)
    if series := run.series(tag):
        log = replace(log, scores=series.values, seconds=series.seconds, steps=series.steps)
    return replace(run, log=log, length_unit="steps")
