"""SOAP (Vyas et al. 2024, arXiv:2409.11321) in its one-sided form: Adam, on decorrelated inputs.

A kernel is a matrix [inputs, outputs]. Adam runs on its gradient G turned into the eigenbasis of a
moving average of G G', so it can scale up a pattern of inputs that is rare or faint, where plain
Adam can only scale single weights.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from agent.backend.compilation import compiled, like
from agent.backend.lazy import tf
from agent.backend.shards import add_up
from agent.backend.stopwatch import Phase, timed
from agent.interfaces import Metrics, Tensor, Weights
from agent.optimizers.decomposition import decompose, refresh_due
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.rules import Adam, Rule, clip_by_global_norm

MAX_INPUTS = 2048  # a wider kernel would take seconds to decompose, so it gets plain Adam
_DECAY = 0.99  # a step, of G G' and of Adam's mean square
_STEPS_A_MEASUREMENT = 4  # of G G', which costs half as much as the rest of a step


@dataclass(frozen=True)
class RotatedAdam:
    """The pure step. Adam's slots are in the bases. It changes neither those nor the factors."""

    adam: Adam

    @classmethod
    def of(cls, epsilon: float) -> "RotatedAdam":
        return cls(Adam(epsilon, beta2=_DECAY))

    def initial_slots(self, weights: Weights) -> Weights:
        slots = self.adam.initial_slots(weights)
        for name, weight in weights.items():
            if len(weight.shape) > 1 and (inputs := math.prod(weight.shape[:-1])) <= MAX_INPUTS:
                slots[f"basis/{name}"] = tf.eye(inputs)
                slots[f"factor/{name}"] = tf.zeros([inputs, inputs])
        return slots

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> tuple[Weights, Weights]:
        bases = {name: slots[f"basis/{name}"] for name in gradients if f"basis/{name}" in slots}
        rotated = gradients | {
            name: _turn(basis, gradients[name], transpose=True) for name, basis in bases.items()
        }
        origin = dict.fromkeys(weights, 0.0)
        moves, new_slots = self.adam.step(origin, rotated, slots, learning_rate)
        moves |= {name: _turn(basis, moves[name]) for name, basis in bases.items()}
        return {name: weights[name] + move for name, move in moves.items()}, new_slots


class Soap(FirstOrder):
    """Steps by a `RotatedAdam`, and renews its bases every `interval` steps."""

    _ELEMENTWISE = False

    def __init__(self, weights: Weights, rule: Rule, max_grad_norm: float, interval: int) -> None:
        super().__init__(weights, rule, max_grad_norm)
        self._turned = [name for name in weights if f"basis/{name}" in self._slots]
        self._interval, self._max_grad_norm = interval, max_grad_norm
        self._measure_for = functools.cache(
            lambda shards: compiled(self._add_to_factors, [like(weights)] * shards)
        )

    @timed(Phase.OPTIMIZER)
    def step(self, gradients: list[Weights], learning_rate: float, batch: object = None) -> Metrics:
        metrics = super().step(gradients, learning_rate)
        steps = int(self._slots["count"].numpy())
        if refresh_due(steps, _STEPS_A_MEASUREMENT):
            self._measure_for(len(gradients))(gradients)
        if refresh_due(steps, self._interval):
            for name in self._turned:
                self._renew_basis(name)
        return metrics

    def _add_to_factors(self, shards: list[Weights]) -> None:
        gradients, _ = clip_by_global_norm(add_up(shards), self._max_grad_norm)
        for name in self._turned:
            factor = self._slots[f"factor/{name}"]
            matrix = tf.reshape(gradients[name], [factor.shape[0], -1])
            product = tf.matmul(matrix, matrix, transpose_b=True)
            factor.assign(_DECAY**_STEPS_A_MEASUREMENT * factor + product)

    @timed(Phase.DECOMPOSITION)
    def _renew_basis(self, name: str) -> None:
        factor, basis, mean, square = (
            self._slots[f"{slot}/{name}"] for slot in ("factor", "basis", "mean", "square")
        )
        eigen, _ = decompose(factor.numpy())
        if eigen:  # otherwise the last good one stays
            change = eigen.vectors.T @ basis.numpy()
            basis.assign(eigen.vectors)
            mean.assign(_turn(change, mean))
            square.assign(_turn(np.square(change), square))  # exact if entries are uncorrelated


def _turn(matrix: Tensor, kernel: Tensor, transpose: bool = False) -> Tensor:
    flat = tf.reshape(kernel, [-1, kernel.shape[-1]])
    return tf.reshape(tf.matmul(matrix, flat, transpose_a=transpose), kernel.shape)
