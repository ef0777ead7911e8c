"""Reads a run's training scores, from its monitor files or from another trainer's metrics.

A monitor file has a JSON heading, then a row for each episode with its score `r`, its length `l`
and the time `t` at which it ended. We, baselines and Stable-Baselines3 write such files.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from agent.analysis.readers.metrics import EVALUATION_MEANS, Metrics
from agent.analysis.readers.tables import Table, read_table
from agent.errors import BadInput

MONITORS = "monitor files"
# What one score of a log stands for, from the most detailed kind to the least: an episode, a value
# of a metric that the user chose, the trainer's running mean, or the mean of an evaluation.
KINDS = EPISODES, VALUES, MEANS, EVALUATIONS = "games", "values", "means", "evaluations"
# Other trainers' metrics, preferred first. Each is (one of KINDS, score names, length names).
_KNOWN_METRICS = (
    (EPISODES, ("charts/episodic_return",), ("charts/episodic_length",)),
    (MEANS, ("rollout/ep_rew_mean", "eprewmean"), ("rollout/ep_len_mean", "eplenmean")),
    (MEANS, ("mean_100_episode_reward", "train/returns_stat/mean", "train/reward"), ()),
    (EVALUATIONS, EVALUATION_MEANS, ()),
)


@dataclass(frozen=True)
class ScoreLog:
    """A run's scores in the order in which they were logged, and what is known about each."""

    folder: Path
    source: str = MONITORS  # what was read: monitor files, another file, TensorBoard or one metric
    kind: str = EPISODES
    headings: Sequence[str] = ()  # the JSON heading of each monitor file
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    lengths: np.ndarray = field(default_factory=lambda: np.empty(0))  # in steps or in frames
    seconds: np.ndarray | None = None
    steps: np.ndarray | None = None  # the run's agent steps when each score was logged
    capped: np.ndarray | None = None  # whether each episode was truncated at the frame cap
    game_ids: np.ndarray | None = None  # which game each episode was of, if there were several
    merged_ends: np.ndarray | None = None  # with several monitor files, total length at each score
    files: int = 1  # how many monitor files have episodes

    @property
    def ends(self) -> np.ndarray:
        """The steps (or frames) that all environments had played when each score was logged."""
        known = self.merged_ends if self.steps is None else self.steps
        return self.lengths.cumsum() if known is None else known

    @property
    def extent(self) -> float:
        """How much training the log covers, in steps or in frames."""
        return float(self.lengths.sum() if self.steps is None else self.steps.max(initial=0))

    def take(self, rows: slice | np.ndarray) -> "ScoreLog":
        """The same log with only these rows of each array."""
        arrays: dict[str, Any] = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **{name: each[rows] for name, each in arrays.items() if len(each)})


class ScoreNotFinite(BadInput):
    """A score is NaN or infinite. The run is left out, but the other runs can still be read."""


def scores_in_metrics(metrics: Metrics, tag: str | None) -> ScoreLog | None:
    """A run's scores from its metrics: those of `tag` if logged, or else of `_KNOWN_METRICS`."""
    named = [(VALUES, (tag,), ())] if tag else []
    for kind, score_names, length_names in (*named, *_KNOWN_METRICS):
        if series := metrics.series(*score_names):
            steps, seconds, scores, source = series
            log = ScoreLog(
                metrics.folders[0], source, kind, (), scores, np.empty(0), seconds, steps
            )
            lengths = metrics.series(*length_names) if length_names else None
            paired = lengths and len(lengths.values) == len(scores)
            return replace(log, lengths=lengths.values) if lengths and paired else log
    return None


def read_monitors(folder: Path, names: Sequence[str]) -> ScoreLog:
    """Merges the monitor files of one run by the time at which each episode ended."""
    tables = [table for name in names if (table := _read_monitor(folder / name))]
    headings = [table.preamble for table in tables]
    starts = [float(heading_field(h, "t_start", r"\d+(?:\.\d+)?") or "nan") for h in headings]
    if not (files := [table.columns for table in tables if len(table.columns["r"])]):
        return ScoreLog(folder, headings=headings)
    for table, offset in zip(tables, np.nan_to_num(starts - np.fmin.reduce(starts)), strict=True):
        table.columns["t"] += offset
    merged = files[0]
    if len(files) > 1:  # columns are copied one at a time, here and below, to save memory
        for file in files:
            file["ends"] = len(files) * file["l"].cumsum()
        merged = {n: np.concatenate([file.pop(n) for file in files]) for n in (*"rlt", "ends")}
    if (merged["t"][1:] < merged["t"][:-1]).any():
        order = np.argsort(merged["t"], kind="stable")
        for name in merged:
            merged[name] = merged[name][order]
    steps, capped, game_ids, ends = map(merged.get, ("total_timesteps", "capped", "game", "ends"))
    columns = merged["r"], merged["l"], merged["t"], steps, capped, game_ids, ends
    return ScoreLog(folder, MONITORS, EPISODES, headings, *columns, len(files))


def heading_field(heading: str, key: str, pattern: str) -> str | None:
    """The value of `key` in a monitor file's JSON heading, even if a spreadsheet has mangled it."""
    match = re.search(rf'{key}["\u201d]*:\s*["\u201c]*({pattern})', heading, re.IGNORECASE)
    return match[1] if match else None


def _read_monitor(path: Path) -> Table | None:
    integers = ("l", "total_timesteps", "capped", "game")
    if not (table := read_table(path, ["t"], ["r", *integers], integers)):
        return None
    columns = table.columns
    if missing := {"r", "l"} - set(columns):
        raise BadInput(f"{path} has no column {min(missing)!r}: expected r, l and t.")
    if table.unterminated and any(np.isnan(column[-1:]).any() for column in columns.values()):
        columns.update({name: column[:-1] for name, column in columns.items()})
    for name, column in columns.items():
        wrong = ~np.isfinite(column)
        if name == "l":
            wrong |= (column < 0) | (column != column.round())
        if wrong.any():
            row, error = wrong.argmax(), ScoreNotFinite if name == "r" else BadInput
            raise error(f"{path}: {name} of episode {row + 1} is {column[row]:g}, or is blank.")
    _continue_restarted_clock(columns["r"], columns["l"], columns["t"])
    return table


def _continue_restarted_clock(scores: np.ndarray, lengths: np.ndarray, seconds: np.ndarray) -> None:
    """Edits `seconds` to keep rising where a resumed run appended rows and began again from 0.

    The time also falls in a file that a spreadsheet has sorted by score or by length. Such a file
    is left alone, so that sorting it by time restores its order.
    """
    falls = np.flatnonzero(seconds[1:] < seconds[:-1]) + 1
    if not 0 < len(falls) <= len(seconds) / 10:
        return
    is_sorted = any((np.diff(c) > 0).any() != (np.diff(c) < 0).any() for c in (scores, lengths))
    if not is_sorted or (seconds[falls] <= 2 * seconds[0]).all():
        time_before_restart = np.zeros_like(seconds)
        time_before_restart[falls] = seconds[falls - 1]
        seconds += time_before_restart.cumsum(out=time_before_restart)
