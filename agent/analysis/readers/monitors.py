"""Monitor files: a row for each game, as we, baselines and Stable-Baselines3 write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agent.analysis.readers.tables import read_table
from agent.errors import BadInput


@dataclass(frozen=True)
class Games:
    """Whole games, in the order in which they ended."""

    scores: np.ndarray
    lengths: np.ndarray  # in the log's own unit; empty if it has none
    seconds: np.ndarray | None
    steps: np.ndarray | None  # the run's agent steps at each end, where the log says
    capped: np.ndarray | None = None  # whether it ran into the frame cap
    files: int = 1  # each is of one of the games that were played at once
    ends: np.ndarray | None = None  # the lengths played by all of those until then
    game_ids: np.ndarray | None = None  # if the agent played several

    def of_one_game(self, game_id: int, count: int) -> "Games":
        """Of the `count` that shared an agent, with the steps that this one got."""
        if self.game_ids is None or self.steps is None:
            return Games(np.empty(0), np.empty(0), None, None)
        own = self.game_ids == game_id
        seconds, capped = (None if x is None else x[own] for x in (self.seconds, self.capped))
        return Games(self.scores[own], self.lengths[own], seconds, self.steps[own] / count, capped)


class ScoreNotFinite(BadInput):
    """The log is sound, but its run has no score."""


class Monitors(NamedTuple):
    headings: list[str]
    games: Games


def read_monitors(paths: Sequence[Path]) -> Monitors:
    """The files of one run, merged by time."""
    read = [monitor for path in paths if (monitor := _read_monitor(path))]
    headings = [heading for heading, _ in read]
    if not (files := [columns for _, columns in read if len(columns["r"])]):
        return Monitors(headings, Games(np.empty(0), np.empty(0), None, None))
    starts = [float(heading_field(h, "t_start", r"\d+(?:\.\d+)?") or "nan") for h in headings]
    offsets = np.nan_to_num(np.array(starts) - np.fmin.reduce(starts))
    for (_, columns), offset in zip(read, offsets, strict=True):
        columns["t"] += offset
    merged = files[0]
    if len(files) > 1:  # a column at a time, here and below, to hold one spare copy at most
        for file in files:
            file["ends"] = len(files) * file["l"].cumsum()
        names = ("r", "l", "t", "ends")
        merged = {name: np.concatenate([file.pop(name) for file in files]) for name in names}
    if (merged["t"][1:] < merged["t"][:-1]).any():
        order = np.argsort(merged["t"], kind="stable")
        for name in merged:
            merged[name] = merged[name][order]
    steps, capped, ends = map(merged.get, ("total_timesteps", "capped", "ends"))
    by_game = merged["r"], merged["l"], merged["t"], steps, capped
    return Monitors(headings, Games(*by_game, len(files), ends, merged.get("game")))


def heading_field(heading: str, key: str, pattern: str) -> str | None:
    """The heading was JSON once, but a spreadsheet splits it and doubles its quotes."""
    match = re.search(rf'{key}["\u201d]*:\s*["\u201c]*({pattern})', heading, re.IGNORECASE)
    return match[1] if match else None


def _read_monitor(path: Path) -> tuple[str, dict[str, np.ndarray]] | None:
    whole = ("l", "total_timesteps", "capped", "game")
    table = read_table(path, ("r",), ("r", "t", *whole), whole)
    if table is None:
        return None
    columns = table.columns
    if missing := {"l", "t"} - set(columns):
        raise BadInput(f"{path} has no column {min(missing)!r}: expected r, l and t.")
    if table.open_ended and _ends_in_a_cut_row(columns):
        columns = {name: column[:-1] for name, column in columns.items()}
    for name, column in columns.items():
        wrong = ~np.isfinite(column)
        if name == "l":
            wrong |= (column < 0) | (column != column.round())
        if wrong.any():
            game, kind = wrong.argmax(), ScoreNotFinite if name == "r" else BadInput
            raise kind(f"{path}: {name} of game {game + 1} is {column[game]:g}, or is blank.")
    _join_clocks(columns["r"], columns["l"], columns["t"])
    return table.preamble, columns


def _ends_in_a_cut_row(columns: dict[str, np.ndarray]) -> bool:
    """Its last cell has not begun, or its time has too few digits to follow the one before."""
    seconds = columns["t"][-2:]
    blank = any(np.isnan(column[-1:]).any() for column in columns.values())
    return blank or (len(seconds) == 2 and seconds[1] < seconds[0])


def _join_clocks(scores: np.ndarray, lengths: np.ndarray, seconds: np.ndarray) -> None:
    """Time falls back where a resumed run appended to the file, or a spreadsheet sorted it.

    In the first case, `seconds` is changed to run on.
    """
    falls = np.flatnonzero(seconds[1:] < seconds[:-1]) + 1
    if not 0 < len(falls) <= len(seconds) / 10:
        return
    sorted_by_column = any(
        (column[1:] > column[:-1]).any() != (column[1:] < column[:-1]).any()
        for column in (scores, lengths)
    )
    if sorted_by_column and (seconds[falls] > 2 * seconds[0]).any():
        return
    carried = np.zeros_like(seconds)
    carried[falls] = seconds[falls - 1]
    seconds += carried.cumsum(out=carried)
