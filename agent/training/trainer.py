"""One invocation of `train`: find the run, check everything, train it, and write its outputs."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from agent.config.feasibility import check_training
from agent.config.files import preset_names, read_preset
from agent.config.learners import builds_on, learner_name
from agent.config.settings import Config
from agent.display.terminal import note, warn
from agent.display.video import check_recordable
from agent.storage.checkpoint import Checkpoint, expecting_valid, find_checkpoint
from agent.storage.directory import RunDirectory, safe_name
from agent.storage.logs import saved_marks, verify_logs
from agent.training.assembly import Assembly
from agent.training.callbacks.trackers import Trackers
from agent.training.callbacks.user import UserCallbacks
from agent.training.continuation import continue_config, named_plugins
from agent.training.fine_tuning import for_own_game, starting_from
from agent.training.outputs import check_outputs, save_outputs
from agent.training.run import Run, StopReason
from agent.training.signals import StopSignals
from envs.errors import BadInput
from envs.plugins import is_importable
from envs.protocol import Spaces, split_list


def run_name(config: Config) -> str:
    return "-".join(
        map(safe_name, [config.game_title, config.preset or config.alg, str(config.seed)])
    )


def run_path(config: Config) -> Path:
    named = config.log_path or os.path.expanduser(os.environ.get("OPENAI_LOGDIR", ""))
    return Path(named) if named else Path("runs", run_name(config))


def train(
    config: Config, spaces: Spaces, signals: StopSignals, callbacks: Iterable[object] = ()
) -> Run:
    """Start the run, or resume it. `callbacks` follow those that `config` names."""
    trackers = Trackers(config.track)
    with contextlib.ExitStack() as ends:
        directory = RunDirectory(run_path(config), warn, config.allow_unlocked)
        ends.callback(directory.close)
        checkpoint, donor = directory.open(), None
        if checkpoint:
            run = _resumed_run(config, spaces, checkpoint, directory.path)
        else:
            if config.load_path:
                donor = find_checkpoint(Path(config.load_path), warn)
                donor = for_own_game(donor, config.env)
                config, spaces = starting_from(donor, config, note)
            run = Run(config, spaces, directory.path)
        _check(run)
        user_callbacks = UserCallbacks([*split_list(config.callback), *callbacks])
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


def _resumed_run(config: Config, spaces: Spaces, checkpoint: Checkpoint, directory: Path) -> Run:
    config, spaces, identity, notes, warnings = continue_config(config, spaces, checkpoint)
    run, saved = Run(config, spaces, directory, identity), checkpoint.training or {}
    for message in notes:
        note(message)
    for message in warnings:
        warn(message)
    with expecting_valid(checkpoint.path):
        run.stats.set_state(saved["tally"])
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
