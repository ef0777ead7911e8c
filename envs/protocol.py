"""What is played, under which rules, and what an agent sees of it."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np


@dataclass(frozen=True)
class GameSpec:
    """A game and its protocol. The defaults are those behind the published Atari scores."""

    game: str  # a ROM name such as space_invaders, or a Gymnasium id
    atari: bool = True
    sticky: float = 0.0
    noop_max: int = 30
    fire_reset: bool = True
    terminal_on_life_loss: bool = True
    full_action_space: bool = False
    max_frames: int = 108_000
    frame_skip: int = 4
    ram: bool = False
    flicker: float = 0.0
    frame_size: int = 84
    frame_stack: int = 4
    clip_rewards: bool = True


@dataclass(frozen=True)
class Spaces:
    """The agent's side of a game: a stack of uint8 frames or a float32 vector in, an action out."""

    observation_shape: tuple[int, ...]
    action_names: tuple[str, ...]

    @property
    def pixels(self) -> bool:
        return len(self.observation_shape) == 3

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """Of what is new in each observation."""
        return (*self.observation_shape[:2], 1) if self.pixels else self.observation_shape

    def newest_frames(self, observations: np.ndarray) -> np.ndarray:
        return observations[..., -1:] if self.pixels else observations

    @property
    def observation_dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.pixels else np.float32)

    @property
    def num_actions(self) -> int:
        return len(self.action_names)

    @property
    def first_action(self) -> int:
        """The environment's number for our action 0. Outside Atari, actions are named by number."""
        name = self.action_names[0]
        return int(name) if name.removeprefix("-").isdecimal() else 0


class Outcome(NamedTuple):
    reward: float  # raw
    life_lost: bool
    game_over: bool
    capped: bool  # cut off by a time limit, not ended by the game


class Game(Protocol):
    """One game. Its course must be a function of the seed and the actions to be restorable."""

    action_names: tuple[str, ...]
    frame_shape: tuple[int, ...]  # (rows, columns), (rows, columns, 3) or (features,)

    @property
    def score(self) -> float:
        """The raw sum since `reset`, hidden steps included."""

    def reset(self, seed: int) -> None: ...

    def step(self, action: int) -> Outcome: ...

    def observe(self, out: np.ndarray) -> None:
        """Write the current frame, before preprocessing, into `out`."""

    def render(self) -> np.ndarray | None:
        """An RGB picture for people, if the game can draw one. Never changes the game."""

    def close(self) -> None: ...
