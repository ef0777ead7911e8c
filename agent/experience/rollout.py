"""`Rollout`: the arrays of experience that go from the sampler to the loss."""

import functools
import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from agent.backend.compilation import compiled, flags, floats
from agent.backend.lazy import tf
from agent.interfaces import Tensor
from agent.ops.returns import bootstrap_time_limits, generalized_advantages
from agent.ops.statistics import standardize

# A `Rollout`, or any named tuple of arrays [T, B, ...] that has `observations`.
AnyBatch = TypeVar("AnyBatch", bound=NamedTuple)


class Estimator(NamedTuple):
    """How a batch got its returns, so that they can be worked out again if its rewards change."""

    function: Callable[["Rollout"], np.ndarray]  # gives returns or advantages; both shift alike
    values: np.ndarray  # the values [T+1, B], including the final row that the batch has dropped

    def __call__(self, batch: "Rollout") -> np.ndarray:
        return np.asarray(self.function(batch._with(values=self.values)), np.float32)


class _Fields(NamedTuple):
    observations: Tensor  # [T+1, B, ...]; an episode's final observation is not kept
    first: Tensor  # [T+1, B], whether the observation is the first of an episode
    values: Tensor  # [T+1, B]
    actions: Tensor  # [T, B]
    log_policy: Tensor  # [T, B, A], of the policy that acted
    rewards: Tensor  # [T, B]
    terminated: Tensor  # [T, B]
    truncated: Tensor  # [T, B]
    final_values: Tensor  # [T, B], the value of a truncated episode's last observation; else 0
    memory: Tensor  # [B, memory size], the recurrent state before the first step
    returns: Tensor = None  # [T, B]
    advantages: Tensor = None  # [T, B]
    extras: dict[str, Tensor] = {}  # noqa: RUF012  [T, B, ...] each; for a user's own loss
    game_ids: Tensor = None  # [T+1, B], each observation's game, if the run has several
    estimator: Estimator | None = None
    edited: frozenset[str] | None = None  # the fields replaced since the returns were computed


class Rollout(_Fields):
    """Experience from B environments over T steps. A is the number of actions.

    Fields of length T+1 also cover the observation after the last step, which the returns bootstrap
    from. That extra row is dropped once the returns have been computed.
    """

    __slots__ = ()

    @staticmethod
    def of(rollout: "Rollout", gamma: float, lam: float = 1.0) -> "Rollout":
        """A batch with generalised advantages and returns. A `lam` of 1 gives n-step returns."""
        arrays = map_batch(rollout, np.asarray)
        if len(arrays.values) != len(arrays.rewards) + 1:
            raise ValueError("values must have one row more than rewards, as in a fresh rollout")
        advantages = _compiled_advantages(gamma, lam)
        estimator = Estimator(lambda each: advantages(*each._outcomes()), arrays.values)
        return arrays.with_advantages(estimator(arrays))._with(estimator=estimator)

    def with_returns(self, compute_returns: Callable[["Rollout"], np.ndarray]) -> "Rollout":
        """A copy that is ready for the loss, with `compute_returns(self)` as its returns."""
        estimator = Estimator(compute_returns, self.values)
        returns = estimator(self)
        if returns.shape != self.rewards.shape:
            raise ValueError(
                f"expected returns of the rewards' shape {self.rewards.shape}, not {returns.shape}"
            )
        batch = self.with_advantages(returns - self.values[:-1])
        return batch._with(returns=returns, estimator=estimator)

    def estimate_advantages(self, gamma: Tensor, lam: Tensor) -> Tensor:
        """The advantages as a tensor, for a learner that differentiates through them."""
        return _advantages(gamma, lam, *self._outcomes())

    def with_advantages(self, advantages: Tensor) -> "Rollout":
        return self._with(
            observations=self.observations[:-1],
            first=self.first[:-1],
            game_ids=None if self.game_ids is None else self.game_ids[:-1],
            values=self.values[:-1],
            returns=advantages + self.values[:-1],
            advantages=advantages,
        )

    def with_standard_advantages(
        self, sequences: np.ndarray | slice = slice(None), centre: bool = True
    ) -> "Rollout":
        """Scale the advantages in the columns `sequences` to mean 0 and standard deviation 1.

        Each game is scaled separately, so that the one with the most rewards does not dominate.
        """
        advantages = np.array(self.advantages)
        part = advantages[:, sequences]
        games = np.zeros(part.shape, int) if self.game_ids is None else self.game_ids[:, sequences]
        for game in np.unique(games):
            part[games == game] = standardize(part[games == game], centre)
        advantages[:, sequences] = part
        return self._with(advantages=advantages)

    def as_single_steps(self) -> "Rollout":
        """Reshape to T x B sequences of one step, so that single steps can be shuffled."""
        steps = len(self.actions)
        single = map_batch(self, lambda field: np.reshape(field[:steps], (1, -1, *field.shape[2:])))
        return single._with(
            memory=np.zeros((single.actions.size, 0), np.float32), edited=self.edited
        )

    # Aliases for use in a loss. "Old" means computed during the rollout, before any update.
    old_values = property(lambda self: self.values)
    old_log_policy = property(lambda self: self.log_policy)

    def _replace(self, **changes: Tensor) -> "Rollout":
        """Replace fields. If that changes the rewards, the returns and advantages change too."""
        fields = {name.removeprefix("old_"): value for name, value in changes.items()}
        changed = self._with(**fields)
        if self.returns is None:
            return changed
        edited = fields.keys() - set(_NOT_ARRAYS)
        if edited & _OUTCOMES and not edited & _ESTIMATES:
            changed, edited = changed._estimated_again(self), edited - _OUTCOMES
        return changed._with(edited=frozenset(edited | (self.edited or set())))

    def _estimated_again(self, before: "Rollout") -> "Rollout":
        """Add the effect of the changed rewards to the existing returns and advantages."""
        if not self.estimator:
            warnings.warn(
                "changing the rewards here does not change the returns: change them in batch_of.",
                stacklevel=3,
            )
            return self
        gain = self.estimator(self) - self.estimator(before)
        return self._with(returns=self.returns + gain, advantages=self.advantages + gain)

    def _with(self, **fields: Tensor) -> "Rollout":
        """A copy with these fields replaced. Unlike `_replace`, it never recomputes the returns."""
        return super()._replace(**fields)

    def _outcomes(self) -> list[Tensor]:
        return [self.rewards, self.values, self.final_values, self.terminated, self.truncated]


Batch = Rollout  # the name for a rollout once it has returns and is given to a loss
_OUTCOMES = {"rewards", "terminated", "truncated", "final_values"}
_ESTIMATES = {"returns", "advantages"}
_NOT_ARRAYS = ("estimator", "edited")


def _advantages(gamma: Tensor, lam: Tensor, *outcomes: Tensor) -> Tensor:
    rewards, values, final_values, terminated, truncated = outcomes
    rewards = bootstrap_time_limits(rewards, truncated, final_values, gamma)
    return generalized_advantages(rewards, terminated | truncated, values, gamma, lam)


@functools.lru_cache(8)
def _compiled_advantages(gamma: float, lam: float) -> Callable[..., Tensor]:
    signature = *[floats(None, None)] * 3, *[flags(None, None)] * 2
    return compiled(lambda *inputs: _advantages(gamma, lam, *inputs), *signature, fuse=True)


def map_batch(
    batch: AnyBatch,
    of_steps: Callable[[Tensor], Tensor],
    of_memory: Callable[[Tensor], Tensor] = np.asarray,
) -> AnyBatch:
    """Transform every array of `batch`. Its other fields (`_NOT_ARRAYS`) become None."""

    def mapped(name: str, field: Tensor) -> Tensor:
        if field is None or name in _NOT_ARRAYS:
            return None
        if isinstance(field, dict):
            return {key: of_steps(each) for key, each in field.items()}
        return of_memory(field) if name == "memory" else of_steps(field)

    return batch._make(map(mapped, batch._fields, batch))


def shuffled_steps(
    shape: tuple[int, ...], count: int, random: np.random.Generator, by_sequence: bool
) -> list[np.ndarray]:
    """Up to `count` random minibatches of the steps [T, B], numbered as in `as_single_steps`.

    `by_sequence` sorts each minibatch by environment and time, because the convolutions of
    agent/kernels are faster when similar frames follow each other.
    """
    steps, sequences = shape
    parts = np.array_split(random.permutation(steps * sequences), min(count, steps * sequences))
    return [part[np.lexsort((part, part % sequences))] if by_sequence else part for part in parts]


def select(batch: AnyBatch, sequences: slice | np.ndarray) -> AnyBatch:
    return map_batch(batch, lambda field: field[:, sequences], lambda memory: memory[sequences])


def signature_of(batch: AnyBatch) -> AnyBatch:
    """The signature with which `compiled` accepts batches like this one, for any T and B."""

    def spec(array: np.ndarray, free: int) -> Tensor:
        dtype = np.float32 if array.dtype.kind == "f" else array.dtype
        return tf.TensorSpec([*[None] * free, *array.shape[free:]], dtype)

    return map_batch(batch, lambda field: spec(field, 2), lambda memory: spec(memory, 1))
