"""Starts and stops an uploading process (agent/tracking.py) for each tracker that --track names."""

import contextlib
import time
from multiprocessing import Pipe
from pathlib import Path

from agent.config.feasibility import tracker_names
from agent.messages import warn
from agent.processes import reap, receive, send, spawn
from agent.tracking import FOLDER
from agent.training.callbacks import Callback
from agent.training.run import Run, StopReason

LAST_ROWS_SECONDS = 10.0  # how long the end of a run waits for the last upload
_AFTER_SIGNAL_SECONDS = 3.0
_LOADING_SECONDS = 60.0  # how long a very short run waits for the tracker's client to be imported
_STATUSES = {None: "FAILED", StopReason.PAUSED: "KILLED", StopReason.SIGNALLED: "KILLED"}


class Trackers(Callback):
    def __init__(self, track: str | None) -> None:
        self._not_started = tracker_names(track)
        self._uploaders: list[_Uploader] = []

    def on_start(self, run: Run) -> None:
        while self._not_started:  # this hook is called again after a worker has been replaced
            name = self._not_started.pop(0)
            try:
                self._uploaders.append(_Uploader(name, run))
            except OSError as error:
                warn(f"cannot start tracking with {name}: {error}.")

    def on_checkpoint(self, run: Run, path: Path) -> None:
        for uploader in self._uploaders:
            uploader.report_failure()

    def on_end(self, run: Run) -> None:
        signalled = run.stop_reason is StopReason.SIGNALLED
        with contextlib.ExitStack() as closing:
            for uploader in self._uploaders:
                closing.enter_context(uploader.channel)
                closing.callback(reap, uploader.process, 0)
                with contextlib.suppress(OSError):
                    send(uploader.channel, _STATUSES.get(run.stop_reason, "FINISHED"))
            for uploader in () if signalled else self._uploaders:
                uploader.channel.poll(max(0.0, uploader.loaded_by - time.monotonic()))
            seconds = _AFTER_SIGNAL_SECONDS if signalled else LAST_ROWS_SECONDS
            deadline = time.monotonic() + seconds
            for uploader in self._uploaders:
                uploader.wait(deadline)


class _Uploader:
    def __init__(self, name: str, run: Run) -> None:
        self._name, self._log = name, run.directory / FOLDER / f"{name}.log"
        self._log.parent.mkdir(exist_ok=True)
        self.loaded_by = time.monotonic() + _LOADING_SECONDS
        self.channel, child_end = Pipe()
        with child_end, self._log.open("wb") as log:
            settings = run.config.saved_settings(run.spaces.pixels)
            setup = [child_end.fileno(), name, str(run.directory.resolve()), settings]
            self.process = spawn("agent.tracking", [child_end.fileno()], setup, log.fileno())

    def report_failure(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while self.channel.poll():
                self.loaded_by = 0.0  # the client has loaded or failed, so stop waiting for it
                if failure := receive(self.channel)[0]:
                    warn(f"tracking with {self._name} failed; training is not affected: {failure}")

    def wait(self, deadline: float) -> None:
        reap(self.process, max(0.0, deadline - time.monotonic()))
        if status := self.process.returncode:
            self.report_failure()
            cause = "did not answer in time" if status < 0 else f"failed (see {self._log})"
            warn(
                f"{self._name} {cause}, so it may lack part of the run. "
                "Repeat the command to send the rest, even if the run has finished."
            )
