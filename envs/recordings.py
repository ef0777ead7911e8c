"""How unfinished episodes are stored in a checkpoint."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from envs.wrapper_state import states_as_array, states_from_array

OnRestore = Callable[[int, int], None]  # called with the steps restored so far, and the total


class Recording(NamedTuple):
    """An unfinished episode, saved as the actions taken since its reset.

    Replaying the actions from the same seed restores everything, sticky actions too. That works
    even where the emulator's own saved state is faulty (Qbert, Tetris) or missing (Gymnasium).
    """

    number: int  # the episode's index in its environment, from which its seed is derived
    actions: Sequence[int]
    fingerprint: int  # a checksum of the last frame and the score, to verify the restored episode
    wrappers_at_start: str = ""
    wrappers_now: str = ""


class RestoreProgress:
    """Tells `on_restore` how many of the recorded steps have been restored, as that count grows."""

    def __init__(self, recordings: Sequence[Recording], on_restore: OnRestore) -> None:
        self._on_restore, self._total = on_restore, sum(len(each.actions) for each in recordings)
        self._finished = self._reported = 0
        on_restore(0, self._total)

    def playing(self, steps: int) -> None:
        """Report that `steps` steps of the episode now being restored have been replayed."""
        if (done := min(self._finished + steps, self._total)) > self._reported:
            self._reported = done
            self._on_restore(done, self._total)

    def finished(self, recording: Recording) -> None:
        self._finished += len(recording.actions)
        self.playing(0)


def pack_recordings(
    recordings: Sequence[Recording], observations: np.ndarray, first: np.ndarray
) -> dict[str, Any]:
    state = {
        "observations": observations.copy(),
        "first": first.copy(),
        "numbers": np.array([r.number for r in recordings], np.int64),
        "fingerprints": np.array([r.fingerprint for r in recordings], np.int64),
        "lengths": np.array([len(r.actions) for r in recordings], np.int64),
        "actions": np.concatenate([np.array(r.actions, np.uint16) for r in recordings]),
    }
    if any(r.wrappers_now for r in recordings):
        state["wrappers_at_start"] = states_as_array(r.wrappers_at_start for r in recordings)
        state["wrappers_now"] = states_as_array(r.wrappers_now for r in recordings)
    return state


def unpack_recordings(state: dict[str, Any]) -> list[Recording]:
    histories = np.split(state["actions"], np.cumsum(state["lengths"])[:-1])
    actions = [history.tolist() for history in histories]
    columns = [state["numbers"].tolist(), actions, state["fingerprints"].tolist()]
    if "wrappers_now" in state:
        columns += [states_from_array(state[key]) for key in ("wrappers_at_start", "wrappers_now")]
    return [Recording(*fields) for fields in zip(*columns, strict=True)]


def with_wrapper_states(state: dict[str, Any], by_game: Sequence[str]) -> dict[str, Any]:
    """Give each environment in `state` its game's wrapper state. Call this before any step."""
    repeated = states_as_array([*by_game] * (len(state["numbers"]) // len(by_game)))
    return state | {"wrappers_at_start": repeated, "wrappers_now": repeated}
