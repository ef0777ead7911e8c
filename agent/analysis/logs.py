"""A run as its logs tell it, whether we wrote them or baselines, Stable-Baselines3 or CleanRL."""

import contextlib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from agent.analysis.readers import configs
from agent.analysis.readers.configs import UNNAMED, RunConfig
from agent.analysis.readers.evaluations import Evaluation
from agent.analysis.readers.folders import find_runs, is_ours
from agent.analysis.readers.metrics import EVALUATION_MEANS, Metrics
from agent.analysis.readers.monitors import Games, ScoreNotFinite, read_monitors
from agent.analysis.readers.text import read_text
from agent.analysis.words import listing
from agent.storage.directory import CONFIG
from agent.storage.running_score import opening_games, opening_score
from envs.errors import BadInput
from envs.names import atari_games

FINAL_GAMES = 100
MONITORS, METHOD_FILE = "monitor files", "method.txt"
GAMES, MEANS, EVALUATIONS = "games", "means", "evaluations"
# Without monitor files: what each score is, the names of the scores, and those of their lengths.
_OTHER_SCORES = (
    (GAMES, ("charts/episodic_return",), ("charts/episodic_length",)),
    (
        MEANS,
        ("rollout/ep_rew_mean", "eprewmean", "mean_100_episode_reward"),
        ("rollout/ep_len_mean", "eplenmean"),
    ),
    (EVALUATIONS, EVALUATION_MEANS, ()),
)


@dataclass(frozen=True)
class Run:
    path: Path
    label: str | None  # the method's name, if the user gave one with LABEL=DIR
    name: str | None  # the method's name in method.txt
    config: RunConfig
    games: Games
    kind: str  # what `games.scores` are: GAMES, the trainer's running MEANS, or EVALUATIONS
    source: str  # where they were read
    heading: str  # of the first monitor file
    metrics: Metrics
    evaluation: Evaluation | None = None  # if given, the run is scored by it
    by_last_tenth: bool = False

    @property
    def ours(self) -> bool:
        return self.config.ours

    @property
    def final_score(self) -> float:
        if self.evaluation:
            return self.evaluation.mean
        if self.kind != GAMES:
            return float(self.games.scores[-1])
        return self.score_after(len(self.games.scores), self.final_games)

    @property
    def final_games(self) -> int:
        """The most that count. A hundred long games can reach far back into a short run."""
        if not self.by_last_tenth:
            return FINAL_GAMES
        ends = self.games.ends if self.games.steps is None else self.games.steps
        if ends is None or self.kind != GAMES:
            raise BadInput(f"{self.path} does not say when each game ended: leave --score out.")
        return min(int((ends > 0.9 * ends[-1]).sum()), FINAL_GAMES)

    @property
    def games_at_once(self) -> int:
        """1 if it is unknown, or if the log cannot say which games were still in play."""
        games = self.games
        if self.kind != GAMES or len(games.lengths) != len(games.scores):
            return 1
        if games.steps is None:
            return games.files
        stated = str(self.config.stated("num_env" if self.ours else "num_envs"))
        at_once = int(stated) if re.fullmatch(r"[1-9][0-9]{0,3}", stated) else 1
        return max(at_once // self.config.game_count, 1)

    def score_after(self, count: int, window: int) -> float:
        """The mean of the last `window` of its first `count` games, fair to those still in play."""
        games, ends = self.games, self.games.ends if self.games.steps is None else self.games.steps
        if ends is None or count > opening_games(self.games_at_once, window):
            return float(games.scores[:count][-window:].mean())
        scores, lengths = games.scores[:count], games.lengths[:count]
        return opening_score(scores, lengths, ends[:count], self.games_at_once, window)

    @property
    def capped_share(self) -> float | None:
        """Of the games behind `final_score`, those that ran into the frame cap."""
        if evaluation := self.evaluation:
            return evaluation.capped / evaluation.games if evaluation.games else None
        capped = self.games.capped
        return None if capped is None else float(capped[-self.final_games :].mean())

    @property
    def stalled(self) -> bool:
        """Outside Atari, lasting until the time limit is often the aim."""
        return self.config.atari and (self.capped_share or 0) > 0.5

    @property
    def scored_protocol(self) -> Mapping[str, Any]:
        return (self.evaluation or self.config).protocol

    @property
    def scored_steps(self) -> int | None:
        """The training behind `final_score`. A best checkpoint was chosen from the whole run."""
        if self.evaluation and not self.evaluation.of_best:
            return self.evaluation.agent_steps
        return self.logged_steps

    @property
    def budgeted_steps(self) -> int | None:
        """For comparing lengths: a last iteration that ran past the budget makes no run longer."""
        steps, budget = self.scored_steps, self.config.stated("num_timesteps")
        return min(steps, budget) if steps and isinstance(budget, int) else steps

    @functools.cached_property
    def logged_steps(self) -> int | None:
        """From progress.csv, or else the last score. Another trainer's file may be anything."""
        with contextlib.nullcontext() if self.ours else contextlib.suppress(BadInput):
            if steps := self.metrics.last_step():
                return steps
        return None if self.games.steps is None else int(self.games.steps[-1])


def load_runs(
    arguments: Sequence[str], env: str | None, warn: Callable[[str], None], scored: bool = True
) -> list[Run]:
    """Every run in or below each DIR or LABEL=DIR; if `scored`, those that have logged a score.

    `env` is for logs that name no game.
    """
    runs: list[Run] = []
    unscored: list[Run] = []
    problems = []
    for folder, monitors, label in _find_labelled(arguments, warn):
        try:
            run = _read_run(folder, monitors, label, env)
        except BadInput as error:
            if (monitors or is_ours(folder)) and not isinstance(error, ScoreNotFinite):
                raise
            problems.append(str(error))  # any program may write a progress.csv or events
            continue
        for each in _by_game(run):
            (unscored if scored and not len(each.games.scores) else runs).append(each)
    if not runs:
        raise BadInput(problems[0] if problems else _why_unscored(unscored))
    for problem in problems:
        warn(f"left out: {problem}")
    if unscored:
        warn(f"left out, since no game has ended there yet: {listing(r.path for r in unscored)}.")
    if unnamed := [run.path for run in runs if run.config.env == UNNAMED]:
        runs = [run for run in runs if run.config.env != UNNAMED] or runs
        fate = "taken as one game" if runs[0].config.env == UNNAMED else "left out"
        warn(f"{fate}, since the logs name none (give --env): {listing(unnamed)}.")
    return runs


def _why_unscored(runs: Sequence[Run]) -> str:
    tags = sorted({tag for run in runs if not run.ours for tag in run.metrics.events.scalars})
    if not tags:
        return "no game has ended in any of these runs yet."
    return (
        f"none of these runs has logged a score under a name that we know: they have "
        f"{listing(tags, 20)}. `plot --y NAME` draws one of those."
    )


def _find_labelled(
    arguments: Sequence[str], warn: Callable[[str], None]
) -> list[tuple[Path, list[str], str | None]]:
    """Each run once, however many arguments or links lead to it: folder, monitors and label."""
    folders: dict[Path, Path] = {}  # all three by real path
    files: dict[Path, set[str]] = defaultdict(set)
    labels: dict[Path, str] = {}
    for argument in arguments:
        label, path = "", Path(os.path.expanduser(argument))
        if "=" in argument and not os.path.exists(path):
            label, path = _split_label(argument)
        if not (found := find_runs(path, warn)):
            raise BadInput(
                f"there is no run in or below {path}: no *monitor.csv, progress.csv, "
                "evaluations.npz or TensorBoard events."
            )
        for directory, monitors in found.items():
            real = directory.resolve()
            folders.setdefault(real, directory)
            files[real].update(monitors)
            if label and labels.setdefault(real, label) != label:
                raise BadInput(f"{directory} is labelled both {labels[real]} and {label}.")
    return [(folder, sorted(files[real]), labels.get(real)) for real, folder in folders.items()]


def _split_label(argument: str) -> tuple[str, Path]:
    """At the first = that leaves a path, since both sides may hold one: `lr=0.1=runs/a-lr=0.1`."""
    splits = [
        (argument[:place], Path(os.path.expanduser(argument[place + 1 :])))
        for place, letter in enumerate(argument)
        if letter == "="
    ]
    return next((split for split in splits if os.path.exists(split[1])), splits[0])


def _read_run(folder: Path, monitors: list[str], label: str | None, env: str | None) -> Run:
    metrics, kind, source = Metrics(folder), GAMES, MONITORS
    headings, games = read_monitors([folder / name for name in monitors])
    if not monitors:
        games, kind, source = _other_scores(metrics) or (games, kind, source)
    config = None
    if is_ours(folder) or (monitors and games.steps is not None and (folder / CONFIG).exists()):
        config = configs.read_config(folder / CONFIG)
    elif not monitors:
        config = configs.cleanrl_config(metrics.events.texts)
    if config is None:
        env_id = configs.monitored_id(folder, headings) or env or configs.id_in_path(folder)
        if not env_id and monitors and len(games.scores):
            raise BadInput(f"the monitor files in {folder} do not name their game: give --env.")
        config = configs.config_of_id(env_id or UNNAMED)
    name = read_text(folder / METHOD_FILE).strip() if (folder / METHOD_FILE).exists() else ""
    name = name.partition("\n")[0].strip()[:200]
    return Run(
        folder, label, name or None, config, games, kind, source, "".join(headings[:1]), metrics
    )


def _by_game(run: Run) -> list[Run]:
    """An agent of several games counts as a run on each."""
    if not run.ours or not {*run.config.env.split("+")} <= {*atari_games()} - {run.config.env}:
        return [run]
    return [
        replace(
            run,
            config=config,
            games=run.games.of_one_game(game_id, config.game_count),
            metrics=Metrics(run.path, config.game_count),
        )
        for game_id, config in enumerate(run.config.for_each_game())
    ]


def _other_scores(metrics: Metrics) -> tuple[Games, str, str] | None:
    for kind, score_names, length_names in _OTHER_SCORES:
        if scores := metrics.series(*score_names):
            lengths = metrics.series(*length_names)
            known = lengths.values if lengths else np.empty(0)
            return Games(scores.values, known, scores.seconds, scores.steps), kind, scores.source
    return None
