"""Copying a run to MLflow or W&B. Each client has a process of its own, which reads the run's logs.

So training never waits for a tracker, and no client touches its threads, signals or random state.
"""

import contextlib
import time
from multiprocessing import Pipe
from pathlib import Path

from agent.config.feasibility import tracker_names
from agent.messages import warn
from agent.processes import reap, receive, send, spawn
from agent.tracking.tracker import FOLDER, Ending, Subject
from agent.training.callbacks.base import Callback
from agent.training.run import Run, StopReason

LAST_ROWS_SECONDS = 10.0  # the longest that the end of a run waits for a tracker's answer
_LOADING_SECONDS = 60.0  # a very short run ends before the client has been imported
_SIGNALLED_SECONDS = 3.0
_ENDINGS = {
    None: Ending.FAILED,
    StopReason.PAUSED: Ending.STOPPED,
    StopReason.SIGNALLED: Ending.STOPPED,
}


class Trackers(Callback):
    def __init__(self, track: str | None) -> None:
        self._waiting = tracker_names(track)
        self._uploaders: list[_Uploader] = []

    def on_start(self, run: Run) -> None:
        while self._waiting:  # a recovery starts none again
            name = self._waiting.pop(0)
            try:
                self._uploaders.append(_Uploader(name, run))
            except OSError as error:
                warn(f"cannot start tracking with {name}: {error}.")

    def on_checkpoint(self, run: Run, path: Path) -> None:
        for uploader in self._uploaders:
            uploader.warn_of_trouble()

    def on_end(self, run: Run) -> None:
        hurried = run.stop_reason is StopReason.SIGNALLED
        with contextlib.ExitStack() as closing:
            for uploader in self._uploaders:
                closing.callback(uploader.close)
                uploader.finish(_ENDINGS.get(run.stop_reason, Ending.FINISHED))
            for uploader in () if hurried else self._uploaders:
                uploader.wait_until_loaded()
            deadline = time.monotonic() + (_SIGNALLED_SECONDS if hurried else LAST_ROWS_SECONDS)
            for uploader in self._uploaders:
                uploader.wait(deadline)


class _Uploader:
    """Our side of `agent.tracking.uploader`."""

    def __init__(self, name: str, run: Run) -> None:
        directory = run.directory.resolve()
        subject = Subject(name, str(directory), run.config.saved_settings(run.spaces.pixels))
        self._name, self._log = name, run.directory / FOLDER / f"{name}.log"
        self._log.parent.mkdir(exist_ok=True)
        self._loaded_by = time.monotonic() + _LOADING_SECONDS
        self._channel, theirs = Pipe()
        with theirs, self._log.open("wb") as log:
            setup = [theirs.fileno(), subject]
            module = "agent.tracking.uploader"
            self._process = spawn(module, [theirs.fileno()], setup, log.fileno())

    def warn_of_trouble(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while self._channel.poll():
                self._loaded_by = 0.0
                if trouble := receive(self._channel)[0]:
                    warn(
                        f"tracking with {self._name} failed, which leaves the run alone: {trouble}"
                    )

    def wait_until_loaded(self) -> None:
        self._channel.poll(max(0.0, self._loaded_by - time.monotonic()))

    def finish(self, ending: Ending) -> None:
        with contextlib.suppress(OSError):
            send(self._channel, ending)

    def wait(self, deadline: float) -> None:
        reap(self._process, max(0.0, deadline - time.monotonic()))
        if status := self._process.returncode:
            self.warn_of_trouble()
            cause = "did not answer in time" if status < 0 else f"failed (see {self._log})"
            warn(
                f"{self._name} {cause}, so it may lack part of the run. "
                "The same command sends the rest, also once the run has finished."
            )

    def close(self) -> None:
        reap(self._process, 0)
        self._channel.close()
