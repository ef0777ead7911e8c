"""One invocation of `train`: find the run, check everything, train it, and write its outputs."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path

from agent.config.feasibility import check_training
from agent.config.files import preset_names, read_preset
from agent.config.learners import builds_on, learner_name
from agent.config.resolve import Request
from agent.display.video import check_recordable
from agent.errors import BadInput
from agent.machine import usable_cores
from agent.messages import note, warn
from agent.plugins import is_importable
from agent.signals import StopSignals
from agent.storage.checkpoint import Checkpoint, expecting_valid
from agent.storage.directory import RunDirectory
from agent.storage.logs import saved_marks, verify_logs
from agent.training.assembly import Assembly
from agent.training.callbacks.trackers import Trackers
from agent.training.callbacks.user import UserCallbacks
from agent.training.continuation import continue_run, named_plugins, outlived_defaults
from agent.training.outputs import check_outputs, save_outputs
from agent.training.run import Run, StopReason
from agent.training.starting import flags_from_agent, new_run, run_path
from envs.protocol import split_list


def train(request: Request, signals: StopSignals, callbacks: Iterable[object] = ()) -> Run:
    """Start the run, or resume it. `callbacks` follow those that `request` names."""
    request = dataclasses.replace(request, cores=usable_cores())
    with contextlib.ExitStack() as ends:
        directory = RunDirectory(
            run_path(request), warn, request.typed.get("allow_unlocked", False)
        )
        ends.callback(directory.close)
        checkpoint, donor = directory.open(), None
        if checkpoint:
            run = _resumed_run(request, checkpoint, directory.path)
        else:
            config, spaces, donor = new_run(request)
            if donor and (flags := flags_from_agent(config, spaces)):
                note(f"to go on from the loaded agent, the run has {flags}.")
            run = Run(config, spaces, directory.path)
        trackers = Trackers(run.config.track)
        _check(run)
        user_callbacks = UserCallbacks([*split_list(run.config.callback), *callbacks])
        ends.callback(trackers.on_end, run)  # last of all, so that no output waits for them
        run.stop_reason = run.reason_to_stop()
        if run.stop_reason is None:
            if checkpoint:
                with expecting_valid(checkpoint.path):
                    verify_logs(directory.path, saved_marks(checkpoint.training or {}))
            run.trained = True
            with contextlib.ExitStack() as resources:
                resources.callback(user_callbacks.on_end, run)
                assembly = Assembly(run, directory, user_callbacks, trackers, signals, resources)
                run.stop_reason = assembly.train(checkpoint, donor)
        else:
            trackers.on_start(run)  # they may lack some of a run that has ended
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
    shipped = config.preset and config.preset in preset_names()  # a saved run's may be gone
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
