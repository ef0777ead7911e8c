"""One invocation of `train`: find the run, check it, build its parts, and run the loop."""

import contextlib
import dataclasses
import time
from collections.abc import Iterable
from pathlib import Path

from agent.algorithms.learner import Learner
from agent.algorithms.runtime import SamplerMaker
from agent.config.feasibility import check_training
from agent.config.files import preset_names, read_preset
from agent.config.learners import builds_on, learner_name, learner_of
from agent.config.resolve import Request
from agent.display import summaries
from agent.display.scene import SceneMaker
from agent.display.spectators import SpectatorGroup
from agent.display.terminal import say
from agent.display.video import check_recordable
from agent.display.viewer import TrainingViewer
from agent.errors import BadInput, NotFinite, RunFailure, WorkerFailure
from agent.experience.ray.cluster import check_cluster
from agent.interfaces import Sampler, Stateful
from agent.machine import usable_cores
from agent.messages import detail, note, warn
from agent.playing.transfer import transfer, wrapper_states_for
from agent.plugins import blaming_if_plugin, is_importable
from agent.signals import StopSignals
from agent.storage.checkpoint import Checkpoint, expecting_valid
from agent.storage.directory import RunDirectory
from agent.storage.logs import saved_marks, verify_logs
from agent.training.budget import with_timed_budget
from agent.training.callbacks import Callback
from agent.training.callbacks.alarms import Alarms
from agent.training.callbacks.evaluation import PeriodicEvaluation
from agent.training.callbacks.progress import ProgressDisplay, restore_progress
from agent.training.callbacks.trackers import Trackers
from agent.training.callbacks.user import UserCallbacks
from agent.training.callbacks.videos import Videos
from agent.training.continuation import (
    continue_run,
    named_plugins,
    outlived_defaults,
    rounding_warning,
)
from agent.training.demonstration import Demonstration, LearningCurve
from agent.training.loop import TrainingLoop
from agent.training.outputs import check_outputs, save_outputs
from agent.training.records import Records
from agent.training.run import Run, StopReason
from agent.training.starting import flags_from_agent, new_learner, new_run, run_path
from envs.protocol import split_list

MAX_RECOVERIES = 3


def train(request: Request, signals: StopSignals, callbacks: Iterable[object] = ()) -> Run:
    """Start the run, or resume it. `callbacks` run after the callbacks that --callback names."""
    started, request = time.monotonic(), dataclasses.replace(request, cores=usable_cores())
    with contextlib.ExitStack() as ends:
        directory = RunDirectory(
            run_path(request), warn, request.typed.get("allow_unlocked", False)
        )
        ends.callback(directory.close)
        checkpoint, loaded = directory.open(), None
        if checkpoint:
            if "minutes" in request.typed:
                request = request.with_flags(num_timesteps=checkpoint.config.num_timesteps)
            run = _resumed_run(request, checkpoint, directory.path)
        else:
            config, spaces, loaded = new_run(request)
            if loaded and (flags := flags_from_agent(config, spaces)):
                note(f"to go on from the loaded agent, the run has {flags}.")
            run = Run(config, spaces, directory.path)
        trackers = Trackers(run.config.track)
        _check(run)
        user_callbacks = UserCallbacks([*split_list(run.config.callback), *callbacks])
        if run.config.minutes:
            run = with_timed_budget(run, request, checkpoint, started)
        ends.callback(trackers.on_end, run)  # waits for the uploads after the files are saved
        run.stop_reason = run.reason_to_stop()
        if run.stop_reason is None:
            if checkpoint:
                with expecting_valid(checkpoint.path):
                    verify_logs(directory.path, saved_marks(checkpoint.training or {}))
            run.trained = True
            with contextlib.ExitStack() as resources:
                resources.callback(user_callbacks.on_end, run)
                trainer = _Trainer(run, directory, user_callbacks, trackers, signals, resources)
                run.stop_reason = trainer.train(checkpoint, loaded)
        else:
            trackers.on_start(run)  # the run is over, but --track can have rows left to upload
        if run.stop_reason is not StopReason.SIGNALLED:
            save_outputs(run.config, directory.path)
    return run


def _resumed_run(request: Request, checkpoint: Checkpoint, directory: Path) -> Run:
    resumed = continue_run(request, checkpoint)
    run = Run(resumed.config, resumed.spaces, directory, resumed.identity)
    run.given = resumed.given
    if outlived := outlived_defaults(request, resumed):
        note(f"the run keeps its own settings: {', '.join(outlived)}.")
    for message in resumed.warnings:
        warn(message)
    with expecting_valid(checkpoint.path):
        run.stats.set_state((checkpoint.training or {})["tally"])
    return run


def _check(run: Run) -> None:
    config = run.config
    check_training(config, run.spaces)
    # A resumed run can name a preset that has since been removed from agent/presets.
    shipped = config.preset and config.preset in preset_names()
    tuned_for = learner_name(read_preset(str(config.preset))) if shipped else config.alg
    if not builds_on(config.alg, tuned_for):
        warn(f"preset {config.preset} is tuned for {tuned_for}; check its --lr for {config.alg}.")
    check_outputs(config, run.directory)
    if config.save_video_interval:
        check_recordable(Path("clip.mp4"))
    if config.ray_address:
        config.game_spec().check_importable("Ray")
        for setting, name in named_plugins(config).items():
            if not is_importable(name):
                raise BadInput(
                    f"Ray's workers must import the {setting}, and {name} exists only in this "
                    "process. Move it to a module, or leave ray_address out."
                )


class _Trainer:
    """Builds the learner, environments and callbacks, trains, and recovers if a worker fails."""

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
        self._envs = resources.enter_context(contextlib.ExitStack())
        self._viewer: TrainingViewer | None = None

    def train(self, checkpoint: Checkpoint | None, loaded: Checkpoint | None) -> StopReason:
        """Resume from `checkpoint`, or start a new run, from the `loaded` agent if there is one."""
        config, spaces = self._run.config, self._run.spaces
        if config.ray_address:
            check_cluster(config.ray_address)
        runtime = learner_of(config).runtime
        make_sampler = runtime.start_envs(config, spaces, self._envs, config.ray_workers)
        self._choose_device(checkpoint)
        learner = self._build_learner(loaded, new=not checkpoint)
        say(summaries.training_plan(self._run.config, spaces, self._directory.path))
        detail(f"settings: {self._run.config.saved_settings(spaces.pixels)}")
        if config.view:
            self._viewer = TrainingViewer(self._scenes(), config.step_seconds)
            self._resources.callback(self._viewer.close)
        recoveries = 0
        while True:
            try:
                return self._attempt(learner, make_sampler, checkpoint, loaded)
            except WorkerFailure as failure:
                self._envs.close()
                if (recoveries := recoveries + 1) > MAX_RECOVERIES:
                    raise RunFailure(
                        f"{failure}; giving up after {MAX_RECOVERIES} recoveries."
                    ) from None
                warn(f"{failure}; recovering ({recoveries} of {MAX_RECOVERIES}).")
                checkpoint, self._run.stop_requested = self._directory.newest(), False
                # A Ray cluster can lose a machine, so count again how many workers will fit.
                make_sampler = runtime.start_envs(config, spaces, self._envs, actors=None)

    def _choose_device(self, checkpoint: Checkpoint | None) -> None:
        """Record which device `auto` turns out to be, which only TensorFlow can say."""
        config = self._run.config
        device = learner_of(config).runtime.start_device(config, self._resources)
        before = checkpoint.config.device if checkpoint else "auto"
        if config.device == "auto" and before not in ("auto", device):
            warn(rounding_warning("device", before, device))
        self._run.config = dataclasses.replace(config, device=device)

    def _build_learner(self, loaded: Checkpoint | None, new: bool) -> Learner:
        config = self._run.config
        learner, self._threads = new_learner(config, self._run.spaces, self._resources)
        if loaded:
            with expecting_valid(loaded.path):
                fresh = learner.policy.get_state()
                learner.policy.set_state(transfer(loaded, config, self._run.spaces, fresh, note))
        if new:
            with blaming_if_plugin(config.alg, "begin"):
                learner.begin()
        return learner

    def _scenes(self) -> SceneMaker:
        spaces = self._run.spaces
        return SceneMaker(self._run.config.game_title, spaces.action_names, color=spaces.color)

    def _attempt(
        self,
        learner: Learner,
        make_sampler: SamplerMaker,
        checkpoint: Checkpoint | None,
        loaded: Checkpoint | None,
    ) -> StopReason:
        """Train until the run stops or a worker fails. Each attempt has new built-in callbacks."""
        run, user = self._run, self._user_callbacks
        alarms = Alarms(run.config, run.spaces.num_actions)
        videos = [Videos(self._scenes())] if run.config.save_video_interval else []
        sampler = make_sampler(learner.policy, self._threads, SpectatorGroup(*videos))
        evaluation = PeriodicEvaluation(learner.policy, sampler, self._signals)
        own = [alarms, *videos, ProgressDisplay(), evaluation]
        if viewer := self._viewer:  # first, because `evaluation` can take long to start
            own = [LearningCurve(viewer), Demonstration(learner.policy, sampler, viewer), *own]
        parts: dict[str, Stateful] = {"alarms": alarms, "callbacks": user}
        records = Records(run, self._directory, learner, sampler, parts)
        if checkpoint:
            self._resume(checkpoint, records, sampler)
        else:
            if loaded and any(states := wrapper_states_for(run.config.games, loaded)):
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
        with blaming_if_plugin(config.alg, "schedules"):
            say(summaries.resuming(checkpoint.agent_steps, checkpoint.config, config))
        with restore_progress() as sampler.on_restore:
            records.resume(checkpoint)
        if sampler.envs_not_restored:
            warn(
                f"{config.game_title} cannot be restored: {sampler.envs_not_restored} environments "
                "did not repeat themselves and start fresh episodes, so the resume is not exact."
            )
