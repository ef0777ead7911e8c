"""Score an agent on a fixed list of seeded episodes, under the protocol that it was trained with."""

import contextlib
import functools
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, cast

from agent.cli.flags import Parser, parse_flags
from agent.config.resolve import load_plugins
from agent.config.schema import setting, settings_of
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
from agent.playing.loading import AgentOptions, Player, load_player
from agent.plugins import is_plugin
from agent.signals import StopSignals
from agent.storage.atomic import check_output, replacing
from agent.storage.checkpoint import expecting_valid
from agent.storage.finding import WHICH, find_checkpoint, kept_agents
from agent.study.evaluation import Report, evaluate_folder, is_folder_of_runs, keep_with_run
from agent.training.continuation import named_plugins
from envs.protocol import split_list
from envs.vector import VectorEnv


@dataclass(frozen=True)
class EvaluateOptions(AgentOptions):
    # fmt: off
    checkpoint: str | None = setting(None, "a run directory, a folder of runs, a checkpoint file, or pretrained:GAME", path=True)
    which: str = setting("latest", "the checkpoint to take from a run directory; all scores each agent that --keep_every kept", choices=(*WHICH, "all"))
    random: bool = setting(False, "score the random policy on --env instead of an agent")
    episodes: int = setting(30, "episodes to play; with --video, the default is 1", 1, 1_000_000)
    num_env: int | None = setting(None, "episodes played at once; default one for each core; never changes results", 1, 256)
    view: bool = setting(False, "watch in a window, at the game's speed")
    video: str | None = setting(None, "record the episodes to a .mp4, .webm or .gif file", path=True)
    video_style: str = setting("game", "record the game's screen alone, or all that the window shows", choices=("game", "panel"))
    saliency: bool = setting(False, "in the window or the video, show where the policy looks")
    json: bool = setting(False, "print one JSON object and nothing else")
    # fmt: on


def read_options(arguments: Sequence[str]) -> EvaluateOptions:
    flags = parse_flags(Parser("evaluate", __doc__), settings_of(EvaluateOptions), arguments)
    if "video" in flags:
        check_recordable(Path(flags["video"]))
        check_output(Path(flags["video"]))
        flags.setdefault("episodes", 1)
    options = EvaluateOptions(**flags)
    if options.random and (not options.env or options.checkpoint or options.greedy):
        raise BadInput("--random needs --env GAME, and takes neither --checkpoint nor --greedy.")
    if not options.random and not options.checkpoint:
        raise BadInput("give --checkpoint RUN_OR_FILE, or --env GAME --random.")
    if options.which == "all" and (options.view or options.video or options.random):
        raise BadInput("--which all scores a run's agents: leave --view, --video and --random out.")
    return options


def run(arguments: Sequence[str], deliver: Callable[[Any], None] | None = None) -> int:
    """Run the command. If `deliver` is given, the result is passed to it, not printed as JSON."""
    options, signals = read_options(arguments), StopSignals()
    signals.install()
    reports: Report | list[Report] | None
    if is_folder_of_runs(options.checkpoint):
        reports = _evaluate_runs(options, signals)
    else:
        reports = _evaluate_games(options, signals)
    if reports is None:
        return 128 + signals.received if signals.received else 0
    if deliver:
        deliver(reports)
    elif options.json:
        print(json.dumps(reports))
    return 0


def _evaluate_games(options: EvaluateOptions, signals: StopSignals) -> Report | list[Report] | None:
    """Evaluate one agent. A multi-game agent gets a report per game, unless --env picks one."""
    games, reports = [options.env], []
    if options.checkpoint and not options.env and not options.video:
        load_plugins({"alg": options.alg, "network": options.network})
        config = find_checkpoint(Path(options.checkpoint), warn=lambda _: None).config
        games = [*config.games] if len(config.game_spec().games) > 1 else games
    for game in games:
        if not (report := evaluate(for_game := replace(options, env=game), signals)):
            return None
        keep_with_run(asdict(for_game), report)
        reports.append(report)
        if not options.json:
            print(summaries.evaluation(report), end="\n" if game == games[-1] else "\n\n")
    return reports if len(reports) > 1 else reports[0]


def _evaluate_runs(options: EvaluateOptions, signals: StopSignals) -> list[Report] | None:
    """Evaluate a folder of runs. A run's plug-ins (module:name) load only if a flag lists them."""
    listed = {flag: getattr(options, flag) or "" for flag in ("env", "wrapper", "network", "alg")}
    trusted = {flag: set(split_list(text)) for flag, text in listed.items() if is_plugin(text)}

    def evaluate_run(run: Path, game: str) -> Report | None:
        needed = named_plugins(find_checkpoint(run, warn).config) if trusted else {}
        changes: dict[str, Any] = {
            flag: needed.get(flag) if names.issuperset(split_list(needed.get(flag, ""))) else None
            for flag, names in trusted.items()
        }
        changes |= {"env": game} if game else {}
        return evaluate(replace(options, checkpoint=str(run), **changes), signals)

    return evaluate_folder(asdict(options), evaluate_run)


def evaluate(options: EvaluateOptions, signals: StopSignals) -> Report | None:
    """Evaluate on one game. Returns None if a signal or the user stops the evaluation."""
    with contextlib.ExitStack() as resources:
        if options.which != "all":
            player = load_player(options)
            return _score(options, player, *_start(options, player, resources), signals)
        curve: list[Report] = []
        edited: set[str] = set()
        for path in kept_agents(Path(options.checkpoint or ""), warn):
            player = load_player(replace(options, checkpoint=str(path), which="latest"))
            if not curve:
                envs, policy = _start(options, player, resources)
            elif player.agent:  # reuse the environments and the policy, which are slow to start
                with expecting_valid(path):
                    cast(TrainedPolicy, policy).set_state(player.agent.policy)
            if not (report := _score(options, player, envs, policy, signals)):
                return None
            note(f"{report['game']} at step {report['agent_steps']:,}: {report['mean']:,.2f}")
            curve.append({key: report[key] for key in ("agent_steps", "mean", "ci95", "capped")})
            edited.update(report["edited_parts"])
    return (report or {}) | {"which": "latest", "curve": curve, "edited_parts": sorted(edited)}


def _start(
    options: EvaluateOptions, player: Player, resources: contextlib.ExitStack
) -> tuple[VectorEnv, Policy]:
    spec, cores = player.config.game_spec(), usable_cores()
    watched = bool(options.view or options.video)
    count = 1 if watched else min(options.num_env or cores, options.episodes)
    envs = VectorEnv(
        spec,
        player.spaces,
        count=count,
        groups=count,
        workers=cores,
        seed=options.seed,
        drawable=watched,
    )
    resources.callback(envs.close)
    policy = player.policy()  # TensorFlow loads while the workers start
    envs.wait_until_ready()
    return envs, policy


def _score(
    options: EvaluateOptions, player: Player, envs: VectorEnv, policy: Policy, signals: StopSignals
) -> Report | None:
    config, agent, spec = player.config, player.agent, player.config.game_spec()
    greedy = options.greedy or config.greedy_epsilon == 0
    if (distinct := distinct_episodes(spec, greedy, options.episodes)) < options.episodes:
        warn(
            f"without sticky actions a greedy policy plays at most {summaries.count(distinct, 'different episode')}"
            ", and the interval counts only those. Add --sticky 0.25"
            + (", or drop --greedy." if options.greedy else ".")
        )
    episodes, human_steps = _play(options, player, envs, policy, signals)
    if len(episodes) < options.episodes:
        warn(f"stopped after {len(episodes)} of {options.episodes} episodes.")
    if signals.received or not episodes:
        return None
    protocol = config.protocol_settings(player.spaces.pixels) | {"greedy": greedy}
    return {
        "game": config.game_title,
        "trained_on": player.trained_on,
        "protocol": {name: value for name, value in protocol.items() if value is not None},
        "protocol_in_words": summaries.protocol(spec),
        "checkpoint": str(agent.path) if agent else None,
        "which": player.which,
        "best": agent is not None and options.which == "best",
        "member": agent.policy.get("leader") if agent else None,
        "human_steps": human_steps,
        "edited_parts": agent.edited_parts(config) if agent else [],
        "agent_steps": agent.agent_steps if agent else 0,
        "seed": options.seed,
        **summarize(episodes, spec, greedy),
    }


def _play(
    options: EvaluateOptions, player: Player, envs: VectorEnv, policy: Policy, signals: StopSignals
) -> tuple[list[FinishedEpisode], int]:
    """Play, with --view and --video if given. Returns the episodes and a person's step count."""
    title, spaces, seconds = player.config.game_title, player.spaces, player.config.step_seconds
    scenes = functools.partial(SceneMaker, title, spaces.action_names, policy, spaces.color)
    viewer = recorder = None
    with contextlib.ExitStack() as resources:
        if options.view:
            viewer = PacedViewer(scenes(), seconds, options.saliency)
            resources.callback(viewer.close)
        if options.video:
            resources.enter_context(signals.deferred())  # so that a signal leaves a valid video
            draft = resources.enter_context(replacing(Path(options.video)))
            panel = options.video_style == "panel"
            recorder = VideoRecorder(draft, scenes(), seconds, panel, options.saliency)
            resources.callback(recorder.close)
        spectators = SpectatorGroup(
            viewer if viewer and viewer.wait_until_open() else None, recorder
        )
        bar = resources.enter_context(ProgressBar(0, options.episodes, "episodes", sys.stderr))
        episodes = play_episodes(
            policy,
            envs,
            options.episodes,
            options.seed,
            options.greedy,
            spectators,
            on_progress=bar.update,
            interrupted=lambda: signals.received,
            wrapper_state=player.agent.wrapper_state if player.agent else "",
        )
    return episodes, viewer.human_steps if viewer else 0
