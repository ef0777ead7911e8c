"""Loading a saved agent, for the commands and for `agent.api`, and fitting it to a game."""
# ruff: noqa: E501

from dataclasses import dataclass
from typing import NamedTuple

from agent.config.game import MAX_FRAMES, PROTOCOLS, evaluation_settings
from agent.config.learners import learner_of
from agent.config.resolve import resolve
from agent.config.schema import setting, settings_of
from agent.config.settings import MAX_SEED, Config
from agent.experience.random_policy import RandomPolicy
from agent.interfaces import Policy, TrainedPolicy
from agent.messages import warn
from agent.playing.transfer import check_one_game, check_spaces, on_another_game
from agent.storage.checkpoint import Checkpoint, expecting_valid
from agent.storage.finding import WHICH, choose_checkpoint
from envs.making import describe
from envs.protocol import LAYOUTS, Spaces


@dataclass(frozen=True)
class CheckpointOptions:
    """The flags that choose a saved agent."""

    # fmt: off
    checkpoint: str | None = setting(None, "a run directory, a checkpoint file, or pretrained:GAME", path=True)
    which: str = setting("latest", "the checkpoint to take from a run directory", choices=WHICH)
    member: int | None = setting(None, "the member of an ARS population to use; default the leader", 0, 1000)
    network: str | None = setting(None, "the module:name of the agent's network, if it is your own")
    alg: str | None = setting(None, "the module:name of the agent's learner, if it is your own")
    allow_code_change: bool = setting(False, "go on although a plug-in's code has changed since training")
    # fmt: on

    def load(self) -> tuple[Checkpoint, str]:
        """Returns the agent, and words such as "latest" that say which checkpoint was chosen."""
        return choose_checkpoint(
            self.checkpoint or "",
            self.which,
            warn,
            self.member,
            alg=self.alg,
            network=self.network,
            allow_code_change=self.allow_code_change,
        )


@dataclass(frozen=True)
class GameOptions:
    """The flags that choose what is played, and under which rules."""

    # fmt: off
    env: str | None = setting(None, "the game; an agent can play its own games, and any Atari game whose actions it has")
    wrapper: str | None = setting(None, "the agent's wrappers or other wrappers, as module:name; or none")
    observation_layout: str | None = setting(None, "how the observation is read; only without an agent", choices=("auto", *LAYOUTS))
    protocol: str | None = setting(None, "play under this published protocol; default as trained", choices=tuple(PROTOCOLS))
    mode: int | None = setting(None, "one of the game's modes; default as trained", 0, 1000)
    difficulty: int | None = setting(None, "one of the game's difficulties; default as trained", 0, 1000)
    sticky: float | None = setting(None, "chance that a frame repeats the last action; default as trained", 0, 1)
    max_frames: int | None = setting(None, "an episode is cut off after this many frames; default as trained", 1, MAX_FRAMES)
    seed: int = setting(0, "seeds the episodes and the sampling of actions", 0, MAX_SEED)
    # fmt: on


@dataclass(frozen=True)
class AgentOptions(GameOptions, CheckpointOptions):
    greedy: bool = setting(False, "take the likeliest action instead of sampling")


class Player(NamedTuple):
    """One game's settings, and who plays it. `agent` is None for random or human play."""

    config: Config
    spaces: Spaces
    agent: Checkpoint | None = None
    which: str | None = None  # such as "latest" or "best by training score"
    trained_on: str | None = None

    def policy(self) -> Policy:
        if not self.agent:
            return RandomPolicy(self.spaces.num_actions)
        learner_of(self.config).runtime.start_for_playing()
        return load_policy(self.agent)


def load_player(options: GameOptions) -> Player:
    flags = {name: getattr(options, name) for name in settings_of(GameOptions) if name != "seed"}
    flags = {name: value for name, value in flags.items() if value is not None}
    if not (isinstance(options, AgentOptions) and options.checkpoint):
        config, spaces = resolve(flags)
        check_one_game(config)
        return Player(config, spaces)
    agent, which = options.load()
    config = evaluation_settings(agent.config, flags, warn)
    check_one_game(config)
    spaces, trained_on = describe(config.game_spec()), agent.config.game_title
    if config.env != agent.config.env:
        agent = on_another_game(agent, config, spaces)
    check_spaces(agent, spaces)
    return Player(config, spaces, agent, which, trained_on)


def load_policy(checkpoint: Checkpoint) -> TrainedPolicy:
    config, spaces = checkpoint.config, checkpoint.spaces
    policy: TrainedPolicy = learner_of(config).build_policy(config, spaces, to_load=True)
    with expecting_valid(checkpoint.path):
        policy.set_state(checkpoint.policy)
    return policy
