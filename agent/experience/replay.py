"""A replay memory that stores each frame once, and rebuilds stacks and n-step returns."""

import math
from typing import NamedTuple

import numpy as np

from agent.experience.frames import PLAIN_BYTES, Frames
from agent.experience.rollout import Rollout
from agent.interfaces import Segments, State, Tensor
from agent.ops.rewards import RewardScale
from envs.protocol import Spaces

_SEGMENT_BYTES = 1 << 23
_LEAST_SEGMENTS = 16
_BYTES_BESIDE_A_FRAME = 11  # a step's action, reward and three flags
_SHRINKAGE = 10  # a cautious guess at how many times compression shrinks frames


def replay_bytes(spaces: Spaces, steps: int) -> tuple[int, int]:
    """Roughly how many bytes a buffer of this many steps takes in memory, and on disk."""
    plain = steps * math.prod(spaces.stored_shape) * spaces.observation_dtype.itemsize
    compressed = plain // _SHRINKAGE if spaces.pixels else plain
    in_memory = plain if plain <= PLAIN_BYTES else PLAIN_BYTES + compressed
    return in_memory + steps * _BYTES_BESIDE_A_FRAME, compressed + steps * _BYTES_BESIDE_A_FRAME


class Transitions(NamedTuple):
    """A batch of single steps. The target for Q(s, a) is reward + discount x V(next state)."""

    observations: Tensor  # [1, B, ...]
    actions: Tensor  # [1, B]
    rewards: Tensor  # the discounted sum of the k rewards in an n-step return (k <= n)
    discounts: Tensor  # gamma^k after k rewards, or 0 if the episode terminated
    next_observations: Tensor
    weights: Tensor  # in the loss; 0 for a truncated step, whose next observation is not stored
    extras: dict[str, Tensor] = {}  # noqa: RUF012  [1, B, ...] each, such as Rainbow's noise


class Replay:
    """A ring buffer of rows. A row holds one step of every environment.

    Rows are numbered from the start of the run, so their numbers keep rising as the ring wraps.
    Checkpoints save the ring in blocks of rows, called segments, and write each full one only once.

    The last observation of a truncated episode is not stored. So returns bootstrap from the
    observation before it, and the truncated step itself is left out of the loss.
    """

    PARTS = ("added", "unfinished", "segments")  # the keys that `get_state` returns

    def __init__(
        self,
        spaces: Spaces,
        envs: int,
        capacity: int,
        steps: int,
        gamma: float,
        reward_scale: RewardScale | None = None,
        block_rows: int = 8,
    ) -> None:
        self._reward_scale = reward_scale
        self._spaces, self._envs, self._steps, self._gamma = spaces, envs, steps, gamma
        self._depth = spaces.depth if spaces.builds_stacks else 1
        self._capacity, self._added = capacity // envs, 0
        row_bytes = envs * math.prod(spaces.stored_shape) * spaces.observation_dtype.itemsize
        self._segment = max(1, min(_SEGMENT_BYTES // row_bytes, self._capacity // _LEAST_SEGMENTS))
        # Checkpoints save whole segments of rows. The ring has one segment to spare, so that new
        # rows never overwrite part of a segment that must still be saved.
        self._size = (math.ceil(self._capacity / self._segment) + 1) * self._segment
        columns = {
            "actions": "i4",
            "rewards": "f4",
            "first": "?",
            "terminated": "?",
            "truncated": "?",
        }
        self._ring = {name: np.zeros((self._size, envs), kind) for name, kind in columns.items()}
        self._frames = Frames(spaces, envs, self._size, block_rows)

    def add(self, rollout: Rollout) -> None:
        columns = {name: getattr(rollout, name) for name in self._ring}
        self._append(columns | {"frames": self._spaces.stored_part(rollout.observations)})

    def _append(self, rows: State) -> None:
        for t in range(len(rows["actions"])):
            for name, column in self._ring.items():
                column[self._added % self._size] = rows[name][t]
            self._frames.write(self._added, rows["frames"][t])
            self._added += 1

    @property
    def _oldest(self) -> int:
        return max(0, self._added - self._capacity)

    @property
    def usable_rows(self) -> range:
        """The rows that can be sampled: their frame stacks and the next `steps` rows are stored."""
        return range(self._oldest + self._depth - 1, self._added - self._steps)

    def sequences(self, starts: np.ndarray, envs: np.ndarray) -> Rollout:
        """Sequences of `steps` steps, each from one row of `starts` in one of `envs`."""
        starts, envs = self._checked(starts, envs)
        rows = starts + np.arange(self._steps + 1)[:, None]
        columns = {
            name: self._ring[name][rows[:-1] % self._size, envs]
            for name in ("actions", "terminated", "truncated")
        }
        return Rollout(
            observations=self._observations(rows, envs),
            first=self._ring["first"][rows % self._size, envs],
            rewards=self._rewards((rows[:-1] % self._size, envs)),
            memory=np.zeros((len(envs), 0), np.float32),
            values=None,  # the values and probabilities at the time of playing are out of date
            log_policy=None,
            final_values=None,
            **columns,
        )

    def transitions(self, rows: np.ndarray, envs: np.ndarray) -> Transitions:
        """The n-step transitions that begin at these rows, in these environments."""
        return self._transitions(*self._checked(rows, envs))

    def example_transition(self) -> Transitions:
        """A dummy batch with the right shapes, available even while replay is empty."""
        return self._transitions(np.array([self._added]), np.zeros(1, int))

    def _checked(self, rows: np.ndarray, envs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Refuse rows outside `usable_rows`: their frames are overwritten or not yet stored."""
        rows, envs, usable = np.asarray(rows), np.asarray(envs), self.usable_rows
        if rows.dtype.kind not in "iu" or rows.min() < usable.start or rows.max() >= usable.stop:
            raise ValueError(
                f"sample must give whole numbers in replay.usable_rows, {usable}, "
                f"and gave rows from {rows.min()} to {rows.max()}"
            )
        return rows, envs

    def _transitions(self, rows: np.ndarray, envs: np.ndarray) -> Transitions:
        window = (rows[:, None] + np.arange(self._steps)) % self._size, envs[:, None]
        terminated, truncated = self._ring["terminated"][window], self._ring["truncated"][window]
        # A return includes the step that terminates an episode, but stops before a truncated step.
        counted = (terminated.cumsum(axis=1) - terminated + truncated.cumsum(axis=1)) == 0
        lengths, ended = counted.sum(axis=1), (terminated & counted).any(axis=1)
        weights = counted * self._gamma ** np.arange(self._steps)
        fields = (
            self._observations(rows[None], envs)[0],
            self._ring["actions"][rows % self._size, envs],
            (weights * self._rewards(window)).sum(axis=1).astype(np.float32),
            (~ended * self._gamma**lengths).astype(np.float32),
            self._observations((rows + lengths)[None], envs)[0],
            (lengths > 0).astype(np.float32),
        )
        return Transitions(*(field[np.newaxis] for field in fields))

    def _rewards(self, where: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        rewards: np.ndarray = self._ring["rewards"][where]
        return self._reward_scale(rewards) if self._reward_scale else rewards

    def _observations(self, rows: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Rebuild the stacks of frames [T, B, ...], for `rows` that are consecutive along T."""
        steps, depth = len(rows), self._depth
        needed = rows[0] + np.arange(1 - depth, steps)[:, None]
        frames = self._frames.read(needed[0], len(needed), envs)
        first = self._ring["first"][needed % self._size, envs]
        if not self._spaces.builds_stacks:
            return frames
        stacks = np.empty((*rows.shape, *self._spaces.observation_shape), frames.dtype)
        began = np.zeros(rows.shape, bool)  # true once a stack reaches into an earlier episode
        for place in reversed(range(depth)):
            stacks[..., place] = frames[place : place + steps, ..., 0]
            stacks[began, ..., place] = 0
            began |= first[place : place + steps]
        for channel in range(1, frames.shape[-1]):
            stacks[..., depth - 1 + channel] = frames[depth - 1 :, ..., channel]
        return stacks

    def _rows_of(self, segment: int, count: int) -> State:
        start, envs = segment * self._segment, np.arange(self._envs)
        rows = {name: column[start % self._size :][:count] for name, column in self._ring.items()}
        return rows | {"frames": self._frames.read(np.full(self._envs, start), count, envs)}

    def get_state(self) -> State:
        """The state to checkpoint. It holds views of the ring, so save it before the next `add`."""
        whole, rest = divmod(self._added, self._segment)
        numbers = range(self._oldest // self._segment, whole)
        return {
            "added": self._added,
            "unfinished": self._rows_of(whole, rest),
            "segments": Segments(numbers, lambda number: self._rows_of(number, self._segment)),
        }

    def set_state(self, state: State) -> None:
        segments = state["segments"]
        self._added = segments.numbers.start * self._segment
        for number in segments.numbers:
            self._append(segments.read(number))
        self._append(state["unfinished"])
        if self._added != state["added"]:
            raise ValueError("its replay buffer's segments do not add up")
