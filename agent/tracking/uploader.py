"""Every few seconds, sends a tracker what a run directory holds and the tracker lacks."""

import importlib
import itertools
import os
import sys
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType

from agent.processes import enter_child, receive, send
from agent.storage.logs import EVALUATIONS, PROGRESS
from agent.tracking.tables import GrowingTable
from agent.tracking.tracker import (
    EVALUATION_STEP,
    PROGRESS_STEP,
    VIDEO_STEP,
    Ending,
    Row,
    Subject,
    Tracker,
)

_SECONDS, _RETRY_SECONDS = 2.0, 30.0
_ROWS_AT_ONCE = 200
# Unless the user's own environment says otherwise, a client sends the run and nothing else.
_PRIVACY = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_DISABLE_GIT": "true",
    "WANDB_DISABLE_CODE": "true",
    "WANDB_HOST": "atari-agent",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
    "WANDB_X_SAVE_REQUIREMENTS": "false",
}


class Upload:
    def __init__(self, tracker: Tracker, directory: Path) -> None:
        self.tracker, last_step = tracker, tracker.last_step
        self._progress = GrowingTable(directory / PROGRESS, last_step(PROGRESS_STEP))
        self._evaluations = GrowingTable(directory / EVALUATIONS, last_step(EVALUATION_STEP))
        self._videos, self._video_step = directory / "videos", last_step(VIDEO_STEP)

    def catch_up(self) -> None:
        self._send(PROGRESS_STEP, self._progress.new_rows())
        self._send(EVALUATION_STEP, map(_evaluation_row, self._evaluations.new_rows()))
        for path in sorted(self._videos.glob(f"step-{'[0-9]' * 12}.mp4")):
            if (step := int(path.stem.removeprefix("step-"))) > self._video_step:
                self.tracker.log_video(step, path)
                self._video_step = step

    def _send(self, series: str, rows: Iterator[Row]) -> None:
        while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            self.tracker.log_rows(series, batch)


def _evaluation_row(row: Row) -> Row:
    own = {name: value for name, value in row.items() if name.startswith("eval_")}
    return own | {EVALUATION_STEP: row[PROGRESS_STEP]}


def _load(name: str) -> ModuleType:
    """The slow part that needs no server."""
    os.environ |= _PRIVACY | dict(os.environ)
    client = importlib.import_module(f"agent.tracking.{name}_run")
    client.prepare()
    return client


def serve(channel: Connection, subject: Subject) -> int:
    """Until the channel says how the run ended. After a failure it asks the tracker anew.

    It sends None once the client is loaded, and the text of its first failure.
    """
    client, upload, ending, warned = None, None, None, False
    while True:
        try:
            if not client:
                client = _load(subject.tracker)
                send(channel, None)
            upload = upload or Upload(client.TrackedRun(subject), Path(subject.directory))
            upload.catch_up()
            if ending:
                upload.tracker.finish(ending)
                return 0
        except Exception as error:
            traceback.print_exc(limit=0 if warned else None, chain=not warned)
            if not warned:
                send(channel, f"{type(error).__name__}: {error}".splitlines()[0][:300])
            if ending:
                return 1
            upload, warned = None, True
        if channel.poll(_SECONDS if upload else _RETRY_SECONDS):
            ending = Ending(receive(channel)[0])


if __name__ == "__main__":
    descriptor, fields = enter_child()
    os.set_inheritable(descriptor, False)
    status = serve(Connection(descriptor), Subject(*fields))
    sys.stdout.flush()
    os._exit(status)  # a client's exit handlers may wait for the network
