"""Keeping a live run and its directory in step: saving it, and going back to a checkpoint."""

from typing import Any

from agent.config.settings import Config
from agent.display.terminal import warn
from agent.interfaces import Algorithm, Metrics, State, Stateful
from agent.runs.checkpoint import Checkpoint, expecting_valid
from agent.runs.directory import RunDirectory
from agent.runs.logs import RunLogs
from agent.runs.segments import attach_segments, store_segments
from agent.runs.tally import Tally
from agent.training.alarms import Alarms
from envs.protocol import Spaces


class Records:
    """Call `begin` or `resume` first, and `close` at the end."""

    logs: RunLogs

    def __init__(
        self,
        config: Config,
        spaces: Spaces,
        directory: RunDirectory,
        algorithm: Algorithm[Any],
        sampler: Stateful,
    ) -> None:
        self._config, self._spaces, self._directory = config, spaces, directory
        self._policy = algorithm.policy
        self.tally, self.alarms = Tally(), Alarms(config, spaces.num_actions)
        self._parts: dict[str, Stateful] = {
            "algorithm": algorithm,
            "sampler": sampler,
            "tally": self.tally,
            "alarms": self.alarms,
        }

    def begin(self) -> None:
        # The checkpoint comes first, so that whatever else exists can always be resumed.
        self._directory.create()
        self._origin = self._config.load_path
        self._write_checkpoint({})
        self._open_files({})

    def resume(self, checkpoint: Checkpoint) -> None:
        with expecting_valid(checkpoint.path):
            saved = dict(checkpoint.training or {})
            saved["algorithm"] = attach_segments(checkpoint.path.parent, saved["algorithm"])
            self._policy.set_state(checkpoint.policy)
            for name, part in self._parts.items():
                part.set_state(saved[name])
            marks = {kind: int(count) for kind, count in saved["logs"].items()}
            self._origin = saved["origin"]
        if (best := self.tally.best) and not self._directory.checkpoint_path(best.steps).exists():
            self.tally.best = None  # pruned in favour of a later one that is now lost
        self._directory.continue_from(checkpoint)
        self._open_files(marks)

    def _open_files(self, marks: dict[str, int]) -> None:
        config = self._config
        self._directory.write_config(config, self._spaces, self._origin)
        version = f"NoFrameskip-v{0 if config.sticky else 4}" if config.atari else ""
        self.logs = RunLogs(self._directory.path, config.game_title + version, marks, warn)

    def save(self, closing_row: Metrics | None = None) -> None:
        """A run that had not stopped here would lack the `closing_row`, so resuming removes it."""
        marks = self.logs.mark()
        if closing_row:
            self.logs.write_progress(closing_row)
        self.logs.sync()
        self.tally.count_checkpoint()
        self._write_checkpoint(marks)
        self._directory.prune(self.tally.best.steps if self.tally.best else None)

    def _write_checkpoint(self, marks: dict[str, int]) -> None:
        steps = self.tally.steps
        training: State = {name: part.get_state() for name, part in self._parts.items()}
        training |= {"logs": marks, "origin": self._origin}
        path, policy = self._directory.checkpoint_path(steps), self._policy.get_state()
        training["algorithm"] = store_segments(path.parent, training["algorithm"])
        Checkpoint(path, self._config, self._spaces, steps, policy, training).write()

    def close(self) -> None:
        self.logs.close()
