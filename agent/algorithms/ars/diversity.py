"""Measuring how differently a population's policies behave (DvD; Parker-Holder et al. 2020)."""

import numpy as np

from agent.interfaces import State

_RIDGE = 1e-9  # keeps the log-determinant finite when two policies behave the same


def rbf_kernel(points: np.ndarray, sigma: float = 1.0) -> np.ndarray:
    """The Gaussian similarity [N, N] of each pair of `points` [N, F]."""
    points = points.astype(np.float64)
    return np.exp(-np.square(points[:, None] - points).sum(axis=-1) / (2 * sigma**2))


def log_diversity(behaviours: np.ndarray) -> float:
    """The diversity of a population, from its action probabilities [policies, states, actions].

    Diversity is the determinant of the matrix of similarities between the policies. It is returned
    as a logarithm, because for a large population the determinant is too small for a float.
    """
    members, states, _ = behaviours.shape
    kernel = rbf_kernel(behaviours.reshape(members, -1), states**0.5)
    return float(np.linalg.slogdet(kernel + _RIDGE * np.eye(members)).logabsdet)


class Bandit:
    """A two-armed bandit (Thompson sampling). ARS uses it to turn the diversity bonus on or off."""

    def __init__(self) -> None:
        self._counts = np.ones((2, 2))  # [arm, successes or failures]; 1 is a uniform prior

    def choose(self, random: np.random.Generator) -> int:
        return int(np.argmax(random.beta(*self._counts.T)))

    def record(self, arm: int, success: bool) -> None:
        self._counts[arm, 0 if success else 1] += 1

    def get_state(self) -> State:
        return {"counts": self._counts.copy()}

    def set_state(self, state: State) -> None:
        self._counts = state["counts"].copy()
