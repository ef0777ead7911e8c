"""A run as its logs tell it, whether we wrote them or another trainer did."""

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
from agent.analysis.readers.folders import OUR_EVENTS, find_logs, is_ours
from agent.analysis.readers.metrics import Metrics, Series
from agent.analysis.readers.monitors import Games, ScoreNotFinite
from agent.analysis.readers.sources import (
    GAMES,
    NO_GAMES,
    VALUES,
    Logs,
    Source,
    choose_source,
    games_of,
    join_runs,
    read_logs,
)
from agent.analysis.readers.text import read_text
from agent.analysis.words import listing
from agent.errors import BadInput
from agent.scores.running_score import opening_games, opening_score
from agent.storage.directory import CONFIG
from envs.names import atari_games
from envs.scores import reference_scores

FINAL_GAMES = 100
METHOD_FILE = "method.txt"


@dataclass(frozen=True)
class Run:
    path: Path
    label: str | None  # the method's name, if the user gave one with LABEL=DIR
    name: str | None  # the method's name in method.txt
    config: RunConfig
    games: Games
    kind: str  # what `games.scores` are, as in `Source`
    source: str  # where they were read
    heading: str  # of the first monitor file
    metrics: Metrics
    evaluation: Evaluation | None = None  # if given, the run is scored by it
    by_last_tenth: bool = False
    cut_after: int | None = None  # if given, only so many of its first scores count
    length: int | None = None  # if given, the agent steps behind those that count; 0 if unknown

    @property
    def ours(self) -> bool:
        return self.config.ours

    @property
    def count(self) -> int:
        return self.cut_after or len(self.games.scores)

    @property
    def final_score(self) -> float:
        if self.evaluation:
            return self.evaluation.mean
        if self.kind == VALUES:  # each may be of a single game
            return float(self.games.scores[: self.count][-self.final_games :].mean())
        if self.kind != GAMES:
            return float(self.games.scores[self.count - 1])
        return self.score_after(self.count, self.final_games)

    @property
    def ranked_score(self) -> float:
        """`final_score`, with each stall counted as no better than random play."""
        if not self.stalled:
            return self.final_score
        random = reference.random if (reference := reference_scores().get(self.config.env)) else 0
        if evaluation := self.evaluation:
            excess = sum(max(score - random, 0) for score in evaluation.capped)
            return evaluation.mean - excess / (evaluation.games or 1)
        limits = np.where(np.asarray(self.games.capped), random, np.inf)
        games = replace(self.games, scores=np.minimum(self.games.scores, limits))
        return replace(self, games=games).final_score

    @property
    def final_games(self) -> int:
        """The most that count. A hundred long games can reach far back into a short run."""
        if not self.by_last_tenth and self.kind != VALUES:
            return FINAL_GAMES
        ends = self.games.ends if self.games.steps is None else self.games.steps
        if ends is None or self.kind not in (GAMES, VALUES):
            raise BadInput(f"{self.path} does not say when each game ended: leave --score out.")
        ends = ends[: self.count]
        return int(np.clip((ends > 0.9 * ends[-1]).sum(), 1, FINAL_GAMES))

    @property
    def envs_at_once(self) -> int:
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
        if ends is None or count > opening_games(self.envs_at_once, window):
            return float(games.scores[:count][-window:].mean())
        scores, lengths = games.scores[:count], games.lengths[:count]
        return opening_score(scores, lengths, ends[:count], self.envs_at_once, window)

    @property
    def capped_share(self) -> float | None:
        """Of the games behind `final_score`, those that ran into the frame cap."""
        if evaluation := self.evaluation:
            return len(evaluation.capped) / evaluation.games if evaluation.games else None
        capped = self.games.capped
        return None if capped is None else float(capped[: self.count][-self.final_games :].mean())

    @property
    def stalled(self) -> bool:
        """Whether a game hit the frame cap. Outside Atari, lasting so long is often the aim."""
        return self.config.atari and bool(self.capped_share)

    @property
    def scored_protocol(self) -> Mapping[str, Any]:
        return (self.evaluation or self.config).protocol

    @property
    def scored_steps(self) -> int | None:
        """The training behind `final_score`. A best checkpoint was chosen from the whole run."""
        if self.evaluation and not self.evaluation.of_best:
            return self.evaluation.agent_steps
        return self.logged_steps if self.length is None else self.length or None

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
        steps_by_game = self.games.steps
        return int(steps_by_game[-1]) if steps_by_game is not None and len(steps_by_game) else None

    def series(self, *names: str) -> Series | None:
        """A column or a tag. Of an agent of several games, this game's own where it has one."""
        if self.config.game_count > 1:
            names = (*(f"{name}/{self.config.game_title}" for name in names), *names)
        return self.metrics.series(*names)


def load_runs(
    arguments: Sequence[str],
    env: str | None,
    warn: Callable[[str], None],
    scored: bool = True,
    tag: str | None = None,
) -> list[Run]:
    """Every run in or below each DIR or LABEL=DIR; if `scored`, those that have logged a score.

    `env` is for logs that name no game. With `tag`, the scores are that tag's or column's values.
    """
    runs: list[Run] = []
    unscored: list[Run] = []
    found, problems, labels = [], [], {}
    for folder, monitors, label, named in _find_labelled(arguments, warn):
        ours, labels[folder] = is_ours(folder), label
        try:
            folders = [folder, folder / OUR_EVENTS] if ours else [folder]
            found.append(read_logs(folders, monitors, ours or named, tag))
        except BadInput as error:
            if (monitors or ours) and not isinstance(error, ScoreNotFinite):
                raise
            problems.append(str(error))  # any program may write a progress.csv or events
    for logs in join_runs(found, warn):
        for run in _by_game(_as_run(logs, choose_source(logs, warn), labels[logs.folder], env)):
            each = _scored_by(run, tag) if tag else run
            (unscored if scored and not len(each.games.scores) else runs).append(each)
    if not runs:
        raise BadInput(problems[0] if problems else _why_unscored(unscored, tag))
    for problem in problems:
        warn(f"left out: {problem}")
    if unscored:
        lacking = tag or "score yet, or none under a name that we know"
        warn(f"left out, since they log no {lacking}: {listing(run.path for run in unscored)}.")
    if unnamed := [run.path for run in runs if run.config.env == UNNAMED]:
        runs = [run for run in runs if run.config.env != UNNAMED] or runs
        fate = "taken as one game" if runs[0].config.env == UNNAMED else "left out"
        warn(f"{fate}, since the logs name none (give --env): {listing(unnamed)}.")
    return runs


def _why_unscored(runs: Sequence[Run], tag: str | None) -> str:
    tags = {each for run in runs if tag or not run.ours for each in run.metrics.events.scalars}
    likeliest_first = sorted(tags, key=lambda name: (not re.search("rew|ret|score", name), name))
    have = f" They have {listing(likeliest_first, 20)}." if tags else ""
    if tag:
        return (
            f"none of these runs has logged {tag[:100]!r}: --score takes training, last_tenth, "
            f"evaluation, or a column or tag of the logs.{have}"
        )
    if not tags:
        return "no game has ended in any of these runs yet."
    return (
        "none of these runs has logged a score under a name that we know: name it with "
        f"`report --score NAME` or `plot --y NAME`.{have}"
    )


def _find_labelled(
    arguments: Sequence[str], warn: Callable[[str], None]
) -> list[tuple[Path, list[str], str | None, bool]]:
    """Each folder of logs once, however many arguments or links lead to it.

    With it go its monitor files, its label, and whether the user named files in it.
    """
    folders: dict[Path, Path] = {}  # all four by real path
    files: dict[Path, set[str]] = defaultdict(set)
    labels: dict[Path, str] = {}
    named: set[Path] = set()
    for argument in arguments:
        label, path = "", Path(os.path.expanduser(argument))
        if "=" in argument and not os.path.exists(path):
            label, path = _split_label(argument)
        if not (found := find_logs(path, warn)):
            raise BadInput(
                f"there is no run in or below {path}: no *monitor.csv, progress.csv, "
                "evaluations.npz or TensorBoard events."
            )
        for directory, monitors in found.items():
            real = directory.resolve()
            folders.setdefault(real, directory)
            files[real].update(monitors)
            if os.path.isfile(path):
                named.add(real)
            if label and labels.setdefault(real, label) != label:
                raise BadInput(f"{directory} is labelled both {labels[real]} and {label}.")
    return [
        (folder, sorted(files[real]), labels.get(real), real in named)
        for real, folder in folders.items()
    ]


def _split_label(argument: str) -> tuple[str, Path]:
    """At the first = that leaves a path, since both sides may hold one: `lr=0.1=runs/a-lr=0.1`."""
    splits = [
        (argument[:place], Path(os.path.expanduser(argument[place + 1 :])))
        for place, letter in enumerate(argument)
        if letter == "="
    ]
    return next((split for split in splits if os.path.exists(split[1])), splits[0])


def _as_run(logs: Logs, source: Source, label: str | None, env: str | None) -> Run:
    folder, games, headings = logs.folder, source.games, source.headings
    config = None
    if is_ours(folder) or (headings and games.steps is not None and (folder / CONFIG).exists()):
        config = configs.read_config(folder / CONFIG)
    elif not headings:
        config = configs.cleanrl_config(logs.metrics.events.texts)
    if config is None:
        env_id = configs.monitored_id(folder, headings) or env or configs.id_in_path(source.folder)
        if not env_id and headings and len(games.scores):
            raise BadInput(f"the monitor files in {folder} do not name their game: give --env.")
        config = configs.config_of_id(env_id or UNNAMED)
    name = read_text(folder / METHOD_FILE).strip() if (folder / METHOD_FILE).exists() else ""
    name = name.partition("\n")[0].strip()[:200]
    return Run(
        folder,
        label,
        name or None,
        config,
        games,
        source.kind,
        source.name,
        "".join(headings[:1]),
        logs.metrics,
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
            metrics=Metrics(run.metrics.folders, config.game_count),
        )
        for game_id, config in enumerate(run.config.for_each_game())
    ]


def _scored_by(run: Run, tag: str) -> Run:
    if series := run.series(tag):
        return replace(run, games=games_of(series), kind=VALUES, source=tag)
    return replace(run, games=NO_GAMES)
