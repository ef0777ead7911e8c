"""Which folders of logs make one run, and which of its logs gives its scores."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agent.analysis.readers.metrics import EVALUATION_MEANS, Metrics, Series
from agent.analysis.readers.monitors import Games, read_monitors
from agent.errors import BadInput

MONITORS = "monitor files"
GAMES, MEANS, EVALUATIONS, VALUES = "games", "means", "evaluations", "values"
_DETAIL = {GAMES: 0, VALUES: 1, MEANS: 2, EVALUATIONS: 3}  # the most detailed first
NO_GAMES = Games(np.empty(0), np.empty(0), None, None)
# Beside monitor files: what each score is, the names of the scores, and those of their lengths.
_OTHER_SCORES = (
    (GAMES, ("charts/episodic_return",), ("charts/episodic_length",)),
    (
        MEANS,
        ("rollout/ep_rew_mean", "eprewmean", "mean_100_episode_reward"),
        ("rollout/ep_len_mean", "eplenmean"),
    ),
    (MEANS, ("train/returns_stat/mean", "train/reward"), ()),
    (EVALUATIONS, EVALUATION_MEANS, ()),
)


class Source(NamedTuple):
    """One log of a run's scores."""

    folder: Path
    name: str  # MONITORS, a file's name, or EVENTS
    kind: str  # GAMES, the trainer's running MEANS, EVALUATIONS, or the VALUES of a user's tag
    games: Games
    headings: Sequence[str] = ()  # of the monitor files

    @property
    def length(self) -> float:
        steps = self.games.steps
        return float(self.games.lengths.sum() if steps is None else steps.max(initial=0))


class Logs(NamedTuple):
    """Those of one folder, and of any below it that belong to the same run."""

    metrics: Metrics
    sources: list[Source]
    alone: bool  # one of our runs, or files that the user named: a run whatever is around it

    @property
    def folder(self) -> Path:
        return self.metrics.folders[0]

    @property
    def trained(self) -> bool:
        return any(each.kind != EVALUATIONS and each.length for each in self.sources)


def read_logs(
    folders: Sequence[Path], monitors: Sequence[str], alone: bool, tag: str | None
) -> Logs:
    metrics, folder, sources = Metrics(folders), folders[0], []
    if monitors:
        headings, games = read_monitors([folder / name for name in monitors])
        sources.append(Source(folder, MONITORS, GAMES, games, headings))
        if alone:
            return Logs(metrics, sources, alone)
    # A damaged file beside sound monitor files is not needed.
    with contextlib.suppress(BadInput) if monitors else contextlib.nullcontext():
        for kind, names, length_names in [*([(VALUES, (tag,), ())] if tag else []), *_OTHER_SCORES]:
            if scores := metrics.series(*names):
                games = games_of(scores, metrics.series(*length_names) if length_names else None)
                return Logs(metrics, [*sources, Source(folder, scores.source, kind, games)], alone)
    return Logs(metrics, sources, alone)


def games_of(scores: Series, lengths: Series | None = None) -> Games:
    known = lengths.values if lengths else np.empty(0)
    return Games(scores.values, known, scores.seconds, scores.steps)


def join_runs(found: Sequence[Logs], warn: Callable[[str], None]) -> list[Logs]:
    """A folder with several runs below it is not a run. With one, they are parts of the same."""
    runs = {logs.folder.absolute(): logs for logs in found}
    for folder in sorted(runs.keys() & {p for path in runs for p in path.parents}, reverse=True):
        top, below = runs[folder], [logs for path, logs in runs.items() if folder in path.parents]
        if top.alone:
            continue
        # Below training scores, a folder without any holds that run's losses or evaluations.
        rivals = [logs for logs in below if logs.trained or not top.trained]
        if len(rivals) > 1 or any(logs.alone for logs in below):
            warn(f"left out, since it has runs below it: the logs in {top.folder} itself.")
            del runs[folder]
        else:
            parts = [top, *(runs.pop(logs.folder.absolute()) for logs in below)]
            metrics = Metrics([each for part in parts for each in part.metrics.folders])
            runs[folder] = Logs(metrics, [each for part in parts for each in part.sources], False)
    return list(runs.values())


def choose_source(logs: Logs, warn: Callable[[str], None]) -> Source:
    """The most detailed log that covers at least half of the run."""
    longest = max((source.length for source in logs.sources), default=0)
    best_first = sorted(
        logs.sources, key=lambda each: (2 * each.length < longest, _DETAIL[each.kind], -each.length)
    )
    chosen, *others = best_first or [Source(logs.folder, MONITORS, GAMES, NO_GAMES)]
    for other in others:
        if other.length and _DETAIL[other.kind] <= _DETAIL[chosen.kind]:
            warn(
                f"left out: {other.name} in {other.folder}. That run is read from "
                f"{chosen.name} in {chosen.folder}; name a file to read it instead."
            )
    return chosen
