"""Score an agent on a fixed list of seeded games, under the protocol that it was trained with."""

import contextlib
import dataclasses
import functools
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from agent.cli.agents import AgentOptions, Player, open_agent
from agent.cli.flags import Parser, parse_flags
from agent.config.resolve import load_plugins
from agent.config.schema import setting, settings_of
from agent.config.settings import Config
from agent.display import summaries
from agent.display.scene import SceneMaker
from agent.display.spectators import SpectatorGroup
from agent.display.terminal import ProgressBar
from agent.display.video import VideoRecorder, check_recordable
from agent.display.viewer import PacedViewer
from agent.errors import BadInput
from agent.interfaces import FinishedEpisode, Policy, TrainedPolicy
from agent.machine import usable_cores
from agent.messages import note, warn
from agent.playing.evaluation import distinct_episodes, play_episodes, summarize
from agent.playing.loading import policy_to_play
from agent.plugins import is_plugin
from agent.signals import StopSignals
from agent.storage.atomic import check_output, replacing
from agent.storage.checkpoint import WHICH, expecting_valid, find_checkpoint, kept_agents
from agent.study.evaluation import evaluate_folder, is_folder_of_runs, keep_with_run
from agent.training.continuation import named_plugins
from envs.protocol import Spaces, split_list
from envs.vector import VectorEnv

Report = dict[str, Any]


@dataclass(frozen=True)
class Options(AgentOptions):
    # fmt: off
    checkpoint: str | None = setting(None, "a run directory, a folder of them, one file, or pretrained:GAME", path=True)
    which: str = setting("latest", "the checkpoint to take from a run directory; all are those of --keep_every", choices=(*WHICH, "all"))
    random: bool = setting(False, "score the random policy on --env instead")
    episodes: int = setting(30, "whole games to play; with --video, 1", 1, 1_000_000)
    num_env: int | None = setting(None, "games played at once; default from the cores; never changes results", 1, 256)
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
    options = Options(**flags)
    if options.random and (not options.env or options.checkpoint or options.greedy):
        raise BadInput(
            "--random needs --env GAME, and goes with neither --checkpoint nor --greedy."
        )
    if not options.random and not options.checkpoint:
        raise BadInput("give --checkpoint RUN_OR_FILE, or --env GAME --random.")
    if options.which == "all" and (options.view or options.video or options.random):
        raise BadInput("--which all scores a run's agents: leave --view, --video and --random out.")
    return options


def run(arguments: Sequence[str], deliver: Callable[[Any], None] | None = None) -> int:
    """With `deliver`, the report goes there instead of being printed."""
    options, signals = read_options(arguments), StopSignals()
    signals.install()
    found: Report | list[Report] | None = None
    if is_folder_of_runs(options.checkpoint):
        found = _evaluate_runs(options, signals)
    else:
        found = _evaluate_each_game(options, signals, shown=not (deliver or options.json))
    if found is None:
        return 128 + signals.received if signals.received else 0
    if deliver:
        deliver(found)
    elif options.json:
        print(json.dumps(found))
    return 0


def _evaluate_each_game(
    options: Options, signals: StopSignals, shown: bool
) -> Report | list[Report] | None:
    """A list, for an agent of several games unless one of them is chosen."""
    games, reports = [options.env], []
    if options.checkpoint and not options.env and not options.video:
        load_plugins({"alg": options.alg, "network": options.network})
        config = find_checkpoint(Path(options.checkpoint), warn=lambda _: None).config
        games = [*config.games] if len(config.game_spec().games) > 1 else games
    for game in games:
        own = dataclasses.replace(options, env=game)
        if not (report := evaluate(own, signals)):
            return None
        keep_with_run(dataclasses.asdict(own), report)
        reports.append(report)
        if shown:
            print(summaries.evaluation(report), end="\n" if game == games[-1] else "\n\n")
    return reports if len(reports) > 1 else reports[0]


def _evaluate_runs(options: Options, signals: StopSignals) -> list[Report] | None:
    """Runs may differ in their plug-ins, so the flags list those that are trusted."""
    listed = {flag: getattr(options, flag) or "" for flag in ("env", "wrapper", "network", "alg")}
    trusted = {flag: set(split_list(text)) for flag, text in listed.items() if is_plugin(text)}

    def evaluate_one(run: Path, game: str) -> Report | None:
        own = named_plugins(find_checkpoint(run, warn).config) if trusted else {}
        changes: dict[str, Any] = {
            flag: own.get(flag) if names.issuperset(split_list(own.get(flag, ""))) else None
            for flag, names in trusted.items()
        }
        changes |= {"env": game} if game else {}
        return evaluate(dataclasses.replace(options, checkpoint=str(run), **changes), signals)

    return evaluate_folder(dataclasses.asdict(options), evaluate_one)


def evaluate(options: Options, signals: StopSignals) -> Report | None:
    """The object that --json prints; None if it was stopped."""
    with contextlib.ExitStack() as resources:
        if options.which == "all":
            return _evaluate_kept_agents(options, signals, resources)
        player = open_agent(options)
        return _evaluate_agent(options, player, *_start(options, player, resources), signals)


def _evaluate_kept_agents(
    options: Options, signals: StopSignals, resources: contextlib.ExitStack
) -> Report | None:
    """They share the emulators and the compiled policy, which are slow to start."""
    curve: list[Report] = []
    edited: set[str] = set()
    for path in kept_agents(Path(options.checkpoint or ""), warn):
        one = dataclasses.replace(options, checkpoint=str(path), which="latest")
        player = open_agent(one)
        if not curve:
            games, policy = _start(one, player, resources)
        elif player.agent:
            with expecting_valid(path):
                cast(TrainedPolicy, policy).set_state(player.agent.policy)
        if not (report := _evaluate_agent(one, player, games, policy, signals)):
            return None
        note(f"{report['game']} at step {report['agent_steps']:,}: {report['mean']:,.2f}")
        curve.append({key: report[key] for key in ("agent_steps", "mean", "ci95", "capped")})
        edited.update(report["edited_parts"])
    return (report or {}) | {"which": "latest", "curve": curve, "edited_parts": sorted(edited)}


def _start(
    options: Options, player: Player, resources: contextlib.ExitStack
) -> tuple[VectorEnv, Policy]:
    watched = options.view or options.video is not None
    count = 1 if watched else min(options.num_env or usable_cores(), options.episodes)
    games = VectorEnv(
        player.config.game_spec(),
        player.spaces,
        count=count,
        groups=count,
        workers=usable_cores(),
        seed=options.seed,
        drawable=watched,
    )
    resources.callback(games.close)
    policy = policy_to_play(player.agent, player.spaces)
    games.wait_until_ready()
    return games, policy


def _evaluate_agent(
    options: Options, player: Player, emulators: VectorEnv, policy: Policy, signals: StopSignals
) -> Report | None:
    config, spaces, checkpoint, which, own_game = player
    spec = config.game_spec()
    greedy = options.greedy or config.greedy_epsilon == 0
    if (distinct := distinct_episodes(spec, greedy, options.episodes)) < options.episodes:
        warn(
            f"without sticky actions a greedy policy plays at most {summaries.count(distinct, 'game')}"
            ", and the interval counts no more. Add --sticky 0.25"
            + (", or drop --greedy." if options.greedy else ".")
        )
    games, human_steps = _play(options, player, emulators, policy, signals)
    if len(games) < options.episodes:
        warn(f"stopped after {len(games)} of {options.episodes} games.")
    if signals.received or not games:
        return None
    protocol = config.protocol_settings(spaces.pixels) | {"greedy": greedy}
    return {
        "game": config.game_title,
        "trained_on": own_game,
        "protocol": {name: value for name, value in protocol.items() if value is not None},
        "protocol_in_words": summaries.protocol(spec),
        "checkpoint": str(checkpoint.path) if checkpoint else None,
        "which": which,
        "best": checkpoint is not None and options.which == "best",
        "member": checkpoint.policy.get("leader") if checkpoint else None,
        "human_steps": human_steps,
        "edited_parts": checkpoint.edited_parts(config) if checkpoint else [],
        "agent_steps": checkpoint.agent_steps if checkpoint else 0,
        "seed": options.seed,
        **summarize(games, spec, greedy),
    }


def _play(
    options: Options, player: Player, games: VectorEnv, policy: Policy, signals: StopSignals
) -> tuple[list[FinishedEpisode], int]:
    """The games, and the number of steps that a person played."""
    config, spaces, checkpoint = player.config, player.spaces, player.agent
    with contextlib.ExitStack() as resources:
        if options.video:  # then a signal ends the video properly
            resources.enter_context(signals.deferred())
        viewer, recorder = _open_spectators(options, config, spaces, policy, resources)
        bar = resources.enter_context(ProgressBar(0, options.episodes, "games", sys.stderr))
        finished, total = 0, 0.0

        def on_finish(game: FinishedEpisode) -> None:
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
    scenes = functools.partial(
        SceneMaker, config.game_title, spaces.action_names, policy, spaces.color
    )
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
