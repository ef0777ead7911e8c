"""Keeping a live run and its directory in step: saving it, and going back to a checkpoint."""

from collections.abc import Mapping
from pathlib import Path

from agent.algorithms.learner import Learner
from agent.config.settings import Config
from agent.display.terminal import warn
from agent.interfaces import Metrics, Sampler, State, Stateful
from agent.storage.checkpoint import KEPT, Checkpoint, checkpoint_name, expecting_valid
from agent.storage.config_file import write_config
from agent.storage.directory import RunDirectory
from agent.storage.logs import Marks, RunLogs, marks_as_state, saved_marks
from agent.storage.segments import attach_segments, store_segments
from agent.training.blame import blaming_learner
from agent.training.run import Run


class Records:
    """Call `begin` or `resume` first, and `close` at the end."""

    logs: RunLogs

    def __init__(
        self,
        run: Run,
        directory: RunDirectory,
        learner: Learner,
        sampler: Sampler,
        parts: Mapping[str, Stateful],
    ) -> None:
        """`parts` is whatever else has state, by its key in a checkpoint."""
        self._run, self._directory, self._learner = run, directory, learner
        self._sampler, self._parts = sampler, {"tally": run.stats, "sampler": sampler, **parts}

    def begin(self) -> None:
        # The checkpoint comes first, so that whatever else exists can always be resumed.
        self._directory.create()
        self._write_checkpoint({})
        self._open_files({}, self._run.config)

    def resume(self, checkpoint: Checkpoint) -> None:
        run, stats = self._run, self._run.stats
        with expecting_valid(checkpoint.path):
            saved: State = {"callbacks": {}, "logged": {}} | (checkpoint.training or {})
            own = attach_segments(checkpoint.path.parent, saved["algorithm"])
            self._learner.policy.set_state(checkpoint.policy)
            with blaming_learner(run.config, "set_state"):
                self._learner.set_state(own)
            for name, part in self._parts.items():
                part.set_state(saved[name])
            run.logged = {name: float(text) for name, text in saved["logged"].items()}
            marks = saved_marks(saved)
        # One may have been pruned in favour of a later checkpoint that is now lost.
        path_of = self._directory.checkpoint_path
        stats.candidates = [each for each in stats.candidates if path_of(each.steps).exists()]
        self._open_files(marks, checkpoint.config)
        self._directory.continue_from(checkpoint)
        if self.logs.restarted:  # or the new log would be taken for a changed one after a crash
            self.save()

    def _open_files(self, marks: Marks, earlier: Config) -> None:
        config, pixels, path = self._run.config, self._run.spaces.pixels, self._directory.path
        version = f"NoFrameskip-v{0 if config.sticky else 4}" if config.atari else ""
        settings = config.saved_settings(pixels)
        self.logs = RunLogs(path, config.game_title + version, settings, marks, warn)
        write_config(path, config, earlier, pixels, self._run.identity.load_path, warn)
        self._run.identity.write(path)

    def save(self, closing_row: Metrics | None = None) -> Path:
        """A run that had not stopped here would lack the `closing_row`, so resuming removes it."""
        marks, stats = self.logs.mark(), self._run.stats
        if closing_row:
            self.logs.write_progress(closing_row)
        self.logs.sync()
        stats.count_checkpoint()
        path = self._write_checkpoint(marks)
        self._directory.prune(keep=[each.steps for each in stats.candidates])
        return path

    def keep_agent(self) -> None:
        run, policy = self._run, self._learner.policy.get_state()
        path = self._directory.path / KEPT / checkpoint_name(run.steps)
        path.parent.mkdir(exist_ok=True)
        wrappers = self._sampler.get_wrapper_state()
        Checkpoint(path, run.config, run.spaces, run.steps, policy, wrapper_state=wrappers).write()

    def _write_checkpoint(self, marks: Marks) -> Path:
        run, path = self._run, self._directory.checkpoint_path(self._run.steps)
        training: State = {name: part.get_state() for name, part in self._parts.items()}
        with blaming_learner(run.config, "get_state"):
            own, policy = self._learner.get_state(), self._learner.policy.get_state()
        training |= marks_as_state(marks) | {
            "algorithm": store_segments(path.parent, own),
            "logged": {name: str(value) for name, value in run.logged.items()},  # JSON has no NaN
            "given": sorted(run.config.given),
            "identity": run.identity.get_state(),
        }
        wrappers = self._sampler.get_wrapper_state()
        Checkpoint(
            path, run.config, run.spaces, run.steps, policy, training, wrapper_state=wrappers
        ).write()
        return path

    def close(self) -> None:
        self.logs.close()
