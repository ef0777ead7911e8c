"""Write an agent's episodes as a Minari data set. Without --checkpoint, you play them yourself."""
# ruff: noqa: E501

import contextlib
import dataclasses
import importlib.util
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gymnasium.envs.registration import EnvSpec

from agent.cli.flags import Parser, parse_flags
from agent.config.schema import setting, settings_of
from agent.display.scene import SceneMaker
from agent.display.summaries import count
from agent.display.terminal import ProgressBar, say
from agent.display.viewer import PlayerViewer
from agent.errors import BadInput, RunFailure
from agent.playing.evaluation import episode_seed, reference_for
from agent.playing.loading import AgentOptions, Player, load_player
from agent.playing.step_by_step import Moment, play_step_by_step, with_noop_action
from agent.signals import StopSignals
from envs.dataset_env import DatasetEnv

if TYPE_CHECKING:
    from agent.playing.minari_writer import DatasetWriter


@dataclass(frozen=True)
class RecordOptions(AgentOptions):
    # fmt: off
    dataset: str | None = setting(None, "a new Minari id, such as pong/agent-v0")
    episodes: int = setting(1, "episodes to play", 1, 1_000_000)
    frame_size: int = setting(84, "side of the stored Atari frames; 0 keeps the screen's own size", 0, 256)
    color: bool = setting(False, "store Atari frames in RGB instead of grey")
    random_share: float = setting(0.0, "chance that a random action replaces the player's", 0, 1)
    # fmt: on


def run(arguments: Sequence[str]) -> int:
    flags = parse_flags(Parser("record", __doc__), settings_of(RecordOptions), arguments)
    options = RecordOptions(**flags)
    if not options.dataset or not (options.checkpoint or options.env):
        raise BadInput("give --dataset ID and --checkpoint AGENT, or --env GAME to play yourself.")
    if not all(map(importlib.util.find_spec, ("minari", "h5py", "PIL"))):
        raise BadInput('`record` needs the extra `record`: pip install ".[record]"')
    from agent.playing.minari_writer import DatasetWriter, check_new

    check_new(options.dataset)
    player, signals = load_player(options), StopSignals()
    player = player if player.agent else with_noop_action(player)
    if not player.config.atari and flags.keys() & {"frame_size", "color"}:
        raise BadInput(
            "outside Atari, observations are stored as they are: drop --frame_size and --color."
        )
    signals.install()
    with _open_env(options, player) as env:
        writer = DatasetWriter(options.dataset, env, _metadata(options, player))
        try:
            _record(options, player, env, writer, signals)
        except OSError as error:
            if not writer.stored_episodes:
                raise
            raise RunFailure(
                f"cannot write to {writer.path}: {error.strerror}. The data set is intact, with "
                f"{count(writer.stored_episodes, 'episode')}. For more, give another --dataset and --seed."
            ) from None
    if writer.scores:
        episodes, mean = count(len(writer.scores), "episode"), statistics.fmean(writer.scores)
        say(f"Wrote {episodes}, {writer.steps:,} steps, mean score {mean:,.2f}, to {writer.path}.")
    else:
        say("No step was played, so nothing was written.")
    return 128 + signals.received if signals.received else 0


def _open_env(options: RecordOptions, player: Player) -> DatasetEnv:
    """Make the environment to record, with a `spec` from which Minari can rebuild it later."""
    game, agent = player.config.game_spec(), player.agent
    arguments: dict[str, Any] = {
        "game": dataclasses.asdict(game),
        "wrapper_state": agent.wrapper_state if agent else "",
        "frame_size": options.frame_size,
        "color": options.color,
    }
    env = DatasetEnv(**arguments, render_mode=None if agent else "rgb_array")
    entry_point = f"{DatasetEnv.__module__}:{DatasetEnv.__name__}"
    env.spec = EnvSpec("atari-agent/Dataset-v0", entry_point, kwargs=arguments)
    return env


def _record(
    options: RecordOptions,
    player: Player,
    env: DatasetEnv,
    writer: "DatasetWriter",
    signals: StopSignals,
) -> None:
    config, person, seed = player.config, None, options.seed
    with contextlib.ExitStack() as resources:
        if not player.agent:
            scenes = SceneMaker(config.game_title, player.spaces.action_names)
            person = PlayerViewer(scenes, config.step_seconds)
            resources.callback(person.close)
        policy = player.policy()
        bar = resources.enter_context(ProgressBar(0, options.episodes, "episodes", sys.stderr))
        resources.enter_context(signals.deferred())
        resources.callback(writer.store)  # keeps the finished episodes even if a later one fails

        def play(episode: int) -> Iterator[Moment]:
            greedy, random_share = options.greedy, options.random_share
            moments = play_step_by_step(
                env.view, policy, seed, episode, greedy, random_share, person
            )
            for step, moment in enumerate(moments, writer.steps):
                bar.update(episode, f"{step:,} steps")
                yield moment
                if signals.received:
                    return

        for episode in range(options.episodes):
            ended = writer.add_episode(play(episode), episode_seed(seed, episode))
            if signals.received or not ended:
                break


def _metadata(options: RecordOptions, player: Player) -> dict[str, object]:
    config, agent, spaces = player.config, player.agent, player.spaces
    protocol = config.protocol_settings(spaces.pixels)
    # Leave these out on Atari: they describe what the agent sees, not the frames that are stored.
    agent_only = {"frame_size", "frame_stack", "color", "ram"} if config.atari else set()
    reference = reference_for(config.game_spec())
    return {
        "algorithm_name": f"{config.alg}, {agent.agent_steps:,} steps" if agent else "a person",
        "game": config.game_title,
        "action_names": spaces.action_names,
        "protocol": {name: value for name, value in protocol.items() if name not in agent_only},
        "agent_settings": config.saved_settings(spaces.pixels) if agent else {},
        "seed": options.seed,
        "greedy": options.greedy,
        "random_share": options.random_share,
    } | ({"ref_min_score": reference.random, "ref_max_score": reference.human} if reference else {})
