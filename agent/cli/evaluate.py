"""Score an agent on a fixed list of seeded games, under the protocol that it was trained with."""

import contextlib
import dataclasses
import functools
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.cli.flags import Parser, parse_flags
from agent.config.evaluation import evaluation_settings
from agent.config.game import MAX_FRAMES
from agent.config.machine import usable_cores
from agent.config.protocols import PROTOCOLS
from agent.config.resolve import resolve
from agent.config.schema import setting, settings_of
from agent.config.settings import MAX_SEED, Config
from agent.display import summaries
from agent.display.scene import SceneMaker
from agent.display.spectators import SpectatorGroup
from agent.display.terminal import ProgressBar, warn
from agent.display.video import VideoRecorder, check_recordable
from agent.display.viewer import PacedViewer
from agent.experience.random_policy import RandomPolicy
from agent.interfaces import FinishedGame, Policy
from agent.storage.atomic import check_output, replacing
from agent.storage.checkpoint import WHICH, Checkpoint, choose_checkpoint, find_checkpoint
from agent.study.evaluation import evaluate_folder, is_folder_of_runs, keep_with_run
from agent.training.backend import load_policy, start_tensorflow
from agent.training.continuation import check_spaces, named_plugins
from agent.training.evaluation import distinct_games, play_episodes, summarize
from agent.training.fine_tuning import on_another_game
from agent.training.signals import StopSignals
from envs.errors import BadInput
from envs.games import describe
from envs.plugins import is_plugin
from envs.protocol import LAYOUTS, GameSpec, Spaces, split_list
from envs.workers.vector import VectorGames

Report = dict[str, Any]
_GAME_FLAGS = (
    "env",
    "wrapper",
    "observation_layout",
    "protocol",
    "mode",
    "difficulty",
    "sticky",
    "max_frames",
)


@dataclass(frozen=True)
class Options:
    # fmt: off
    checkpoint: str | None = setting(None, "a run directory, a folder of them, one file, or pretrained:GAME", path=True)
    which: str = setting("latest", "the checkpoint to take from a run directory", choices=WHICH)
    member: int | None = setting(None, "of a population, this member instead of its leader", 0, 1000)
    random: bool = setting(False, "score the random policy on --env instead")
    env: str | None = setting(None, "the game for --random; with --checkpoint, another Atari game whose actions the agent has")
    wrapper: str | None = setting(None, "the wrappers that the agent was trained under, or others, as module:name")
    network: str | None = setting(None, "the agent's network again, if it is a module:name")
    alg: str | None = setting(None, "its learner again, if it is a module:name")
    observation_layout: str | None = setting(None, "for --random, how the game's observation is read", choices=("auto", *LAYOUTS))
    episodes: int = setting(30, "whole games to play; with --video, 1", 1, 1_000_000)
    seed: int = setting(0, "names the list of games", 0, MAX_SEED)
    num_env: int | None = setting(None, "games played at once; default from the cores; never changes results", 1, 256)
    greedy: bool = setting(False, "take the likeliest action instead of sampling")
    protocol: str | None = setting(None, "play under this published protocol; default as trained", choices=tuple(PROTOCOLS))
    mode: int | None = setting(None, "one of the game's modes; default as trained", 0, 1000)
    difficulty: int | None = setting(None, "one of the game's difficulties; default as trained", 0, 1000)
    sticky: float | None = setting(None, "chance that a frame repeats the last action; default as trained", 0, 1)
    max_frames: int | None = setting(None, "the frame cap; default as trained", 1, MAX_FRAMES)
    view: bool = setting(False, "watch in a window, at the game's speed")
    video: str | None = setting(None, "record the games to a .mp4, .webm or .gif file", path=True)
    video_style: str = setting("game", "the plain game, or the window's whole panel", choices=("game", "panel"))
    saliency: bool = setting(False, "in the window or the video, show where the policy looks")
    json: bool = setting(False, "print one JSON object and nothing else")
    # fmt: on


def read_options(arguments: Sequence[str]) -> Options:
    flags = parse_flags(Parser("evaluate", __doc__), settings_of(Options), arguments)
    if "video" in flags:
        check_recordable(Path(flags["video"]))
        check_output(Path(flags["video"]))
        flags.setdefault("episodes", 1)
    return Options(**flags)


def run(arguments: Sequence[str], deliver: Callable[[Any], None] | None = None) -> int:
    """With `deliver`, the report goes there instead of being printed."""
    options, signals = read_options(arguments), StopSignals()
    signals.install()
    found: Report | list[Report] | None = None
    if is_folder_of_runs(options.checkpoint):
        found = _evaluate_runs(options, signals)
    elif result := evaluate(options, signals):
        found = result[0]
        keep_with_run(dataclasses.asdict(options), found)
        if not (deliver or options.json):
            print(summaries.evaluation(*result))
    if found is None:
        return 128 + signals.received if signals.received else 0
    if deliver:
        deliver(found)
    elif options.json:
        print(json.dumps(found))
    return 0


def _evaluate_runs(options: Options, signals: StopSignals) -> list[Report] | None:
    """Runs may differ in their plug-ins, so the flags list those that are trusted."""
    listed = {flag: getattr(options, flag) or "" for flag in ("env", "wrapper", "network", "alg")}
    trusted = {flag: set(split_list(text)) for flag, text in listed.items() if is_plugin(text)}

    def evaluate_one(run: Path) -> Report | None:
        own = named_plugins(find_checkpoint(run, warn).config) if trusted else {}
        changes: dict[str, Any] = {
            flag: own.get(flag) if names.issuperset(split_list(own.get(flag, ""))) else None
            for flag, names in trusted.items()
        }
        result = evaluate(dataclasses.replace(options, checkpoint=str(run), **changes), signals)
        return result[0] if result else None

    return evaluate_folder(dataclasses.asdict(options), evaluate_one)


def evaluate(options: Options, signals: StopSignals) -> tuple[Report, GameSpec] | None:
    """The object that --json prints, and the game that was played. None if it was stopped."""
    checkpoint, which = None, None
    if options.checkpoint and not options.random:
        checkpoint, which = choose_checkpoint(
            options.checkpoint,
            options.which,
            warn,
            options.member,
            alg=options.alg,
            network=options.network,
        )
    config, spaces = _resolve(options, checkpoint)
    own_game = checkpoint.config.game_title if checkpoint else None
    if checkpoint and config.env != checkpoint.config.env:
        checkpoint = on_another_game(checkpoint, config, spaces)
    elif checkpoint:
        check_spaces(checkpoint, spaces)
    spec = config.game_spec()
    greedy = options.greedy or config.greedy_epsilon == 0
    if (distinct := distinct_games(spec, greedy, options.episodes)) < options.episodes:
        warn(
            f"without sticky actions a greedy policy plays at most {summaries.count(distinct, 'game')}"
            ", and the interval counts no more. Add --sticky 0.25"
            + (", or drop --greedy." if options.greedy else ".")
        )
    games, human_steps = _play(options, checkpoint, config, spaces, signals)
    if len(games) < options.episodes:
        warn(f"stopped after {len(games)} of {options.episodes} games.")
    if signals.received or not games:
        return None
    protocol = config.protocol_settings(spaces.pixels) | {"greedy": greedy}
    report = {
        "game": config.game_title,
        "trained_on": own_game,
        "protocol": {name: value for name, value in protocol.items() if value is not None},
        "checkpoint": str(checkpoint.path) if checkpoint else None,
        "which": which,
        "best": checkpoint is not None and options.which == "best",
        "member": checkpoint.policy.get("leader") if checkpoint else None,
        "human_steps": human_steps,
        "agent_steps": checkpoint.agent_steps if checkpoint else 0,
        "seed": options.seed,
        **summarize(games, spec, greedy),
    }
    return report, spec


def _resolve(options: Options, checkpoint: Checkpoint | None) -> tuple[Config, Spaces]:
    given = {name: value for name in _GAME_FLAGS if (value := getattr(options, name)) is not None}
    if options.random:
        if not options.env or options.checkpoint or options.greedy:
            raise BadInput(
                "--random needs --env GAME, and goes with neither --checkpoint nor --greedy."
            )
        return resolve(given)
    if not checkpoint:
        raise BadInput("give --checkpoint RUN_OR_FILE, or --env GAME --random.")
    config = evaluation_settings(checkpoint.config, given, warn)
    return config, describe(config.game_spec())


def _play(
    options: Options,
    checkpoint: Checkpoint | None,
    config: Config,
    spaces: Spaces,
    signals: StopSignals,
) -> tuple[list[FinishedGame], int]:
    """The games, and the number of steps that a person played."""
    watched = options.view or options.video is not None
    count = 1 if watched else min(options.num_env or usable_cores(), options.episodes)
    with contextlib.ExitStack() as resources:
        games = VectorGames(
            config.game_spec(),
            spaces,
            count=count,
            groups=count,
            workers=usable_cores(),
            seed=options.seed,
            drawable=watched,
        )
        resources.callback(games.close)
        if checkpoint and config.unrolls:  # one observation at a time is work for one CPU thread
            start_tensorflow("cpu", threads=1, groups=1)
        policy = load_policy(checkpoint) if checkpoint else RandomPolicy(spaces.num_actions)
        games.wait_until_ready()
        if options.video:  # then a signal ends the video properly
            resources.enter_context(signals.deferred())
        viewer, recorder = _open_spectators(options, config, spaces, policy, resources)
        bar = resources.enter_context(ProgressBar(0, options.episodes, "games", sys.stderr))
        finished, total = 0, 0.0

        def on_finish(game: FinishedGame) -> None:
            nonlocal finished, total
            finished, total = finished + 1, total + game.score
            bar.update(finished, total / finished)

        played = play_episodes(
            policy,
            games,
            options.episodes,
            options.seed,
            options.greedy,
            SpectatorGroup(viewer, recorder),
            on_finish,
            lambda: signals.received,
            checkpoint.wrapper_state if checkpoint else "",
        )
    return played, viewer.human_steps if viewer else 0


def _open_spectators(
    options: Options,
    config: Config,
    spaces: Spaces,
    policy: Policy,
    resources: contextlib.ExitStack,
) -> tuple[PacedViewer | None, VideoRecorder | None]:
    step_seconds = config.step_seconds
    scenes = functools.partial(SceneMaker, config.game_title, spaces.action_names, policy)
    viewer = recorder = None
    if options.view:
        viewer = PacedViewer(scenes(), step_seconds, options.saliency)
        resources.callback(viewer.close)
    if options.video:
        draft = resources.enter_context(replacing(Path(options.video)))
        recorder = VideoRecorder(
            draft, scenes(), step_seconds, options.video_style == "panel", options.saliency
        )
        resources.callback(recorder.close)
    return viewer if viewer and viewer.wait_until_open() else None, recorder
