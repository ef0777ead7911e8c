"""The Ray actor that trains whole runs, in a temporary folder of its node."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from agent.experience.ray.cluster import build_identity, restore_proxies
from agent.study.jobs import Outcome, output_path
from agent.study.mirror import Change, Mirror, apply_changes
from agent.study.process import TrainProcess

_REPORT_SECONDS = 2.0


class Report(NamedTuple):
    changes: list[Change]
    output: bytes  # what the run has printed since the last report
    outcome: Outcome | None  # once it has ended, and all of its files have been reported


class RemoteTrainer:
    """For each run: `begin`, `receive` what exists of it, `train`, then `report` to the end."""

    def __init__(self) -> None:
        restore_proxies()
        self._process: TrainProcess | None = None

    def begin(self, name: str) -> dict[str, str]:
        self._process = self._process or TrainProcess()  # it starts up while the files arrive
        self._folder = Path(tempfile.mkdtemp(prefix="atari-agent-"))
        self._directory = self._folder / name
        return build_identity()

    def receive(self, changes: list[Change]) -> None:
        apply_changes(self._directory, changes)

    def train(self, arguments: list[str], config: bytes | None) -> None:
        """`config` is the content of the file that --config names."""
        assert self._process
        if config is not None:
            (self._folder / "settings.toml").write_bytes(config)
            arguments = [*arguments, f"--config={self._folder / 'settings.toml'}"]
        self._mirror, self._printed = Mirror(self._directory), 0
        self._outcome: Outcome | None = None
        self._mirror.assume_copied()
        output_path(self._directory).touch()
        self._process.train(self._directory, arguments)

    def report(self, stop: bool) -> Report:
        assert self._process
        if self._outcome is None and self._mirror.caught_up:
            if stop:
                self._process.stop()
            self._outcome = self._process.outcome(_REPORT_SECONDS)
        changes = self._mirror.next_batch()
        with output_path(self._directory).open("rb") as file:
            file.seek(self._printed)
            self._printed += len(output := file.read())
        if self._outcome is None or not self._mirror.caught_up:
            return Report(changes, output, None)
        shutil.rmtree(self._folder)
        return Report(changes, output, self._outcome)
