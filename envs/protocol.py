"""The types that describe an environment: its game and rules, its spaces, and its interface."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from agent import plugins
from agent.errors import BadInput
from envs.wrapper_state import StatefulWrappers

if TYPE_CHECKING:
    from envs.atari import AtariEnvironment

STACK_LAYOUTS = ("stack_first", "stack_last")
LAYOUTS = ("vector", "channels_last", "channels_first", *STACK_LAYOUTS)
MAX_STACK = 16


def split_list(text: str | None) -> tuple[str, ...]:
    """Split a comma-separated setting into its items."""
    return tuple(item.strip() for item in (text or "").split(",") if item.strip())


@dataclass(frozen=True)
class GameSpec:
    """What to play, and by which rules. By default, episodes start with 1 to 30 no-op frames."""

    game: str  # a ROM name, ROM names joined by +, a Gymnasium id, or module:function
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
    color: bool = False
    clip_rewards: bool = True
    mode: int | None = None
    difficulty: int | None = None
    wrapper: str | None = None  # a comma-separated list of module:name; the first is innermost
    observation_layout: str | None = None  # axis order, one of LAYOUTS; None infers it
    log_info: str | None = None  # the keys of the environment's `info` to log, comma-separated

    @property
    def games(self) -> list["GameSpec"]:
        """A spec for each game that the agent plays. Environment i plays game i % len(games)."""
        return [replace(self, game=rom) for rom in self.game.split("+")] if self.atari else [self]

    @property
    def wrappers(self) -> tuple[str, ...]:
        return split_list(self.wrapper)

    @property
    def info_keys(self) -> tuple[str, ...]:
        return split_list(self.log_info)

    @property
    def plain_atari(self) -> bool:
        """Whether the emulator is driven directly, with neither Gymnasium nor a user's code."""
        return self.atari and not self.wrappers

    @property
    def label(self) -> str:
        """The game and its wrappers, as error messages name them."""
        return f"{self.game} under {', '.join(self.wrappers)}" if self.wrappers else self.game

    @property
    def importable(self) -> bool:
        """Whether another process can make this environment: not if a notebook defines its code."""
        if not all(map(plugins.is_importable, self.wrappers)):
            return False
        if self.atari:
            return True
        from envs.registry import is_importable

        return is_importable(self.game)

    def check_importable(self, purpose: str) -> None:
        if not self.importable:
            raise BadInput(
                f"{purpose} needs an environment that other processes can import, but "
                f"{self.label} exists only in this process. Move it to a module, and name it "
                "as module:name."
            )


@dataclass(frozen=True)
class Spaces:
    """What the agent observes (a stack of uint8 frames, or a float32 vector), and its actions."""

    observation_shape: tuple[int, ...]
    action_names: tuple[str, ...]
    color: bool = False  # if true, the last two channels are the newest frame's colour (Cb and Cr)
    own_actions: tuple[tuple[str, ...], ...] = ()  # each game's actions, if there are several games
    # `layout` and `info_keys` do not affect the network, so `==` ignores them.
    layout: str | None = field(default=None, compare=False)  # Gymnasium's axis order; see LAYOUTS
    info_keys: tuple[str, ...] = field(default=(), compare=False)  # the keys of `info` to log

    @classmethod
    def of(
        cls,
        spec: GameSpec,
        frame_shape: tuple[int, ...],
        action_names: tuple[str, ...],
        layout: str | None = None,
    ) -> "Spaces":
        """The actions, and the observations after preprocessing, for raw frames of this shape."""
        depth = frame_shape[0] if layout in STACK_LAYOUTS else spec.frame_stack
        color = spec.color and len(frame_shape) == 3 and layout not in STACK_LAYOUTS
        frames = (spec.frame_size, spec.frame_size, depth + 2 * color)
        shape = frame_shape if len(frame_shape) == 1 else frames
        return cls(shape, action_names, color, (), layout, spec.info_keys)

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> "Spaces":
        return cls(
            tuple(map(int, saved["observation_shape"])),
            tuple(map(str, saved["action_names"])),
            bool(saved.get("color")),
            tuple(tuple(map(str, each)) for each in saved.get("own_actions", ())),
        )

    @property
    def pixels(self) -> bool:
        return len(self.observation_shape) == 3

    @property
    def depth(self) -> int:
        """The number of frames in a stack."""
        return self.observation_shape[-1] - 2 * self.color

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The shape of one frame of an image observation, or of a whole vector observation."""
        frame = (*self.observation_shape[:2], 3 if self.color else 1)
        return frame if self.pixels else self.observation_shape

    @property
    def statistics_shape(self) -> tuple[int, ...]:
        return (len(self.own_actions), *self.frame_shape) if self.own_actions else self.frame_shape

    def newest_frames(self, observations: np.ndarray) -> np.ndarray:
        return observations[..., self.depth - 1 :] if self.pixels else observations

    @property
    def builds_stacks(self) -> bool:
        """Whether we build the frame stack; false for vectors and for frames that come stacked."""
        return self.pixels and self.layout not in STACK_LAYOUTS

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The shape that a replay buffer stores per step: one frame, or a whole observation."""
        return self.frame_shape if self.builds_stacks else self.observation_shape

    def stored_part(self, observations: np.ndarray) -> np.ndarray:
        return self.newest_frames(observations) if self.builds_stacks else observations

    @property
    def observation_dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.pixels else np.float32)

    @property
    def num_actions(self) -> int:
        return len(self.action_names)

    @property
    def first_action(self) -> int:
        """The number of the first action: the `start` of Gymnasium's `Discrete`, or 0 in Atari."""
        name = self.action_names[0]
        return int(name) if name.removeprefix("-").isdecimal() else 0


class StepResult(NamedTuple):
    reward: float  # for learning: clipped if `clip_rewards` is set, then changed by any wrappers
    life_lost: bool
    game_over: bool
    capped: bool  # the episode was cut off by a time limit


class Environment(Protocol):
    """One running copy of an Atari game or a Gymnasium environment.

    Resuming replays the current episode, so an episode must depend only on its seed, its actions
    and the state of `wrappers`.
    """

    spaces: Spaces
    wrappers: StatefulWrappers
    action_names: tuple[str, ...]
    frame_shape: tuple[int, ...]  # (features,), or (rows, columns) with optional stack and RGB axes
    reward_sum: float  # the sum of the rewards that `step` has returned since `reset`

    @property
    def console(self) -> "AtariEnvironment | None":
        """The Atari environment beneath any wrappers, or None if this is not Atari."""

    @property
    def score(self) -> float:
        """The sum of the raw rewards since `reset`, even in the automatic steps that start play."""

    @property
    def info(self) -> dict[str, Any]:
        """Gymnasium's `info` dictionary from the last step or reset."""

    def reset(self, seed: int) -> None: ...

    def step(self, action: int) -> StepResult: ...

    def observe(self, out: np.ndarray) -> None:
        """Write the current frame, before preprocessing, into `out`."""

    def render(self) -> np.ndarray | None:
        """An RGB picture, or None if the environment cannot draw. Drawing changes no state."""

    def close(self) -> None: ...
