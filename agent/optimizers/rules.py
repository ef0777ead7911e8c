"""Clipping, RMSProp and Adam as pure steps: weights and slots in, weights and slots out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from agent.backend.lazy import tf
from agent.interfaces import Tensor, Weights


def clip_by_global_norm(gradients: Tensor, limit: float) -> tuple[Tensor, Tensor]:
    """Scale any nest of gradients jointly. Also returns the norm before clipping."""
    norm = tf.linalg.global_norm(tf.nest.flatten(gradients))
    scale = limit / tf.maximum(norm, limit)
    return tf.nest.map_structure(lambda gradient: gradient * scale, gradients), norm


def clip_by_module(gradients: Weights, limit: float, modules: Sequence[str]) -> Weights:
    """Each module's gradients, named MODULE/..., on their own; all the others together."""
    groups: dict[str, Weights] = {}
    for name, gradient in gradients.items():
        module = name.partition("/")[0]
        groups.setdefault(module if module in modules else "", {})[name] = gradient
    clipped = (clip_by_global_norm(group, limit)[0] for group in groups.values())
    return {name: gradient for group in clipped for name, gradient in group.items()}


class Rule(Protocol):
    """An update rule. Its slots are its running averages."""

    def initial_slots(self, weights: Weights) -> Weights: ...

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> tuple[Weights, Weights]: ...


@dataclass(frozen=True)
class LayerRate:
    """Another rule, with one layer's learning rate multiplied by `factor`."""

    rule: Rule
    layer: str
    factor: float

    def initial_slots(self, weights: Weights) -> Weights:
        return self.rule.initial_slots(weights)

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> tuple[Weights, Weights]:
        moved, new_slots = self.rule.step(weights, gradients, slots, learning_rate)
        for name in (f"{self.layer}/kernel", f"{self.layer}/bias"):
            moved[name] += (self.factor - 1) * (moved[name] - weights[name])
        return moved, new_slots


@dataclass(frozen=True)
class RMSProp:
    """TensorFlow 1's form, which the published A2C scores rest on.

    Epsilon is inside the root, and the mean square starts at 1, which acts as a warm-up.
    """

    decay: float = 0.99
    epsilon: float = 1e-5

    def initial_slots(self, weights: Weights) -> Weights:
        return {f"square/{name}": tf.ones_like(weight) for name, weight in weights.items()}

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> tuple[Weights, Weights]:
        new_weights, new_slots = {}, {}
        for name, gradient in gradients.items():
            square = self.decay * slots[f"square/{name}"] + (1 - self.decay) * tf.square(gradient)
            direction = gradient * tf.math.rsqrt(square + self.epsilon)
            new_weights[name] = weights[name] - learning_rate * direction
            new_slots[f"square/{name}"] = square
        return new_weights, new_slots


@dataclass(frozen=True)
class Adam:
    """Kingma and Ba 2015, algorithm 1. On NumPy's arrays it needs no TensorFlow."""

    epsilon: float = 1e-8
    beta1: float = 0.9
    beta2: float = 0.999

    def initial_slots(self, weights: Weights) -> Weights:
        arrays = _library_of(weights)
        moments = {
            f"{moment}/{name}": arrays.zeros_like(weight)
            for moment in ("mean", "square")
            for name, weight in weights.items()
        }
        return moments | {"count": arrays.zeros((), next(iter(weights.values())).dtype)}

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> tuple[Weights, Weights]:
        arrays, count = _library_of(gradients), slots["count"] + 1
        unbias_mean, unbias_square = 1 / (1 - self.beta1**count), 1 / (1 - self.beta2**count)
        new_weights, new_slots = {}, {"count": count}
        for name, gradient in gradients.items():
            mean = self.beta1 * slots[f"mean/{name}"] + (1 - self.beta1) * gradient
            square = self.beta2 * slots[f"square/{name}"] + (1 - self.beta2) * arrays.square(
                gradient
            )
            direction = mean * unbias_mean / (arrays.sqrt(square * unbias_square) + self.epsilon)
            new_weights[name] = weights[name] - learning_rate * direction
            new_slots[f"mean/{name}"], new_slots[f"square/{name}"] = mean, square
        return new_weights, new_slots


def _library_of(arrays: Weights) -> Tensor:
    return np if isinstance(next(iter(arrays.values())), np.ndarray) else tf
