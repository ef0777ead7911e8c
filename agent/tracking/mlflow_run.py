"""A run in MLflow, at MLFLOW_TRACKING_URI or else in mlflow.db of the working directory."""

import contextlib
import fcntl
import importlib
import os
import posixpath
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from agent.tracking.tracker import PROJECT, VIDEO_STEP, Ending, Row, Subject

_SQLITE = "sqlite:///"
_ADDRESS = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
_ID_TAG = "atari_agent_id"
_STATUSES = {Ending.FINISHED: "FINISHED", Ending.STOPPED: "KILLED", Ending.FAILED: "FAILED"}


def prepare() -> None:
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")  # the uploader retries
    if _ADDRESS.startswith(_SQLITE):
        importlib.import_module("mlflow.store.tracking.sqlalchemy_store")  # it takes seconds
        _create_store(Path(_ADDRESS.removeprefix(_SQLITE).partition("?")[0]))


class TrackedRun:
    def __init__(self, subject: Subject) -> None:
        self._client = client = MlflowClient(_ADDRESS)
        experiment, ours = self._experiment(), subject.lasting_id()
        found = client.search_runs([experiment], f"tags.{_ID_TAG} = '{ours}'")
        if not found:
            found = [client.create_run(experiment, tags={_ID_TAG: ours}, run_name=subject.name)]
        self._id, self._had = found[0].info.run_id, found[0].data
        client.update_run(self._id, status="RUNNING")
        self._log_settings({name: str(value) for name, value in subject.settings.items()})

    def _experiment(self) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or PROJECT
        if not self._client.get_experiment_by_name(name):
            try:
                self._client.create_experiment(name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another run of a sweep made it
                    raise
        return str(self._client.get_experiment_by_name(name).experiment_id)

    def _log_settings(self, settings: dict[str, str]) -> None:
        """MLflow lets no parameter change, so the later value of one is a tag."""
        first, tags = self._had.params, self._had.tags
        new = [Param(name, value) for name, value in settings.items() if name not in first]
        changed = [
            RunTag(name, value)
            for name, value in settings.items()
            if tags.get(name, first.get(name, value)) != value
        ]
        self._client.log_batch(self._id, params=new, tags=changed)

    def last_step(self, series: str) -> float:
        return float(self._had.metrics.get(series, -1))

    def log_rows(self, series: str, rows: Sequence[Row]) -> None:
        """A row's step goes last, so that a row which arrived in part is sent again."""
        now = int(time.time() * 1000)
        metrics = [
            Metric(_metric_name(name), row[name], now, int(row[series]))
            for row in rows
            for name in sorted(row, key=series.__eq__)
        ]
        self._client.log_batch(self._id, metrics, synchronous=True)

    def log_video(self, step: int, path: Path) -> None:
        self._client.log_artifact(self._id, str(path), "videos")
        self.log_rows(VIDEO_STEP, [{VIDEO_STEP: step}])

    def finish(self, ending: Ending) -> None:
        self._client.set_terminated(self._id, _STATUSES[ending])


def _create_store(path: Path) -> None:
    """Whole or not at all: MLflow's own set-up survives neither a kill nor a second process."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=path.parent) as folder:
            draft = Path(folder, path.name).absolute()
            MlflowClient(f"{_SQLITE}{draft}").search_experiments()
            with path.with_name(f".{path.name}.lock").open("ab") as lock:
                with contextlib.suppress(OSError):  # not every file system has locks
                    fcntl.flock(lock, fcntl.LOCK_EX)
                if not path.exists():
                    draft.replace(path)


def _metric_name(name: str) -> str:
    """MLflow refuses a name that is not a plain relative path."""
    plain = posixpath.normpath(name) == name and not name.startswith((".", "/"))
    return name if plain else re.sub(r"[./]", "_", name)
