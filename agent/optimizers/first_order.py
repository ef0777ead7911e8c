"""An update rule, compiled and applied to variables."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from agent.backend.compilation import compiled, floats, like
from agent.backend.lazy import tf
from agent.backend.shards import add_up
from agent.backend.stopwatch import Phase, timed
from agent.backend.variables import arrays_of, assign, variables_of
from agent.interfaces import Metrics, State, Tensor, Weights
from agent.optimizers.rules import Rule, clip_by_module
from envs.errors import NotFinite


class FirstOrder:
    """Clips a gradient and takes a step. Each of `modules` is clipped apart from the rest."""

    _ELEMENTWISE = True  # which is where XLA helps

    def __init__(
        self, weights: Weights, rule: Rule, max_grad_norm: float, modules: Sequence[str] = ()
    ) -> None:
        self._slots = slots = variables_of(rule.initial_slots(weights))

        def step(shards: list[Weights], learning_rate: Tensor) -> Tensor:
            gradients = add_up(shards)
            norm = tf.linalg.global_norm(tf.nest.flatten(gradients))
            gradients = clip_by_module(gradients, max_grad_norm, modules)
            new_weights, new_slots = rule.step(weights, gradients, slots, learning_rate)
            assign(weights, new_weights)
            assign({name: slots[name] for name in new_slots}, new_slots)
            return norm

        self._step_for = functools.cache(
            lambda shards: compiled(
                step, [like(weights)] * shards, floats(), fuse=self._ELEMENTWISE
            )
        )

    @timed(Phase.OPTIMIZER)
    def step(self, gradients: list[Weights], learning_rate: float, batch: object = None) -> Metrics:
        """The gradient is the sum of `gradients`. Only K-FAC has a use for `batch`."""
        norm = float(self._step_for(len(gradients))(gradients, np.float32(learning_rate)))
        if not math.isfinite(norm):
            raise NotFinite("the gradient is not finite")
        return {"grad_norm": norm}

    def get_state(self) -> State:
        return arrays_of(self._slots)

    def set_state(self, state: State) -> None:
        assign(self._slots, state)
