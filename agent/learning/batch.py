"""What a loss is taken over: a rollout as it was played, or with its returns worked out."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from agent.backend.compilation import compiled, floats
from agent.backend.lazy import tf
from agent.interfaces import Rollout, Tensor
from agent.ops.returns import bootstrap_time_limits, generalized_advantages
from agent.ops.statistics import standardize

# A named tuple of arrays [T, B, ...], or dictionaries of them, but for a `memory` [B, M].
AnyBatch = TypeVar("AnyBatch", bound=NamedTuple)


class Batch(NamedTuple):
    """B sequences of T steps."""

    observations: Tensor  # [T, B, ...]
    first: Tensor  # [T, B]
    actions: Tensor  # [T, B]
    old_log_policy: Tensor  # [T, B, A]
    old_values: Tensor  # [T, B]
    returns: Tensor  # [T, B]
    advantages: Tensor  # [T, B]
    memory: Tensor  # [B, M]
    extras: dict[str, Tensor] = {}  # noqa: RUF012  [T, B, ...] each; for a loss of one's own

    @staticmethod
    def of(rollout: Rollout, gamma: float, lam: float = 1.0) -> "Batch":
        """With generalised advantages; where `lam` is 1, its returns are the n-step ones."""
        played = Trajectory.of(rollout)
        inputs = (getattr(played, name) for name in _ADVANTAGE_INPUTS)
        return played.batch(compiled_advantages(gamma, lam)(*inputs).numpy())

    def as_single_steps(self) -> "Batch":
        """T B sequences of one step, which is all the same to a feed-forward network."""
        steps = map_batch(self, lambda field: field.reshape(1, -1, *field.shape[2:]), lambda m: m)
        return steps._replace(memory=np.zeros((self.actions.size, 0), np.float32))

    def with_standard_advantages(self, sequences: np.ndarray | None = None) -> "Batch":
        """To mean 0 and deviation 1: in all of it, or within some of its sequences."""
        if sequences is None:
            return self._replace(advantages=standardize(self.advantages))
        advantages = self.advantages.copy()
        advantages[:, sequences] = standardize(advantages[:, sequences])
        return self._replace(advantages=advantages)


class Trajectory(NamedTuple):
    """For a learner that works out its returns inside its loss. See `Rollout` for the fields."""

    observations: Tensor  # [T+1, B, ...]
    first: Tensor
    values: Tensor
    actions: Tensor  # [T, B]
    log_policy: Tensor
    rewards: Tensor
    terminated: Tensor
    truncated: Tensor
    final_values: Tensor
    memory: Tensor  # [B, M]
    extras: dict[str, Tensor] = {}  # noqa: RUF012

    @staticmethod
    def of(rollout: Rollout) -> "Trajectory":
        arrays = [getattr(rollout, name) for name in Trajectory._fields[:-2]]
        return Trajectory._make([*arrays, rollout.initial_memory, {}])

    def advantages(self, gamma: Tensor, lam: Tensor) -> Tensor:
        return _advantages(gamma, lam, *(getattr(self, name) for name in _ADVANTAGE_INPUTS))

    def batch(self, advantages: Tensor) -> Batch:
        return Batch(
            observations=self.observations[:-1],
            first=self.first[:-1],
            actions=self.actions,
            old_log_policy=self.log_policy,
            old_values=self.values[:-1],
            returns=advantages + self.values[:-1],
            advantages=advantages,
            memory=self.memory,
        )


_ADVANTAGE_INPUTS = ("rewards", "values", "final_values", "terminated", "truncated")


def _advantages(gamma: Tensor, lam: Tensor, *inputs: Tensor) -> Tensor:
    rewards, values, final_values, terminated, truncated = inputs
    rewards = bootstrap_time_limits(rewards, truncated, final_values, gamma)
    return generalized_advantages(rewards, terminated | truncated, values, gamma, lam)


@functools.lru_cache(8)
def compiled_advantages(gamma: float, lam: float) -> Callable[..., Tensor]:
    """A function of rewards, values, final values, terminated and truncated."""
    numbers, flags = floats(None, None), tf.TensorSpec([None, None], tf.bool)
    return compiled(lambda *inputs: _advantages(gamma, lam, *inputs), *[numbers] * 3, flags, flags)


def map_batch(
    batch: AnyBatch, of_steps: Callable[[Tensor], Tensor], of_memory: Callable[[Tensor], Tensor]
) -> AnyBatch:
    def mapped(name: str, field: Tensor) -> Tensor:
        if isinstance(field, dict):
            return {key: of_steps(each) for key, each in field.items()}
        return of_memory(field) if name == "memory" else of_steps(field)

    return batch._make(map(mapped, batch._fields, batch))


def select(batch: AnyBatch, sequences: slice | np.ndarray) -> AnyBatch:
    return map_batch(batch, lambda field: field[:, sequences], lambda memory: memory[sequences])


def signature_of(batch: AnyBatch) -> AnyBatch:
    """For compiling a function of batches like this one, of any length and width."""

    def spec(array: np.ndarray, free: int) -> Tensor:
        dtype = np.float32 if array.dtype.kind == "f" else array.dtype
        return tf.TensorSpec([*[None] * free, *array.shape[free:]], dtype)

    return map_batch(batch, lambda field: spec(field, 2), lambda memory: spec(memory, 1))
