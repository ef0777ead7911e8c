"""Building a run's parts around its loop, and building them again when a worker is lost."""

import contextlib
import dataclasses

from agent.algorithms.learner import Learner
from agent.algorithms.runtime import SamplerMaker
from agent.backend.threads import ThreadPool
from agent.config.learners import learner_of
from agent.display import summaries
from agent.display.scene import SceneMaker
from agent.display.spectators import SpectatorGroup
from agent.display.terminal import say
from agent.display.viewer import Viewer
from agent.errors import NotFinite, RunFailure, WorkerFailure
from agent.experience.ray.cluster import check_cluster
from agent.interfaces import Sampler, Stateful
from agent.messages import detail, note, warn
from agent.playing.transfer import transfer, wrapper_states_for
from agent.plugins import blaming_if_plugin
from agent.signals import StopSignals
from agent.storage.checkpoint import Checkpoint, expecting_valid
from agent.storage.directory import RunDirectory
from agent.training.blame import blaming_learner
from agent.training.callbacks import Callback
from agent.training.callbacks.alarms import Alarms
from agent.training.callbacks.evaluation import PeriodicEvaluation
from agent.training.callbacks.progress import ProgressDisplay, restore_progress
from agent.training.callbacks.videos import Videos
from agent.training.continuation import rounding_warning
from agent.training.demonstration import Demonstration
from agent.training.loop import TrainingLoop
from agent.training.records import Records
from agent.training.run import Run, StopReason

MAX_RECOVERIES = 3


class Assembly:
    def __init__(
        self,
        run: Run,
        directory: RunDirectory,
        user_callbacks: Callback,
        trackers: Callback,
        signals: StopSignals,
        resources: contextlib.ExitStack,
    ) -> None:
        self._run, self._directory, self._user_callbacks = run, directory, user_callbacks
        self._trackers, self._signals, self._resources = trackers, signals, resources
        self._playing = resources.enter_context(contextlib.ExitStack())
        self._viewer: Viewer | None = None

    def train(self, checkpoint: Checkpoint | None, donor: Checkpoint | None) -> StopReason:
        """From the run's own `checkpoint`, from the agent of `donor`, or from nothing."""
        config, spaces = self._run.config, self._run.spaces
        if config.ray_address:
            check_cluster(config.ray_address)
        runtime = learner_of(config).runtime
        games = runtime.start_envs(config, spaces, self._playing, config.ray_workers)
        self._choose_device(checkpoint)
        learner = self._build_learner(donor, new=not checkpoint)
        say(summaries.training_plan(self._run.config, spaces, self._directory.path))
        detail(f"settings: {self._run.config.saved_settings(spaces.pixels)}")
        if config.view:
            self._open_window(learner)
        recoveries = 0
        while True:
            try:
                return self._attempt(learner, games, checkpoint, donor)
            except WorkerFailure as failure:
                self._playing.close()
                if (recoveries := recoveries + 1) > MAX_RECOVERIES:
                    raise RunFailure(
                        f"{failure}; giving up after {MAX_RECOVERIES} recoveries."
                    ) from None
                warn(f"{failure}; recovering ({recoveries} of {MAX_RECOVERIES}).")
                checkpoint, self._run.stop_requested = self._directory.newest(), False
                games = runtime.start_envs(config, spaces, self._playing, None)

    def _choose_device(self, checkpoint: Checkpoint | None) -> None:
        config = self._run.config
        device = learner_of(config).runtime.start_device(config, self._resources)
        before = checkpoint.config.device if checkpoint else "auto"
        if config.device == "auto" and before not in ("auto", device):
            warn(rounding_warning("device", before, device))
        self._run.config = dataclasses.replace(config, device=device)

    def _build_learner(self, donor: Checkpoint | None, new: bool) -> Learner:
        config = self._run.config
        self._threads = ThreadPool(min(config.threads or 1, config.shard_count))
        self._resources.callback(self._threads.close)
        with blaming_if_plugin(config.alg):
            learner: Learner = learner_of(config)(config, self._run.spaces, self._threads)
        if donor:
            with expecting_valid(donor.path):
                fresh = learner.policy.get_state()
                learner.policy.set_state(transfer(donor, config, self._run.spaces, fresh, note))
        if new:
            with blaming_learner(config, "begin"):
                learner.begin()
        return learner

    def _scenes(self) -> SceneMaker:
        spaces = self._run.spaces
        return SceneMaker(self._run.config.game_title, spaces.action_names, color=spaces.color)

    def _open_window(self, learner: Learner) -> None:
        config, spaces = self._run.config, self._run.spaces
        self._viewer = Viewer(self._scenes())
        self._resources.callback(self._viewer.close)
        if not learner.runtime.shows_its_envs(config):
            demonstration = Demonstration(config, spaces, learner.policy, self._viewer)
            self._resources.callback(demonstration.close)

    def _attempt(
        self,
        learner: Learner,
        games: SamplerMaker,
        checkpoint: Checkpoint | None,
        donor: Checkpoint | None,
    ) -> StopReason:
        """Our own callbacks last for one attempt; trackers and a user's last through all."""
        run, user = self._run, self._user_callbacks
        alarms = Alarms(run.config, run.spaces.num_actions)
        videos = [Videos(self._scenes())] if run.config.save_video_interval else []
        sampler = games(learner.policy, self._threads, SpectatorGroup(self._viewer, *videos))
        evaluation = PeriodicEvaluation(learner.policy, sampler, self._signals)
        own = [alarms, *videos, ProgressDisplay(), evaluation]
        parts: dict[str, Stateful] = {"alarms": alarms, "callbacks": user}
        records = Records(run, self._directory, learner, sampler, parts)
        if checkpoint:
            self._resume(checkpoint, records, sampler)
        else:
            if donor and any(states := wrapper_states_for(run.config.games, donor)):
                sampler.set_wrapper_states(states)
            records.begin()
        callbacks = [self._trackers, *own, user]
        loop = TrainingLoop(run, learner, sampler, records, callbacks, self._signals)
        try:
            with (
                contextlib.closing(records),
                self._signals.deferred(),
                contextlib.ExitStack() as ends,
            ):
                for callback in own:
                    ends.callback(callback.on_end, run)
                return loop.train()
        except NotFinite as error:
            raise NotFinite(
                f"training diverged at step {sampler.steps:,}: {error}. Try a lower --lr."
            ) from None

    def _resume(self, checkpoint: Checkpoint, records: Records, sampler: Sampler) -> None:
        config = self._run.config
        with blaming_learner(config, "schedules"):
            say(summaries.resuming(checkpoint.agent_steps, checkpoint.config, config))
        with restore_progress() as sampler.on_restore:
            records.resume(checkpoint)
        if sampler.envs_not_restored:
            warn(
                f"{config.game_title} cannot be restored: {sampler.envs_not_restored} games "
                "did not repeat themselves and start fresh episodes, so the resume is not exact."
            )
