"""Score an agent on a fixed list of seeded games, under the protocol that it was trained with."""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.cli.flags import Parser, parse_flags
from agent.config.machine import usable_cores
from agent.config.resolve import resolve
from agent.config.schema import setting, settings_of
from agent.config.settings import MAX_FRAMES, MAX_SEED, Config
from agent.display import summaries
from agent.display.terminal import ProgressBar, warn
from agent.display.viewer import PacedViewer
from agent.experience.random_policy import RandomPolicy
from agent.interfaces import FinishedGame, Policy
from agent.runs.checkpoint import Checkpoint, expecting_valid, find_checkpoint
from agent.training.backend import start_tensorflow
from agent.training.continuation import check_spaces
from agent.training.evaluation import distinct_games, play_episodes, summarize
from agent.training.signals import StopSignals
from envs import names
from envs.errors import BadInput
from envs.games import describe
from envs.protocol import Spaces
from envs.vector import VectorGames


@dataclass(frozen=True)
class Options:
    # fmt: off
    checkpoint: str | None = setting(None, "a run directory, for its latest checkpoint, or one file", path=True)
    random: bool = setting(False, "score the random policy on --env instead")
    env: str | None = setting(None, "the game for --random; with --checkpoint, an id of the agent's own game")
    episodes: int = setting(30, "whole games to play", 1, 1_000_000)
    seed: int = setting(0, "names the list of games", 0, MAX_SEED)
    num_env: int | None = setting(None, "games played at once; default from the cores; never changes results", 1, 256)
    greedy: bool = setting(False, "take the likeliest action instead of sampling")
    sticky: float | None = setting(None, "chance that a frame repeats the last action; default as trained", 0, 1)
    max_frames: int | None = setting(None, "the frame cap; default as trained", 1, MAX_FRAMES)
    view: bool = setting(False, "watch in a window, at the game's speed")
    json: bool = setting(False, "print one JSON object and nothing else")
    # fmt: on


def run(arguments: Sequence[str]) -> int:
    options = Options(**parse_flags(Parser("evaluate", __doc__), settings_of(Options), arguments))
    StopSignals().install()
    checkpoint, config, spaces = _resolve(options)
    spec = config.game_spec()
    if (distinct := distinct_games(spec, options.greedy, options.episodes)) < options.episodes:
        warn(
            f"without sticky actions a greedy policy plays at most {summaries.count(distinct, 'game')}"
            ", and the interval counts no more. Add --sticky 0.25, or drop --greedy."
        )
    games = _play(options, checkpoint, config, spaces)
    if len(games) < options.episodes:
        warn(f"stopped after {len(games)} of {options.episodes} games.")
    if not games:
        return 0
    report = {
        "game": config.game_title,
        "protocol": _protocol(config, spaces) | {"greedy": options.greedy},
        "checkpoint": str(checkpoint.path) if checkpoint else None,
        "agent_steps": checkpoint.agent_steps if checkpoint else 0,
        "seed": options.seed,
        **summarize(games, spec, options.greedy),
    }
    print(json.dumps(report) if options.json else summaries.evaluation(report, spec))
    return 0


def _resolve(options: Options) -> tuple[Checkpoint | None, Config, Spaces]:
    given = {"sticky": options.sticky, "max_frames": options.max_frames}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if options.random:
        if not options.env or options.checkpoint or options.greedy:
            raise BadInput(
                "--random needs --env GAME, and goes with neither --checkpoint nor --greedy."
            )
        return None, *resolve({"env": options.env, **changes})
    if not options.checkpoint:
        raise BadInput("give --checkpoint RUN_OR_FILE, or --env GAME --random.")

    checkpoint = find_checkpoint(Path(options.checkpoint), warn)
    config = checkpoint.config
    if options.env:
        name = names.resolve(options.env)
        if name.game != config.env:
            raise BadInput(f"this agent plays {config.game_title}, not {options.env}.")
        if name.sticky:
            changes.setdefault("sticky", name.sticky)
    elif ":" in config.env:
        raise BadInput(
            f"this agent's game, {config.env!r}, imports a Python module, which a file alone may "
            "not ask for. If you trust it, name it with --env as well."
        )
    if "sticky" in changes and not config.atari:
        raise BadInput(f"sticky applies to Atari games, not to {config.game_title}.")
    config = dataclasses.replace(config, **changes)
    spaces = describe(config.game_spec())
    check_spaces(checkpoint, spaces)
    return checkpoint, config, spaces


def _play(
    options: Options, checkpoint: Checkpoint | None, config: Config, spaces: Spaces
) -> list[FinishedGame]:
    with contextlib.ExitStack() as resources:
        viewer = _open_viewer(config, spaces, resources) if options.view else None
        count = 1 if viewer else min(options.num_env or usable_cores(), options.episodes)
        games = VectorGames(
            config.game_spec(),
            spaces,
            count=count,
            groups=count,
            workers=usable_cores(),
            seed=options.seed,
            drawable=viewer is not None,
        )
        resources.callback(games.close)
        policy = _load_policy(checkpoint) if checkpoint else RandomPolicy(spaces.num_actions)
        games.wait_until_ready()
        bar = resources.enter_context(ProgressBar(0, options.episodes, "games", sys.stderr))
        finished, total = 0, 0.0

        def on_finish(game: FinishedGame) -> None:
            nonlocal finished, total
            finished, total = finished + 1, total + game.score
            bar.update(finished, total / finished)

        return play_episodes(
            policy, games, options.episodes, options.seed, options.greedy, viewer, on_finish
        )


def _open_viewer(
    config: Config, spaces: Spaces, resources: contextlib.ExitStack
) -> PacedViewer | None:
    step_seconds = config.frame_skip / 60 if config.atari else 1 / 30
    viewer = PacedViewer(config.game_title, spaces.action_names, step_seconds)
    resources.callback(viewer.close)
    return viewer if viewer.wait_until_open() else None


def _load_policy(checkpoint: Checkpoint) -> Policy:
    # One observation at a time is work for one CPU thread, whatever the agent was trained on.
    start_tensorflow("cpu", threads=1, lanes=1)
    from agent.networks.policy import NetworkPolicy

    policy = NetworkPolicy(checkpoint.config, checkpoint.spaces)
    with expecting_valid(checkpoint.path):
        policy.set_state(checkpoint.policy)
    return policy


def _protocol(config: Config, spaces: Spaces) -> dict[str, Any]:
    spec = dataclasses.asdict(config.game_spec())
    ignored = ("game", "atari", "clip_rewards")
    return {k: v for k, v in spec.items() if k not in ignored and config.uses(k, spaces.pixels)}
