"""Tiny tasks with known best scores, to check within seconds that a learner works."""

import functools
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

_Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class _Toy(gymnasium.Env[np.ndarray, Any]):
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._time = 0
        self._begin()
        return self._observe(), {}

    def step(self, action: int) -> _Step:
        self._time += 1
        reward, over = self._advance(action)
        return self._observe(), reward, over, False, {}

    def _begin(self) -> None:
        """Reset the task's own state for a new episode."""

    def _advance(self, action: int) -> tuple[float, bool]:
        raise NotImplementedError

    def _observe(self) -> np.ndarray:
        raise NotImplementedError


class Catch(_Toy):
    """From pixels: move a paddle under a falling ball. Best score 1; random play -2/3."""

    CELLS, CELL_PIXELS = 6, 7
    action_space = spaces.Discrete(3)  # left, stay, right
    observation_space = spaces.Box(0, 255, (CELLS * CELL_PIXELS,) * 2, np.uint8)

    def _begin(self) -> None:
        self._ball = int(self.np_random.integers(self.CELLS))
        self._paddle = self.CELLS // 2

    def _advance(self, action: int) -> tuple[float, bool]:
        self._paddle = min(max(self._paddle + action - 1, 0), self.CELLS - 1)
        if self._time < self.CELLS - 1:
            return 0.0, False
        return (1.0 if self._paddle == self._ball else -1.0), True

    def _observe(self) -> np.ndarray:
        grid = np.zeros((self.CELLS, self.CELLS), np.uint8)
        grid[self._time, self._ball] = grid[-1, self._paddle] = 255
        return grid.repeat(self.CELL_PIXELS, axis=0).repeat(self.CELL_PIXELS, axis=1)


class Corridor(_Toy):
    """Four steps right earn 1; a step left earns 0.1 and ends play. Random play averages 0.156."""

    LENGTH = 4
    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0.0, 1.0, (LENGTH + 1,), np.float32)

    def _advance(self, action: int) -> tuple[float, bool]:
        if action == 0:
            return 0.1, True
        arrived = self._time == self.LENGTH
        return float(arrived), arrived

    def _observe(self) -> np.ndarray:
        return np.eye(self.LENGTH + 1, dtype=np.float32)[self._time]


class Lock(_Toy):
    """20 correct actions in a row earn 1; a wrong one ends the episode. Random play scores 1e-6."""

    CODE = (1, 0, 0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 1, 0, 1, 0, 0, 1, 0, 1)
    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0.0, 1.0, (len(CODE) + 1,), np.float32)

    def _advance(self, action: int) -> tuple[float, bool]:
        right, last = action == self.CODE[self._time - 1], self._time == len(self.CODE)
        return float(right and last), last or not right

    def _observe(self) -> np.ndarray:
        return np.eye(len(self.CODE) + 1, dtype=np.float32)[self._time]


class Recall(_Toy):
    """Pick the action that matches a cue shown three steps ago. Best score 1; without memory 0."""

    DELAY = 3
    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-1.0, 1.0, (2,), np.float32)

    def _begin(self) -> None:
        self._cue = int(self.np_random.integers(2))

    def _advance(self, action: int) -> tuple[float, bool]:
        if self._time <= self.DELAY:
            return 0.0, False
        return (1.0 if action == self._cue else -1.0), True

    def _observe(self) -> np.ndarray:
        cue = 2 * self._cue - 1 if self._time == 0 else 0
        return np.array([cue, self._time == self.DELAY], np.float32)


class Endless(_Toy):
    """Every step earns 1 and no state is terminal, so the true value is 1 / (1 - gamma)."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0.0, 1.0, (1,), np.float32)

    def _advance(self, action: int) -> tuple[float, bool]:
        return 1.0, False

    def _observe(self) -> np.ndarray:
        return np.ones(1, np.float32)


class Field(_Toy):
    """Walk on a grid for 40 steps, with no reward. Tests whether a FeUdal agent follows goals."""

    STEPS, REACH = 40, 8
    MOVES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])
    action_space = spaces.Discrete(len(MOVES))
    observation_space = spaces.Box(-1.0, 1.0, (2,), np.float32)

    def _begin(self) -> None:
        self._place = np.zeros(2, int)

    def _advance(self, action: int) -> tuple[float, bool]:
        self._place = (self._place + self.MOVES[action]).clip(-self.REACH, self.REACH)
        return (self._prize(), True) if self._time == self.STEPS else (0.0, False)

    def _prize(self) -> float:
        return 0.0

    def _observe(self) -> np.ndarray:
        return (self._place / self.REACH).astype(np.float32)


class Corners(Field):
    """Walk 4 steps from the centre of a 5x5 grid. Ending in a corner earns 1; random play 0.5."""

    STEPS, REACH = 4, 2

    def _prize(self) -> float:
        return float(np.abs(self._place).sum() / self.STEPS)


class Crossroads(Field):
    """Walk 3 steps from (0, 0). The reward is max(|x|, |y|) / 3, so a straight line earns 1."""

    STEPS = REACH = 3

    def _prize(self) -> float:
        return float(np.abs(self._place).max() / self.STEPS)


class Trek(Field):
    """Walk 24 steps, and earn 1 for ending 7 or more cells east. Random play averages 0.03."""

    STEPS = 24

    def _prize(self) -> float:
        return float(self._place[0] >= self.REACH - 1)


class Wall(Field):
    """Earn up to 1 for ending near a goal in the north. A wall stops a straight walk at 0.25."""

    STEPS, REACH = 20, 12
    CUP = frozenset({(x, 4) for x in range(-3, 4)} | {(x, y) for x in (-3, 3) for y in (2, 3)})

    def _advance(self, action: int) -> tuple[float, bool]:
        if tuple(self._place + self.MOVES[action]) in self.CUP:
            self._place -= self.MOVES[action]  # a wall: step back, so the move has no net effect
        return super()._advance(action)

    def _prize(self) -> float:
        return 1 - math.dist(self._place, (0, self.REACH)) / self.REACH


class Errand(_Toy):
    """See a cue, wait 30 steps, then walk left or right as cued. Best score 1; no memory 0."""

    CUE, WAIT, WALK = 5, 30, 5
    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-1.0, 1.0, (3,), np.float32)

    def _begin(self) -> None:
        self._cue, self._place = 2 * int(self.np_random.integers(2)) - 1, 0

    def _advance(self, action: int) -> tuple[float, bool]:
        walked = self._time - self.CUE - self.WAIT
        if 0 < walked <= self.WALK:
            self._place += 2 * action - 1
        # The reward comes one step after the walk, so that the agent observes where it ended.
        return (self._cue * self._place / self.WALK, True) if walked > self.WALK else (0.0, False)

    def _observe(self) -> np.ndarray:
        shown, free = self._time < self.CUE, self._time >= self.CUE + self.WAIT
        return np.array([self._cue * shown, free, self._place / self.WALK], np.float32)


class Echo(_Toy):
    """Each of 20 random observations has one correct action, which earns 1 two steps later."""

    SIGNS, DELAY = 20, 2

    def __init__(self, actions: int) -> None:
        self._actions, self._signs = actions, np.eye(4 * actions, dtype=np.float32)
        self.action_space = spaces.Discrete(actions)
        self.observation_space = spaces.Box(0.0, 1.0, (len(self._signs),), np.float32)

    def _begin(self) -> None:
        self._shown = self.np_random.integers(len(self._signs), size=self.SIGNS + self.DELAY + 1)
        self._owed = [0.0] * self.DELAY

    def _advance(self, action: int) -> tuple[float, bool]:
        self._owed.append(float(action == self._shown[self._time - 1] % self._actions))
        return self._owed.pop(0), self._time == self.SIGNS + self.DELAY

    def _observe(self) -> np.ndarray:
        return self._signs[self._shown[self._time]].copy()


_PLAIN = (Catch, Corridor, Lock, Recall, Endless, Errand, Field, Corners, Crossroads, Trek, Wall)
TOY_TASKS: dict[str, Callable[[], _Toy]] = {f"Toy/{task.__name__}-v0": task for task in _PLAIN}
TOY_TASKS |= {f"Toy/Echo{n}-v0": functools.partial(Echo, n) for n in (2, 3, 4, 6, 8)}
