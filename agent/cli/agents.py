"""The flags that name an agent and the game that it plays, for the commands that run one."""
# ruff: noqa: E501

from dataclasses import dataclass
from typing import NamedTuple

from agent.config.game import MAX_FRAMES, PROTOCOLS, evaluation_settings
from agent.config.resolve import resolve
from agent.config.schema import setting, settings_of
from agent.config.settings import MAX_SEED, Config
from agent.messages import warn
from agent.playing.transfer import check_one_game, on_another_game
from agent.storage.checkpoint import WHICH, Checkpoint, choose_checkpoint
from agent.training.continuation import check_spaces
from envs.making import describe
from envs.protocol import LAYOUTS, Spaces


@dataclass(frozen=True)
class GameOptions:
    # fmt: off
    env: str | None = setting(None, "the game; for an agent, one of its own, or an Atari game whose actions it has")
    wrapper: str | None = setting(None, "the wrappers that an agent was trained under, or others, as module:name; or none")
    observation_layout: str | None = setting(None, "without an agent, how the game's observation is read", choices=("auto", *LAYOUTS))
    protocol: str | None = setting(None, "play under this published protocol; default as trained", choices=tuple(PROTOCOLS))
    mode: int | None = setting(None, "one of the game's modes; default as trained", 0, 1000)
    difficulty: int | None = setting(None, "one of the game's difficulties; default as trained", 0, 1000)
    sticky: float | None = setting(None, "chance that a frame repeats the last action; default as trained", 0, 1)
    max_frames: int | None = setting(None, "the frame cap; default as trained", 1, MAX_FRAMES)
    seed: int = setting(0, "names the list of games", 0, MAX_SEED)
    # fmt: on

    @property
    def game_flags(self) -> dict[str, object]:
        values = {name: getattr(self, name) for name in settings_of(GameOptions) if name != "seed"}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class AgentOptions(GameOptions):
    # fmt: off
    checkpoint: str | None = setting(None, "a run directory, one file, or pretrained:GAME", path=True)
    which: str = setting("latest", "the checkpoint to take from a run directory", choices=WHICH)
    member: int | None = setting(None, "of a population, this member instead of its leader", 0, 1000)
    network: str | None = setting(None, "the agent's network again, if it is a module:name")
    alg: str | None = setting(None, "its learner again, if it is a module:name")
    allow_code_change: bool = setting(False, "go on although the code of one of its plug-ins has changed")
    greedy: bool = setting(False, "take the likeliest action instead of sampling")
    # fmt: on


class Player(NamedTuple):
    """One game, and any agent that is fit to play it."""

    config: Config
    spaces: Spaces
    agent: Checkpoint | None = None
    which: str | None = None  # in words
    trained_on: str | None = None


def open_game(options: GameOptions) -> Player:
    config, spaces = resolve(options.game_flags)
    check_one_game(config)
    return Player(config, spaces)


def open_agent(options: AgentOptions) -> Player:
    if not options.checkpoint:
        return open_game(options)
    agent, which = choose_checkpoint(
        options.checkpoint,
        options.which,
        warn,
        options.member,
        alg=options.alg,
        network=options.network,
        allow_code_change=options.allow_code_change,
    )
    config = evaluation_settings(agent.config, options.game_flags, warn)
    check_one_game(config)
    spaces, trained_on = describe(config.game_spec()), agent.config.game_title
    if config.env != agent.config.env:
        agent = on_another_game(agent, config, spaces)
    check_spaces(agent, spaces)
    return Player(config, spaces, agent, which, trained_on)
