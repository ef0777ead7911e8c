"""A run in Weights & Biases, which takes its account and mode from the usual WANDB_ variables."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import wandb

from agent.storage.atomic import write_atomically
from agent.tracking.tracker import (
    EVALUATION_STEP,
    PROGRESS_STEP,
    PROJECT,
    VIDEO_STEP,
    Ending,
    Row,
    Subject,
)


def prepare() -> None:
    wandb.setup()  # starts its local service


class TrackedRun:
    def __init__(self, subject: Subject) -> None:
        self._record = subject.file(".json")
        self._run = run = wandb.init(
            id=subject.lasting_id(),
            resume="allow",
            name=os.environ.get("WANDB_NAME") or subject.name,
            project=os.environ.get("WANDB_PROJECT") or PROJECT,
            dir=os.environ.get("WANDB_DIR") or self._record.parent,
            # This process's output, code and load are not the training's.
            settings=wandb.Settings(console="off", save_code=False, x_disable_stats=True),
        )
        run.config.update(subject.settings, allow_val_change=True)
        run.define_metric("*", step_metric=PROGRESS_STEP, step_sync=False)
        for name in ("eval_mean", "eval_std", "eval_capped"):
            run.define_metric(name, step_metric=EVALUATION_STEP, step_sync=False)
        # Offline there is no server to ask, so a file says what has been handed over.
        recorded = run.offline and self._record.exists()
        self._steps = json.loads(self._record.read_text()) if recorded else {}

    def last_step(self, series: str) -> float:
        return float((self._steps if self._run.offline else self._run.summary).get(series, -1))

    def log_rows(self, series: str, rows: Sequence[Row]) -> None:
        for row in rows:
            self._run.log(row)
        self._note(series, rows[-1][series])

    def log_video(self, step: int, path: Path) -> None:
        self._run.log({"video": wandb.Video(str(path), format="mp4"), VIDEO_STEP: step})
        self._note(VIDEO_STEP, step)

    def _note(self, series: str, step: float) -> None:
        if self._run.offline:
            self._steps[series] = step
            write_atomically(self._record, json.dumps(self._steps).encode())

    def finish(self, ending: Ending) -> None:
        self._run.finish(exit_code=int(ending is Ending.FAILED))
        wandb.teardown()
