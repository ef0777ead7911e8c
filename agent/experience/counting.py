"""What every sampler counts: steps, finished games, and the numbers that are logged from `info`."""

import math
from collections.abc import Sequence

from agent.interfaces import FinishedGame, Metrics, State, StepSource
from envs.info import InfoTotals
from envs.recordings import OnReplay


class StepCounter(StepSource):
    def __init__(self, info_keys: Sequence[str] = ()) -> None:
        self.steps = self.games_not_restored = 0
        self.on_replay: OnReplay = lambda done, total: None
        self._finished: list[FinishedGame] = []
        self._info: InfoTotals = dict.fromkeys(info_keys, (0.0, 0))

    def take_finished(self) -> list[FinishedGame]:
        """The games that ended since the last call, in an order that no worker decides."""
        finished, self._finished = self._finished, []
        return finished

    def info_means(self) -> Metrics:
        """Each key's mean over the steps that had it, since `clear_info`; NaN if none did."""
        return {
            f"info_{key}": total / count if count else math.nan
            for key, (total, count) in self._info.items()
        }

    def clear_info(self) -> None:
        self._info = dict.fromkeys(self._info, (0.0, 0))

    def get_state(self) -> State:
        return {"steps": self.steps, "info": [[key, *each] for key, each in self._info.items()]}

    def set_state(self, state: State) -> None:
        self.steps = state["steps"]
        self._info |= {key: (total, count) for key, total, count in state.get("info", ())}

    def _count_info(self, totals: InfoTotals) -> None:
        for key, (total, count) in totals.items():
            earlier_total, earlier_count = self._info.get(key, (0.0, 0))
            self._info[key] = earlier_total + total, earlier_count + count
