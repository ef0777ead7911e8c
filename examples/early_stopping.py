"""A callback that stops a run once its evaluations no longer improve.

atari-agent train --env CartPole-v1 --eval_interval 5000 --callback early_stopping:EarlyStopping
"""

import math
from collections.abc import Mapping
from typing import Any

from agent.api import Callback, Run


class EarlyStopping(Callback):
    def __init__(self, patience: int = 3) -> None:
        self.patience = patience
        self.best = -math.inf
        self.misses = 0  # evaluations since the best score

    def on_start(self, run: Run) -> None:
        self._review(run)  # stops at once if the run had already stopped early

    def on_evaluation(self, run: Run, result: Mapping[str, Any]) -> None:
        self.misses = 0 if result["mean"] > self.best else self.misses + 1
        self.best = max(self.best, result["mean"])
        self._review(run)

    def _review(self, run: Run) -> None:
        run.log(evaluations_since_best=self.misses)
        if self.misses >= self.patience:
            run.stop()

    # Checkpoints save this state, so a resumed run stops at the same step as an uninterrupted run.
    def get_state(self) -> dict[str, Any]:
        return {"best": self.best, "misses": self.misses}

    def set_state(self, state: dict[str, Any]) -> None:
        self.best, self.misses = state["best"], state["misses"]
