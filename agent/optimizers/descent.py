"""A pure optimiser step, compiled and applied to variables."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from agent.interfaces import Metrics, State, Tensor, Weights
from agent.ops.compilation import compiled, floats, like
from agent.ops.stopwatch import Phase, timed
from agent.optimizers.first_order import Optimizer, clip_by_module
from envs.errors import NotFinite


def add_up(shares: Sequence[Weights]) -> Weights:
    """In a fixed order, so that rounding is repeatable; `tf.add_n` does not promise one."""
    return {name: sum((share[name] for share in shares[1:]), shares[0][name]) for name in shares[0]}


def assign(variables: Weights, values: Weights) -> None:
    for name, variable in variables.items():
        variable.assign(values[name])


def variables_of(values: Weights) -> Weights:
    return {name: tf.Variable(value) for name, value in values.items()}


def arrays_of(variables: Weights) -> State:
    return {name: variable.numpy() for name, variable in variables.items()}


class Descent:
    """Adds up `shares` parts of a gradient, clips the sum and takes a step.

    `modules` are clipped apart from each other and from the rest.
    """

    _ELEMENTWISE = True  # which is where XLA helps

    def __init__(
        self,
        weights: Weights,
        optimizer: Optimizer,
        max_grad_norm: float,
        shares: int,
        modules: Sequence[str] = (),
    ) -> None:
        self._slots = variables_of(optimizer.initial_slots(weights))

        def step(parts: list[Weights], learning_rate: Tensor) -> Tensor:
            gradients = add_up(parts)
            norm = tf.linalg.global_norm(tf.nest.flatten(gradients))
            gradients = clip_by_module(gradients, max_grad_norm, modules)
            new_weights, new_slots = optimizer.step(weights, gradients, self._slots, learning_rate)
            assign(weights, new_weights)
            assign({name: self._slots[name] for name in new_slots}, new_slots)
            return norm

        self._step = compiled(step, [like(weights)] * shares, floats(), fuse=self._ELEMENTWISE)

    @timed(Phase.OPTIMIZER)
    def step(self, gradients: list[Weights], learning_rate: float, batch: object = None) -> Metrics:
        """`batch` is for steppers that measure curvature; a first-order step has no use for it."""
        norm = float(self._step(gradients, np.float32(learning_rate)))
        if not math.isfinite(norm):
            raise NotFinite("the gradient is not finite")
        return {"grad_norm": norm}

    def get_state(self) -> State:
        return arrays_of(self._slots)

    def set_state(self, state: State) -> None:
        assign(self._slots, state)
