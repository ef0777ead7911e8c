"""Applying a first-order update rule, such as Adam or RMSProp, to a network's variables."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Protocol

import numpy as np

from agent.backend.compilation import compiled, floats, like
from agent.backend.stopwatch import Phase, timed
from agent.backend.variables import arrays_of, assign, variables_of
from agent.errors import NotFinite
from agent.interfaces import Metrics, State, Tensor, Weights
from agent.optimizers.links import Change, Clip, Link, add_up, global_norm


class Rule(Protocol):
    """An update rule, such as a `Link` or a `Chain` of links."""

    def initial_slots(self, weights: Weights) -> Weights: ...

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> Change: ...


class FirstOrder:
    """Clips the gradient's norm and takes a step by `rule`. See `Clip` for `modules`."""

    def __init__(
        self, weights: Weights, rule: Rule, max_grad_norm: float, modules: Sequence[str] = ()
    ) -> None:
        self._weights, self._rule = weights, rule
        self._slots = slots = variables_of(rule.initial_slots(weights))
        self._link = link = rule if isinstance(rule, Link) else Link()

        def step(shards: list[Weights], learning_rate: Tensor) -> Tensor:
            gradients = add_up(shards)
            clipped, _ = Clip(max_grad_norm, modules).transform(gradients)
            new_weights, new_slots = rule.step(weights, clipped, slots, learning_rate)
            assign(weights, new_weights)
            assign({name: slots[name] for name in new_slots}, new_slots)
            return global_norm(gradients)

        self._step_for = functools.cache(
            lambda shards: compiled(step, [like(weights)] * shards, floats(), fuse=link.elementwise)
        )

    @timed(Phase.OPTIMIZER)
    def step(self, gradients: list[Weights], learning_rate: float, batch: object = None) -> Metrics:
        """Take a step along the sum of `gradients`. `batch` is ignored; only K-FAC needs it."""
        norm = float(self._step_for(len(gradients))(gradients, np.float32(learning_rate)))
        if not math.isfinite(norm):
            raise NotFinite("the gradient is not finite")
        self._link.refresh(self._slots)
        return {"grad_norm": norm}

    def reset(self, names: Collection[str]) -> None:
        """Reset the optimiser's state, such as Adam's averages, for the weights in `names`."""
        initial = self._rule.initial_slots(self._weights)
        own = {name: slot for name, slot in self._slots.items() if name.partition("/")[2] in names}
        assign(own, initial)

    @property
    def averaged_weights(self) -> Weights:
        """The moving average of the weights, if the rule includes `Average`; otherwise empty."""
        slots = {name.partition("/"): slot for name, slot in self._slots.items()}
        return {name: slot for (kind, _, name), slot in slots.items() if kind == "average"}

    def get_state(self) -> State:
        return arrays_of(self._slots)

    def set_state(self, state: State) -> None:
        assign(self._slots, state)
