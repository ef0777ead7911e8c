"""Games in mid-play, as they are saved."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from envs.buffers import Buffers


class Recording(NamedTuple):
    """A game in mid-play, as the way to get there.

    Replaying restores all of a game, stickiness included, even where the emulator's own saved
    state does not (Qbert, Tetris) or there is none (Gymnasium).
    """

    number: int  # how many games this slot had finished before; it determines the seed
    actions: Sequence[int]
    fingerprint: int  # of the frame and score that the replay must arrive at


def pack_games(
    recordings: Sequence[Recording], observations: np.ndarray, first: np.ndarray
) -> dict[str, Any]:
    return {
        "observations": observations.copy(),
        "first": first.copy(),
        "numbers": np.array([r.number for r in recordings], np.int64),
        "fingerprints": np.array([r.fingerprint for r in recordings], np.int64),
        "lengths": np.array([len(r.actions) for r in recordings], np.int64),
        "actions": np.concatenate([np.array(r.actions, np.uint16) for r in recordings]),
    }


def unpack_games(state: dict[str, Any]) -> list[Recording]:
    histories = np.split(state["actions"], np.cumsum(state["lengths"])[:-1])
    games = zip(state["numbers"].tolist(), histories, state["fingerprints"].tolist(), strict=True)
    return [Recording(number, actions.tolist(), mark) for number, actions, mark in games]


def restore_buffers(buffers: Buffers, state: dict[str, Any], replayed: np.ndarray) -> int:
    """For the games that were `replayed`. Returns the number of the others."""
    buffers.observations[replayed] = state["observations"][replayed]
    buffers.first[replayed] = state["first"][replayed]
    return int(np.count_nonzero(~replayed))
