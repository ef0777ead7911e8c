"""The settings that say which game is played, under which protocol, and what the agent sees."""
# ruff: noqa: E501

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent.config.schema import setting
from envs import names
from envs.names import atari_games, title
from envs.protocol import GameSpec

MAX_FRAMES = 10_000_000
_ATARI, _PIXELS, _ROLLOUTS = ("atari",), ("pixels",), ("rollouts",)


@dataclass(frozen=True)
class GameSettings:
    # fmt: off
    env: str = setting("pong", "an Atari game in any usual spelling, or a Gymnasium id")
    sticky: float = setting(GameSpec.sticky, "chance that a frame repeats the last action; v0 and v5 ids give 0.25", 0, 1, only=_ATARI)
    noop_max: int = setting(GameSpec.noop_max, "a game starts with 1 to this many no-op frames", 0, 1000, only=_ATARI)
    fire_reset: bool = setting(GameSpec.fire_reset, "press FIRE at the start and after a lost life", only=_ATARI)
    terminal_on_life_loss: bool = setting(GameSpec.terminal_on_life_loss, "a lost life ends the learner's episode", only=_ATARI + _ROLLOUTS)
    full_action_space: bool = setting(GameSpec.full_action_space, "all 18 actions instead of the game's own", only=_ATARI)
    frame_skip: int = setting(GameSpec.frame_skip, "frames that an action lasts", 1, 60, only=_ATARI)
    max_frames: int = setting(GameSpec.max_frames, "a game is cut off after this many frames (outside Atari: steps)", 1, MAX_FRAMES)
    ram: bool = setting(GameSpec.ram, "observe the console's 128 bytes of RAM instead of its screen", only=_ATARI)
    flicker: float = setting(GameSpec.flicker, "chance that a frame is blanked before the agent sees it", 0, 1, only=_PIXELS)
    frame_size: int = setting(GameSpec.frame_size, "side of the square that frames are resized to", 8, 256, only=_PIXELS)
    frame_stack: int = setting(GameSpec.frame_stack, "frames in an observation", 1, 16, only=_PIXELS)
    clip_rewards: bool = setting(GameSpec.clip_rewards, "learn from the reward's sign (off outside Atari); scores stay raw")
    # fmt: on

    @property
    def atari(self) -> bool:
        return self.env in atari_games()

    @property
    def game_title(self) -> str:
        return title(self.env) if self.atari else self.env

    @property
    def frames_per_step(self) -> int:
        return self.frame_skip if self.atari else 1

    @property
    def step_seconds(self) -> float:
        """At the game's own speed."""
        return self.frame_skip / 60 if self.atari else 1 / 30

    def game_spec(self) -> GameSpec:
        shared = (field.name for field in dataclasses.fields(GameSpec) if field.name != "game")
        spec = GameSpec(self.env, **{name: getattr(self, name) for name in shared})
        return dataclasses.replace(spec, ram=self.ram and self.atari)


def implied_settings(
    flags: Mapping[str, Any], file: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the game's id implies: defaults beneath every preset, and values above what was typed."""
    typed = {**file, **flags}
    name = names.resolve(typed.get("env", GameSettings.env))
    values: dict[str, Any] = {"env": name.game}
    # An id's stickiness counts as set where the id was; a bare name says nothing about it.
    if name.sticky is not None and "sticky" not in (flags if "env" in flags else typed):
        values["sticky"] = name.sticky
    return {"clip_rewards": name.atari}, values


def migrate_saved(saved: Mapping[str, Any]) -> dict[str, Any]:
    """A run's complete settings, from its checkpoint or config.toml, as this release means them."""
    return dict(saved)
