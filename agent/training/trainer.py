"""One invocation of `train`: check everything, assemble the parts, run the loop, recover."""

import contextlib
import dataclasses
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from agent.algorithms import build_algorithm
from agent.config.feasibility import check_training
from agent.config.files import read_preset
from agent.config.machine import usable_cores
from agent.config.settings import Config
from agent.display import summaries
from agent.display.audience import Audience
from agent.display.film import check_filming
from agent.display.scene import SceneMaker
from agent.display.terminal import ProgressBar, say, warn
from agent.display.viewer import Viewer
from agent.experience.cluster import check_cluster
from agent.experience.lanes import Lanes
from agent.interfaces import Algorithm, State
from agent.runs.checkpoint import Checkpoint, expecting_valid, find_checkpoint
from agent.runs.directory import RunDirectory
from agent.runs.tally import Tally
from agent.training.backend import start_tensorflow
from agent.training.clips import Clips
from agent.training.continuation import check_loadable, continue_config
from agent.training.demonstration import Demonstration
from agent.training.examiner import Examiner
from agent.training.loop import Ending, planned_ending, run_loop
from agent.training.products import check_products, read_objective, save_products
from agent.training.records import Records
from agent.training.samplers import SamplerMaker, games_are_watchable, start_games
from agent.training.signals import StopSignals
from envs.errors import NotFinite, RunFailure, WorkerFailure
from envs.protocol import Spaces

MAX_RECOVERIES = 3
_MOST_THREADS = 8  # by default; batches this small gain nothing from more


class Result(NamedTuple):
    ending: Ending
    tally: Tally
    directory: Path
    trained: bool  # False if the run had already ended


def run_name(config: Config) -> str:
    game = re.sub(r"[^\w.-]", "_", config.game_title)
    return f"{game}-{config.preset or config.alg}-{config.seed}"


def run_path(config: Config) -> Path:
    named = config.log_path or os.path.expanduser(os.environ.get("OPENAI_LOGDIR", ""))
    return Path(named) if named else Path("runs", run_name(config))


def train(config: Config, spaces: Spaces, signals: StopSignals) -> Result:
    check_training(config, spaces)
    if config.preset and (tuned_for := read_preset(config.preset)["alg"]) != config.alg:
        warn(f"preset {config.preset} is tuned for {tuned_for}; check its --lr for {config.alg}.")
    check_products(config, run_path(config))
    if config.save_video_interval:
        check_filming(Path("clip.mp4"))
    with contextlib.closing(RunDirectory(run_path(config), warn)) as directory:
        checkpoint, tally = directory.open(), Tally()
        if checkpoint and checkpoint.training:
            config = continue_config(config, spaces, checkpoint)
            if config.load_path and config.load_path != checkpoint.training.get("origin"):
                warn(
                    f"{directory.path} holds a run already, so --load_path is not used. "
                    "To start from that agent, give another --log_path."
                )
            with expecting_valid(checkpoint.path):
                tally.set_state(checkpoint.training["tally"])
        ending = planned_ending(config, tally)
        trained = ending is None
        if ending is None:
            with contextlib.ExitStack() as resources:
                trainer = _Trainer(config, spaces, directory, signals, resources)
                ending, tally = trainer.run(checkpoint)
        if ending is not Ending.SIGNALLED:
            save_products(config, directory.path)
    return Result(ending, tally, directory.path, trained)


class _Trainer:
    def __init__(
        self,
        config: Config,
        spaces: Spaces,
        directory: RunDirectory,
        signals: StopSignals,
        resources: contextlib.ExitStack,
    ) -> None:
        games_at_once = config.num_env if config.learner.unrolls else config.trial_count
        self._config = dataclasses.replace(
            config,
            threads=config.threads or min(usable_cores(), _MOST_THREADS),
            workers=min(config.workers or usable_cores(), games_at_once),
        )
        self._spaces, self._directory, self._signals = spaces, directory, signals
        self._resources = resources
        self._playing = resources.enter_context(contextlib.ExitStack())
        self._filming = resources.enter_context(contextlib.ExitStack())
        self._viewer: Viewer | None = None

    def run(self, checkpoint: Checkpoint | None) -> tuple[Ending, Tally]:
        config, donor, objective = self._config, None, None
        if config.load_path and not checkpoint:
            donor = find_checkpoint(Path(config.load_path), warn)
            check_loadable(config, self._spaces, donor)
        if config.objective and not checkpoint:
            objective = read_objective(Path(config.objective))
        if config.ray_address:
            check_cluster(config.ray_address)
        games = start_games(config, self._spaces, self._playing)
        algorithm = self._build_algorithm(donor, objective)
        say(summaries.training_plan(self._config, self._spaces, self._directory.path))
        if self._config.view:
            self._viewer = Viewer(self._scenes())
            self._resources.callback(self._viewer.close)
            if not games_are_watchable(config):
                demonstration = Demonstration(config, self._spaces, algorithm.policy, self._viewer)
                self._resources.callback(demonstration.close)
        recoveries = 0
        while True:
            try:
                return self._attempt(algorithm, games, checkpoint)
            except WorkerFailure as failure:
                self._playing.close()
                if (recoveries := recoveries + 1) > MAX_RECOVERIES:
                    raise RunFailure(
                        f"{failure}; giving up after {MAX_RECOVERIES} recoveries."
                    ) from None
                warn(f"{failure}; recovering ({recoveries} of {MAX_RECOVERIES}).")
                checkpoint = self._directory.newest()
                shrunk = dataclasses.replace(config, ray_workers=None)  # the cluster may have
                games = start_games(shrunk, self._spaces, self._playing)

    def _build_algorithm(self, donor: Checkpoint | None, objective: State | None) -> Algorithm[Any]:
        config, threads, device = self._config, self._config.threads or 1, "cpu"
        if config.learner.unrolls:
            device = start_tensorflow(config.device, threads, config.group_count)
        self._config = dataclasses.replace(config, device=device)
        self._lanes = Lanes(min(threads, config.group_count))
        self._resources.callback(self._lanes.close)
        algorithm = build_algorithm(self._config, self._spaces, self._lanes)
        if donor:
            with expecting_valid(donor.path):
                algorithm.policy.set_state(donor.policy)
        if objective:
            with expecting_valid(Path(config.objective or "")):
                algorithm.set_state(algorithm.get_state() | {"objective": objective})
        return algorithm

    def _scenes(self) -> SceneMaker:
        return SceneMaker(self._config.game_title, self._spaces.action_names)

    def _clips(self, agent_steps: int) -> Clips | None:
        self._filming.close()  # a clip of the attempt before
        if not self._config.save_video_interval:
            return None
        clips = Clips(self._config, self._scenes(), self._directory.path / "videos", agent_steps)
        self._filming.callback(clips.close)
        return clips

    def _attempt(
        self, algorithm: Algorithm[Any], games: SamplerMaker, checkpoint: Checkpoint | None
    ) -> tuple[Ending, Tally]:
        config = self._config
        audience = Audience(self._viewer, self._clips(checkpoint.agent_steps if checkpoint else 0))
        sampler = games(algorithm.policy, self._lanes, audience)
        records = Records(config, self._spaces, self._directory, algorithm, sampler)
        if checkpoint:
            say(summaries.resuming(checkpoint.agent_steps, checkpoint.config, config))
            records.resume(checkpoint)
        else:
            records.begin()
        if sampler.games_not_restored:
            warn(
                f"{config.game_title} cannot be restored: {sampler.games_not_restored} games "
                "did not repeat themselves and start fresh episodes, so the resume is not exact."
            )
        examiner = Examiner(config, self._spaces, algorithm.policy, records, self._signals)
        bar = ProgressBar(sampler.steps, config.last_step)
        try:
            with contextlib.closing(records), self._signals.deferred(), bar:
                ending = run_loop(config, algorithm, sampler, records, examiner, self._signals, bar)
        except NotFinite as error:
            raise RunFailure(
                f"training diverged at step {sampler.steps:,}: {error}. Try a lower --lr."
            ) from None
        return ending, records.tally
