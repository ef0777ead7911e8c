"""The process that copies a run's logs and videos to MLflow or to Weights & Biases.

Both clients block while their server is down, at start-up and again when Python exits. So they run
in this separate process, which the training process can kill.
"""

import json
import math
import os
import posixpath
import re
import sys
import tempfile
import time
import traceback
import uuid
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from agent.interfaces import Metrics
from agent.processes import enter_child, receive, send
from agent.storage.atomic import write_atomically
from agent.storage.logs import EVALUATIONS, PROGRESS, STEP, read_rows

FOLDER = "tracking"
_PROJECT, _ID_TAG = "atari-agent", "atari_agent_id"
# Progress rows, evaluations and videos each have their own step column in the tracker. Its latest
# value tells a restarted upload where to continue.
_EVALUATION_STEP, _VIDEO_STEP = "eval_timesteps", "video_timesteps"
_EVALUATION_COLUMNS = ("eval_mean", "eval_std", "eval_capped")
_UPLOAD_SECONDS, _RETRY_SECONDS = 2.0, 30.0
_ROWS_AT_ONCE = 200
# Turn off the clients' telemetry and their uploads of code and machine details. A variable that the
# user has set keeps its value.
_DEFAULT_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # `serve` does the retrying
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_DISABLE_GIT": "true",
    "WANDB_DISABLE_CODE": "true",
    "WANDB_HOST": "atari-agent",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
    "WANDB_X_SAVE_REQUIREMENTS": "false",
}


class MlflowTracker:
    def __init__(self) -> None:
        import mlflow

        self._address = os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"
        if not self._address.startswith("sqlite:///"):
            return
        # A slow import. Done here, it does not use up the few seconds allowed for the last upload.
        import mlflow.store.tracking.sqlalchemy_store

        path = Path(self._address.removeprefix("sqlite:///").partition("?")[0])
        if not path.exists():
            # Build the database in a temporary folder. Built in place, it would be corrupted if
            # this process were killed, or if two runs created it at once.
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=path.parent) as folder:
                draft = Path(folder, path.name).absolute()
                mlflow.MlflowClient(f"sqlite:///{draft}").search_experiments()
                try:
                    path.hardlink_to(draft)  # unlike a rename, this never replaces a file
                except OSError:
                    if not path.exists():  # the file system has no hard links
                        draft.replace(path)

    def open(self, directory: Path, settings: dict[str, Any]) -> Metrics:
        """Find or create the tracked run. Returns the latest value that it has of each column."""
        from mlflow import MlflowClient, MlflowException

        self._client = client = MlflowClient(self._address)
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or _PROJECT
        try:
            if not client.get_experiment_by_name(name):
                client.create_experiment(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another run has just created it
                raise
        experiment = client.get_experiment_by_name(name).experiment_id
        tags = {_ID_TAG: run_id(directory, "mlflow")}
        found = client.search_runs([experiment], f"tags.{_ID_TAG} = '{tags[_ID_TAG]}'")
        run = found[0] if found else client.create_run(experiment, None, tags, directory.name)
        self._id = run.info.run_id
        client.update_run(self._id, status="RUNNING")
        self._log_settings({name: str(value) for name, value in settings.items()}, run.data)
        return run.data.metrics

    def _log_settings(self, settings: dict[str, str], logged: Any) -> None:
        """MLflow does not let a parameter change, so a changed setting is logged as a tag."""
        from mlflow.entities import Param, RunTag

        new = [Param(*item) for item in settings.items() if item[0] not in logged.params]
        latest = settings | logged.params | logged.tags
        changed = [RunTag(name, value) for name, value in settings.items() if value != latest[name]]
        self._client.log_batch(self._id, params=new, tags=changed)

    def log_rows(self, series: str, rows: Sequence[Metrics]) -> None:
        """Log `rows`. `series` names their step column.

        A row's step is sent last, so that a half-sent row counts as missing and is sent again.
        """
        from mlflow.entities import Metric

        metrics = []
        for row in rows:
            for name in sorted(row, key=lambda name: name == series):
                # MLflow refuses a name that is not a normalised relative path.
                valid = posixpath.normpath(name) == name and not name.startswith((".", "/"))
                key = name if valid else re.sub(r"[./]", "_", name)
                metrics.append(Metric(key, row[name], int(time.time() * 1000), int(row[series])))
        self._client.log_batch(self._id, metrics, synchronous=True)

    def log_video(self, step: int, path: Path) -> None:
        self._client.log_artifact(self._id, str(path), "videos")
        self.log_rows(_VIDEO_STEP, [{_VIDEO_STEP: step}])

    def finish(self, status: str) -> None:
        self._client.set_terminated(self._id, status)


class WandbTracker:
    """Uploads to Weights & Biases. It has the same methods as `MlflowTracker`."""

    def __init__(self) -> None:
        import wandb

        self._wandb = wandb
        wandb.setup()  # starts the client's local service

    def open(self, directory: Path, settings: dict[str, Any]) -> Metrics:
        self._run = run = self._wandb.init(
            id=run_id(directory, "wandb"),
            resume="allow",
            name=os.environ.get("WANDB_NAME") or directory.name,
            project=os.environ.get("WANDB_PROJECT") or _PROJECT,
            dir=os.environ.get("WANDB_DIR") or directory / FOLDER,
            # Console output, code and system statistics would be this process's, not the trainer's.
            settings=self._wandb.Settings(console="off", save_code=False, x_disable_stats=True),
        )
        run.config.update(settings, allow_val_change=True)
        run.define_metric("*", step_metric=STEP, step_sync=False)
        for name in _EVALUATION_COLUMNS:
            run.define_metric(name, step_metric=_EVALUATION_STEP, step_sync=False)
        # Offline there is no server to ask, so this file records the last step that was logged.
        self._file = directory / FOLDER / "wandb.json"
        self._logged = json.loads(self._file.read_text()) if self._file.exists() else {}
        return self._logged if run.offline else run.summary

    def log_rows(self, series: str, rows: Sequence[dict[str, Any]]) -> None:
        for row in rows:
            self._run.log(row)
        if self._run.offline:
            self._logged[series] = rows[-1][series]
            write_atomically(self._file, json.dumps(self._logged).encode())

    def log_video(self, step: int, path: Path) -> None:
        video = self._wandb.Video(str(path), format="mp4")
        self.log_rows(_VIDEO_STEP, [{"video": video, _VIDEO_STEP: step}])

    def finish(self, status: str) -> None:
        self._run.finish(exit_code=int(status == "FAILED"))
        self._wandb.teardown()


def run_id(directory: Path, tracker: str) -> str:
    """The run's id in a tracker. It is saved before it is used, so a crash cannot lose it.

    A second file records the id file's path. If that path leads to another existing file, this run
    directory is a copy, and gets a new id so that the two runs stay separate in the tracker.
    """
    path = directory / FOLDER / f"{tracker}.id"
    # Hidden, so that Ray does not copy it: the path in it is valid only on this machine.
    owner = path.with_name(f".{tracker}.owner")
    original = Path(os.fsdecode(owner.read_bytes())) if owner.exists() else path
    if not path.exists() or (original.exists() and not original.samefile(path)):
        path.with_suffix(".json").unlink(missing_ok=True)
        write_atomically(path, uuid.uuid4().hex.encode())
    write_atomically(owner, os.fsencode(path))
    return path.read_text().strip()


def rows_after(path: Path, step: float) -> list[Metrics]:
    """A log's rows after `step`, one per step, without cells that are empty, NaN or infinite."""
    rows = read_rows(path, tail_bytes=1 << 14)
    if not rows or rows[0][STEP] > step:
        has_rows = path.exists() and path.read_bytes().count(b"\n") > 1
        if not (rows := read_rows(path)) and has_rows:
            raise ValueError(f"{path} is not as the run wrote it")
    by_step = {row[STEP]: row for row in rows if row[STEP] > step}
    return [{n: cell for n, cell in row.items() if math.isfinite(cell)} for row in by_step.values()]


def _upload(tracker: MlflowTracker | WandbTracker, directory: Path, sent: Metrics) -> None:
    """Upload new progress rows, evaluations and videos. `sent` holds each kind's last sent step."""
    progress = rows_after(directory / PROGRESS, sent[STEP])
    evaluations = [
        {name: row[name] for name in _EVALUATION_COLUMNS if name in row}
        | {_EVALUATION_STEP: row[STEP]}
        for row in rows_after(directory / EVALUATIONS, sent[_EVALUATION_STEP])
    ]
    for series, rows in ((STEP, progress), (_EVALUATION_STEP, evaluations)):
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            tracker.log_rows(series, batch := rows[start : start + _ROWS_AT_ONCE])
            sent[series] = batch[-1][series]
    for path in sorted(directory.glob(f"videos/step-{'[0-9]' * 12}.mp4")):
        if (step := int(path.stem.removeprefix("step-"))) > sent[_VIDEO_STEP]:
            tracker.log_video(step, path)
            sent[_VIDEO_STEP] = step


def serve(channel: Connection, name: str, directory: Path, settings: dict[str, Any]) -> int:
    """Upload every few seconds, until `channel` gives the run's final status.

    Sends the trainer two kinds of message through `channel`: None once the tracker's client library
    has loaded, and an error text the first time that anything fails.
    """
    os.environ |= _DEFAULT_VARIABLES | dict(os.environ)
    tracker, sent, status, warned = None, None, None, False
    while True:
        try:
            if not tracker:
                tracker = MlflowTracker() if name == "mlflow" else WandbTracker()
                send(channel, None)
            if not sent:
                latest = tracker.open(directory, settings)
                sent = {key: latest.get(key, -1) for key in (STEP, _EVALUATION_STEP, _VIDEO_STEP)}
            _upload(tracker, directory, sent)
            if status:
                tracker.finish(status)
                return 0
        except Exception as error:
            traceback.print_exc(limit=0 if warned else None, chain=not warned)
            if not warned:
                send(channel, f"{type(error).__name__}: {error}".splitlines()[0][:300])
            if status:
                return 1
            sent, warned = None, True  # with `sent` None, the retry asks the tracker what it has
        if channel.poll(_UPLOAD_SECONDS if sent else _RETRY_SECONDS):
            status = receive(channel)[0]


if __name__ == "__main__":
    descriptor, tracker_name, run_directory, run_settings = enter_child()
    os.set_inheritable(descriptor, False)
    exit_code = serve(Connection(descriptor), tracker_name, Path(run_directory), run_settings)
    sys.stdout.flush()
    os._exit(exit_code)  # skips the client's exit handlers, which may wait for the network
