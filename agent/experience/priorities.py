"""Drawing steps from replay in proportion to their priorities (Schaul et al. 2016)."""

import numpy as np

from agent.interfaces import State


class Priorities:
    """A priority for each step in replay, kept in the leaves of two binary trees.

    In one tree each node holds the sum of its children, and in the other their minimum. Nodes are
    always worked out afresh from their children, so saving the leaves is enough to resume exactly.
    """

    def __init__(self, rows: int, envs: int) -> None:
        self._rows, self._envs = rows, envs
        self._depth = (rows * envs - 1).bit_length()
        self._first_leaf = 1 << self._depth
        self._sums = np.zeros(2 * self._first_leaf)
        self._minima = np.full(2 * self._first_leaf, np.inf)
        self._covered, self._highest = range(0), 1.0

    def cover(self, rows: range) -> None:
        """Give rows that are new in `rows` the highest priority so far, and rows that left it 0."""
        before, self._covered = self._covered, rows
        gone = range(before.start, min(before.stop, rows.start))
        new = range(max(before.stop, rows.start), rows.stop)
        for changed, priority in ((gone, 0.0), (new, self._highest)):
            if changed:
                slots = self._slots(np.array(changed)[:, None], np.arange(self._envs))
                self._write(slots.ravel(), priority)

    def set(self, rows: np.ndarray, envs: np.ndarray, priorities: np.ndarray) -> None:
        self._highest = max(self._highest, float(priorities.max()))
        self._write(self._slots(rows, envs), priorities)

    def sample(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw `count` steps by priority. Returns the replay row and the environment of each."""
        # Draw one step from each of `count` equal parts of the total, so that batches vary less.
        targets = (np.arange(count) + random.random(count)) * (self._sums[1] / count)
        nodes = np.ones(count, int)
        for _ in range(self._depth):
            left = self._sums[2 * nodes]
            # Never enter a subtree whose sum is 0, even if rounding has made the target too large.
            right = (targets >= left) & (self._sums[2 * nodes + 1] > 0)
            nodes, targets = 2 * nodes + right, targets - left * right
        places, envs = np.divmod(nodes - self._first_leaf, self._envs)
        rows = self._covered.start + (places - self._covered.start) % self._rows
        return rows, envs

    def importance(self, rows: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Importance weights that undo the sampling bias: lowest priority / the step's priority."""
        return self._minima[1] / self._sums[self._first_leaf + self._slots(rows, envs)]

    def _slots(self, rows: np.ndarray, envs: np.ndarray) -> np.ndarray:
        return rows % self._rows * self._envs + envs

    def _write(self, slots: np.ndarray, priorities: np.ndarray | float) -> None:
        nodes = self._first_leaf + slots
        self._sums[nodes] = np.float32(priorities)  # as in a checkpoint, so resuming is exact
        self._minima[nodes] = np.where(self._sums[nodes] > 0, self._sums[nodes], np.inf)
        for _ in range(self._depth):
            nodes = nodes // 2
            self._sums[nodes] = self._sums[2 * nodes] + self._sums[2 * nodes + 1]
            self._minima[nodes] = np.minimum(self._minima[2 * nodes], self._minima[2 * nodes + 1])

    def get_state(self) -> State:
        leaves = self._sums[self._first_leaf :][: self._rows * self._envs].astype(np.float32)
        covered = [self._covered.start, self._covered.stop]
        return {"leaves": leaves, "covered": covered, "highest": self._highest}

    def set_state(self, state: State) -> None:
        self._covered, self._highest = range(*state["covered"]), state["highest"]
        self._write(np.arange(self._rows * self._envs), state["leaves"])
