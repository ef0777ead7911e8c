"""Write an agent's games, or without --checkpoint your own, as a Minari data set."""
# ruff: noqa: E501

import contextlib
import functools
import importlib.util
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from agent.cli.agents import AgentOptions, Player, open_agent
from agent.cli.flags import Parser, parse_flags
from agent.config.schema import setting, settings_of
from agent.display.scene import SceneMaker
from agent.display.summaries import count
from agent.display.terminal import ProgressBar, say
from agent.display.viewer import PlayerViewer, Quit
from agent.training.backend import policy_to_play
from agent.training.playthrough import Moment, play_through
from agent.training.signals import StopSignals
from envs.errors import BadInput
from envs.preprocess import grey, resize
from envs.view import gymnasium_view


@dataclass(frozen=True)
class Options(AgentOptions):
    # fmt: off
    dataset: str | None = setting(None, "a new Minari id, such as pong/agent-v0")
    episodes: int = setting(1, "whole games to play", 1, 1_000_000)
    frame_size: int = setting(84, "side of the stored Atari frames; 0 keeps the screen's own size", 0, 256)
    color: bool = setting(False, "store them in RGB instead of grey")
    random_share: float = setting(0.0, "chance that a random action replaces the player's", 0, 1)
    # fmt: on


def run(arguments: Sequence[str]) -> int:
    flags = parse_flags(Parser("record", __doc__), settings_of(Options), arguments)
    options = Options(**flags)
    if not options.dataset or not (options.checkpoint or options.env):
        raise BadInput(
            "give --dataset ID, and --checkpoint AGENT or, to play yourself, --env GAME."
        )
    if not all(map(importlib.util.find_spec, ("minari", "h5py", "PIL"))):
        raise BadInput('`record` needs the extra `record`: pip install ".[record]"')
    from agent.training.datasets import DatasetWriter, check_new

    check_new(options.dataset)
    player, signals = open_agent(options), StopSignals()
    config, spaces, agent, *_ = player
    if not config.atari and flags.keys() & {"frame_size", "color"}:
        raise BadInput(
            "outside Atari, observations are stored as they are: drop --frame_size and --color."
        )
    frame_of = functools.partial(_frame, options) if config.atari else _observation
    writer = DatasetWriter(options.dataset, spaces.num_actions, frame_of, _facts(options, player))
    signals.install()
    with contextlib.ExitStack() as resources:
        person, stopped = None, False
        if not agent:
            person = PlayerViewer(
                SceneMaker(config.game_title, spaces.action_names), config.step_seconds
            )
            resources.callback(person.close)
        drawn, wrappers = config.atari or not agent, agent.wrapper_state if agent else ""
        env = resources.enter_context(
            gymnasium_view(config.game_spec(), "rgb_array" if drawn else None, wrappers)
        )
        policy = policy_to_play(agent, spaces)
        bar = resources.enter_context(ProgressBar(0, options.episodes, "games", sys.stderr))
        resources.enter_context(signals.deferred())

        def moments(episode: int) -> Iterator[Moment]:
            nonlocal stopped
            game = play_through(
                env, policy, options.seed, episode, options.greedy, options.random_share, person
            )
            with contextlib.suppress(Quit):
                for step, moment in enumerate(game, writer.steps):
                    bar.update(episode, f"{step:,} steps")
                    yield moment
                    if signals.received:
                        break
                else:
                    return
            stopped = True

        for episode in range(options.episodes):
            writer.add_episode(moments(episode))
            if stopped:
                break
    if writer.scores:
        games, mean = count(len(writer.scores), "game"), statistics.fmean(writer.scores)
        say(f"Wrote {games}, {writer.steps:,} steps, mean score {mean:,.2f}, to {writer.path}.")
    return 128 + signals.received if signals.received else 0


def _frame(options: Options, moment: Moment) -> np.ndarray:
    assert moment.picture is not None
    frames = moment.picture[None] if options.color else grey(moment.picture[None])
    return (resize(frames, options.frame_size) if options.frame_size else frames)[0]


def _observation(moment: Moment) -> np.ndarray:
    return moment.observation


def _facts(options: Options, player: Player) -> dict[str, object]:
    config, spaces, agent, *_ = player
    protocol = config.protocol_settings(spaces.pixels)
    seen_by_the_agent = ("frame_size", "frame_stack", "color", "ram") if config.atari else ()
    return {
        "algorithm_name": f"{config.alg}, {agent.agent_steps:,} steps" if agent else "a person",
        "game": config.game_title,
        "action_names": spaces.action_names,
        "protocol": {k: v for k, v in protocol.items() if k not in seen_by_the_agent},
        "seed": options.seed,
        "greedy": options.greedy,
        "random_share": options.random_share,
    }
