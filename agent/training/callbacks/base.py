"""The hooks of a training run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent.interfaces import FinishedEpisode, State
from agent.training.run import Run


class Callback:
    """Override the hooks that you need. All are called between updates, on the run's own thread."""

    def on_start(self, run: Run) -> None:
        """Before this invocation's first update, and after `set_state` if the run is resumed."""

    def on_game(self, run: Run, game: FinishedEpisode) -> None:
        """For each whole game that ended in an update: its `score`, `length` and `capped`."""

    def on_update(self, run: Run) -> None:
        """After each update and its `on_game` calls, before its row of progress.csv is written."""

    def on_evaluation(self, run: Run, result: Mapping[str, Any]) -> None:
        """After each evaluation of `eval_interval`: its `mean`, `std`, `scores` and `lengths`."""

    def on_checkpoint(self, run: Run, path: Path) -> None:
        """After a checkpoint has been written."""

    def on_end(self, run: Run) -> None:
        """Last of all. If the run has failed, `run.stop_reason` is None."""

    def get_state(self) -> State:
        """What checkpoints are to keep: a dictionary of JSON values, arrays and dictionaries."""
        return {}

    def set_state(self, state: State) -> None:
        """Go back to what `get_state` returned: on resume, and after a worker has been lost."""
