"""Scaling rewards to a size that a critic can learn."""

import math

import numpy as np

from agent.interfaces import State


class RewardScale:
    """Divides each game's rewards by one number, which is measured during training.

    With `root`, a reward r becomes sign(r) sqrt(|r| / m), where m is the mean absolute value of the
    nonzero rewards. A categorical critic cannot predict more than its last bin, `limit`. So if a
    discounted sum of rewards would exceed `limit`, the divisor grows until it fits.
    """

    def __init__(self, games: int, root: bool, limit: float = math.inf) -> None:
        self._root, self._limit = root, limit
        self._total, self._count = np.zeros(games), np.zeros(games)  # for the mean nonzero |reward|
        self._peak = np.zeros(games)  # each game's largest discounted reward sum, before division

    def __call__(self, rewards: np.ndarray) -> np.ndarray:
        """Scale `rewards` [..., N]. With G games, environment n plays game n % G."""
        divisors = np.resize(self.divisors, rewards.shape[-1])
        return (self._compressed(rewards) / divisors).astype(np.float32)

    @property
    def divisors(self) -> np.ndarray:
        usual = np.ones_like(self._total)
        if self._root:
            usual = np.sqrt(np.divide(self._total, self._count, out=usual, where=self._count > 0))
        return np.maximum(usual, self._peak / self._limit)

    def absorb(
        self, rewards: np.ndarray, first: np.ndarray, gamma: float, sums: np.ndarray | float
    ) -> np.ndarray:
        """Update the scale from rewards [T, N]. Returns the discounted `sums` for the next call."""
        games, history = len(self._peak), []
        for reward, starts_episode in zip(self._compressed(rewards), first, strict=False):
            sums = np.where(starts_episode, 0.0, gamma * sums) + reward
            history.append(sums)
        sizes = np.abs(rewards, dtype=float).reshape(-1, games)
        self._total = self._total + sizes.sum(axis=0)
        self._count = self._count + np.count_nonzero(sizes, axis=0)
        self._peak = np.maximum(self._peak, np.abs(history).reshape(-1, games).max(axis=0))
        return history[-1]

    def _compressed(self, rewards: np.ndarray) -> np.ndarray:
        return np.sign(rewards) * np.sqrt(np.abs(rewards)) if self._root else rewards

    def get_state(self) -> State:
        return {"total": self._total, "count": self._count, "peak": self._peak}

    def set_state(self, state: State) -> None:
        self._total, self._count, self._peak = (
            np.array(state[name], float).reshape(self._peak.shape)
            for name in ("total", "count", "peak")
        )
