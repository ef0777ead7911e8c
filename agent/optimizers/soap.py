"""SOAP (Vyas et al. 2024, arXiv:2409.11321) in its one-sided form: Adam, on decorrelated inputs.

A layer's weights are a matrix [inputs, outputs], and so is their gradient G. We rotate G into the
eigenbasis of a moving average of G @ G.T, run Adam there, and rotate the result back. Plain Adam
adapts a step size for each weight; SOAP does so for each direction in the space of the inputs.
"""

import math

import numpy as np

from agent.backend.compilation import update_if
from agent.backend.lazy import tf
from agent.backend.stopwatch import Phase, timed
from agent.interfaces import Tensor, Weights
from agent.optimizers.decomposition import decompose, refresh_due
from agent.optimizers.links import Adam, Change, Link

MAX_INPUTS = 2048  # a layer with more gets plain Adam, as its eigenbasis would take seconds
_DECAY = 0.99  # per step, for the moving averages of gradient @ gradient.T and gradient^2
_STEPS_A_MEASUREMENT = 4  # gradient @ gradient.T is costly, so is computed every fourth step


class Soap(Link):
    """Adam in the eigenbasis of each layer's gradients, recomputed every `interval` steps."""

    elementwise = False

    def __init__(self, epsilon: float = 1e-8, interval: int = 48) -> None:
        self._adam, self._interval = Adam(epsilon, beta2=_DECAY), interval

    def initial_slots(self, weights: Weights) -> Weights:
        slots = self._adam.initial_slots(weights)
        for name, weight in weights.items():
            if len(weight.shape) > 1 and (inputs := math.prod(weight.shape[:-1])) <= MAX_INPUTS:
                slots[f"basis/{name}"] = tf.eye(inputs)
                slots[f"factor/{name}"] = tf.zeros([inputs, inputs])
        return slots

    def transform(
        self, direction: Weights, weights: Weights, slots: Weights, learning_rate: Tensor
    ) -> Change:
        bases = {name: slots[f"basis/{name}"] for name in _turned(slots)}
        rotated = {name: _turn(basis, direction[name], True) for name, basis in bases.items()}
        scaled, new_slots = self._adam.transform(direction | rotated, weights, slots, learning_rate)
        scaled |= {name: _turn(basis, scaled[name]) for name, basis in bases.items()}
        factors = {f"factor/{name}": tf.identity(slots[f"factor/{name}"]) for name in bases}

        def measured(factors: Weights) -> Weights:
            decay = _DECAY**_STEPS_A_MEASUREMENT
            products = {f"factor/{name}": _outer_product(direction[name]) for name in bases}
            return {name: decay * factors[name] + product for name, product in products.items()}

        count = new_slots["count"]
        due = (count < _STEPS_A_MEASUREMENT - 1) | (count % _STEPS_A_MEASUREMENT == 0)
        return scaled, new_slots | update_if(due, measured, factors)

    def refresh(self, slots: Weights) -> None:
        if refresh_due(int(slots["count"].numpy()), self._interval):
            for name in _turned(slots):
                _renew_basis(*(slots[f"{s}/{name}"] for s in ("factor", "basis", "mean", "square")))


def _turned(slots: Weights) -> list[str]:
    return [name.removeprefix("basis/") for name in slots if name.startswith("basis/")]


@timed(Phase.DECOMPOSITION)
def _renew_basis(factor: Tensor, basis: Tensor, mean: Tensor, square: Tensor) -> None:
    eigen, _ = decompose(factor.numpy())
    if eigen:  # if the decomposition failed, keep the old basis
        change = eigen.vectors.T @ basis.numpy()
        basis.assign(eigen.vectors)
        mean.assign(_turn(change, mean))
        # Rotating Adam's mean squares like this is exact only if the gradients are uncorrelated.
        square.assign(_turn(np.square(change), square))


def _outer_product(kernel: Tensor) -> Tensor:
    flat = tf.reshape(kernel, [-1, kernel.shape[-1]])
    return tf.matmul(flat, flat, transpose_b=True)


def _turn(matrix: Tensor, kernel: Tensor, transpose: bool = False) -> Tensor:
    flat = tf.reshape(kernel, [-1, kernel.shape[-1]])
    return tf.reshape(tf.matmul(matrix, flat, transpose_a=transpose), kernel.shape)
