"""The hooks of a training run. The modules in this package are the built-in callbacks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent.interfaces import FinishedEpisode, State
from agent.training.run import Run


class Callback:
    """Override the hooks that you need. All are called between updates, on the run's own thread."""

    def on_start(self, run: Run) -> None:
        """When training starts or resumes. On resume, `set_state` is called first."""

    def on_game(self, run: Run, game: FinishedEpisode) -> None:
        """For each finished episode. `game` has `score`, `length` and `capped` (was truncated)."""

    def on_update(self, run: Run) -> None:
        """After each update and its `on_game` calls, before its row of progress.csv is written."""

    def on_evaluation(self, run: Run, result: Mapping[str, Any]) -> None:
        """After each periodic evaluation. `result` has `mean`, `std`, `scores` and `lengths`."""

    def on_checkpoint(self, run: Run, path: Path) -> None:
        """After a checkpoint has been written."""

    def on_end(self, run: Run) -> None:
        """When training stops. If the run has failed, `run.stop_reason` is None."""

    def get_state(self) -> State:
        """The state to save in checkpoints: nested dictionaries of JSON values and arrays."""
        return {}

    def set_state(self, state: State) -> None:
        """Restore what `get_state` returned. Called on resume, and after a worker has failed."""
