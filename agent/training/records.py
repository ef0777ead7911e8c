"""Saving a run to its directory, and restoring it from a checkpoint."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from agent.algorithms.learner import Learner
from agent.config.settings import Config
from agent.interfaces import FinishedEpisode, Metrics, Sampler, State, Stateful
from agent.messages import warn
from agent.plugins import blaming_if_plugin
from agent.scores.best import Score, Stretch
from agent.storage.checkpoint import Checkpoint, expecting_valid
from agent.storage.config_file import write_config
from agent.storage.directory import RunDirectory
from agent.storage.finding import KEPT, checkpoint_name
from agent.storage.logs import Marks, RunLogs, marks_as_state, saved_marks
from agent.storage.segments import attach_segments, store_segments
from agent.training.run import Run
from envs.wrapper_state import states_as_array, states_from_array


class Records:
    """Writes a run's checkpoints, logs and best agent. Call `begin` or `resume`, later `close`."""

    logs: RunLogs

    def __init__(
        self,
        run: Run,
        directory: RunDirectory,
        learner: Learner,
        sampler: Sampler,
        parts: Mapping[str, Stateful],
    ) -> None:
        """`parts` are further objects to save, such as callbacks, by their key in a checkpoint."""
        self._run, self._directory, self._learner = run, directory, learner
        self._sampler, self._parts = sampler, {"tally": run.stats, "sampler": sampler, **parts}
        self._stretch = Stretch()
        self._best: Score | None = None

    def begin(self) -> None:
        # Write a checkpoint before any log, so that the directory can be resumed after any crash.
        self._directory.create()
        self._write_checkpoint({})
        self._open_files({}, self._run.config)

    def resume(self, checkpoint: Checkpoint) -> None:
        run = self._run
        with expecting_valid(checkpoint.path):
            saved = checkpoint.training or {}
            own = attach_segments(checkpoint.path.parent, saved["algorithm"])
            self._learner.policy.set_state(checkpoint.policy)
            with blaming_if_plugin(run.config.alg, "set_state"):
                self._learner.set_state(own)
            for name, part in self._parts.items():
                part.set_state(saved[name])
            run.logged = {name: float(text) for name, text in saved["logged"].items()}
            marks = saved_marks(saved)
            self._stretch = Stretch(**saved["stretch"])
        self._open_files(marks, checkpoint.config)
        self._directory.continue_from(checkpoint)
        self._best = self._directory.best_score()
        # A missing or empty log has been started again, so save a checkpoint that matches it.
        if self.logs.restarted:
            self.save()

    def _open_files(self, marks: Marks, earlier: Config) -> None:
        config, pixels, path = self._run.config, self._run.spaces.pixels, self._directory.path
        version = f"NoFrameskip-v{0 if config.sticky else 4}" if config.atari else ""
        settings = config.saved_settings(pixels)
        self.logs = RunLogs(path, config.game_title + version, settings, marks, warn)
        write_config(path, config, earlier, pixels, self._run.identity.load_path, warn)
        self._run.identity.write(path)

    def save(self, closing_row: Metrics | None = None) -> Path:
        """Save a checkpoint. `closing_row` is added to progress.csv, and removed on resume."""
        self._directory.check_claim()
        marks = self.logs.mark()
        if closing_row:
            self.logs.write_progress(closing_row)
        self.logs.sync()
        path = self._write_checkpoint(marks)
        self._directory.prune()
        return path

    def check_learner(self) -> None:
        """Fail now if the learner's state cannot be saved, and not at the next checkpoint."""
        with blaming_if_plugin(self._run.config.alg, "get_state"):
            self._learner.get_state()

    def judge_by_episodes(self, episodes: Sequence[FinishedEpisode]) -> None:
        """Keep track of the best agent. Call it after each update, with the episodes that ended."""
        run, stretch = self._run, self._stretch
        stretch.add(episodes)
        if score := stretch.score(run.steps, run.config.envs_at_once):
            if stretch.agent:
                self._keep_if_best(stretch.steps, stretch.agent, score)
            self._stretch = Stretch(run.steps, self._agent())

    def judge_by_evaluation(self, mean: float) -> None:
        self._keep_if_best(self._run.steps, self._agent(), Score(mean, evaluated=True))

    def _keep_if_best(self, steps: int, agent: State, score: Score) -> None:
        if not self._best or score.mean > self._best.mean:
            self._directory.check_claim()
            self._write(self._directory.best_path, steps, agent, score=score)
            self._best = score

    def keep_agent(self) -> None:
        self._directory.check_claim()
        path = self._directory.path / KEPT / checkpoint_name(self._run.steps)
        path.parent.mkdir(exist_ok=True)
        self._write(path, self._run.steps, self._agent())

    def _agent(self) -> State:
        """The parts of the agent that training changes: the policy, and the wrappers' state."""
        with blaming_if_plugin(self._run.config.alg, "get_state"):
            policy = self._learner.policy.get_state()
        return {"policy": policy, "wrappers": states_as_array(self._sampler.get_wrapper_states())}

    def _write(
        self,
        path: Path,
        steps: int,
        agent: State,
        training: State | None = None,
        score: Score | None = None,
    ) -> None:
        run = self._run
        Checkpoint(
            path,
            run.config,
            run.spaces,
            steps,
            agent["policy"],
            training,
            wrapper_states=tuple(states_from_array(agent["wrappers"])),
            code=run.identity.code,
            score=score,
        ).write()

    def _write_checkpoint(self, marks: Marks) -> Path:
        run, path = self._run, self._directory.checkpoint_path(self._run.steps)
        training: State = {name: part.get_state() for name, part in self._parts.items()}
        with blaming_if_plugin(run.config.alg, "get_state"):
            own = self._learner.get_state()
        training |= marks_as_state(marks) | {
            "algorithm": store_segments(path.parent, own),
            "logged": {name: str(value) for name, value in run.logged.items()},  # JSON has no NaN
            "last_step": run.config.budget_end,
            "given": sorted(run.given),
            "identity": run.identity.get_state(),
            "stretch": vars(self._stretch),
        }
        self._write(path, run.steps, self._agent(), training)
        return path

    def close(self) -> None:
        self.logs.close()
