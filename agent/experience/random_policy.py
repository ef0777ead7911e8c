"""The policy that picks actions uniformly at random, as a baseline for scores."""

import numpy as np

from agent.interfaces import Decision, Policy
from agent.ops.sampling import choose_actions


class RandomPolicy(Policy):
    def __init__(self, num_actions: int) -> None:
        self._num_actions = num_actions

    def initial_memory(self, count: int) -> np.ndarray:
        return np.zeros((count, 0), np.float32)

    def act(
        self,
        observations: np.ndarray,
        memory: np.ndarray,
        first: np.ndarray,
        draws: np.ndarray | None,
        noise: np.ndarray | None = None,
        game_ids: np.ndarray | None = None,
    ) -> Decision:
        count = len(observations)
        log_policy = np.full((count, self._num_actions), -np.log(self._num_actions), np.float32)
        actions = choose_actions(log_policy, draws)
        return Decision(actions, log_policy, log_policy, np.zeros(count, np.float32), memory)
