"""Clipping and RMSProp as pure steps: weights and slots in, weights and slots out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import tensorflow as tf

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


class Optimizer(Protocol):
    def initial_slots(self, weights: Weights) -> Weights: ...

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> tuple[Weights, Weights]: ...


@dataclass(frozen=True)
class HastenedLayer:
    """Another optimiser, with one layer's learning rate multiplied by `factor`."""

    optimizer: Optimizer
    layer: str
    factor: float

    def initial_slots(self, weights: Weights) -> Weights:
        return self.optimizer.initial_slots(weights)

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> tuple[Weights, Weights]:
        moved, new_slots = self.optimizer.step(weights, gradients, slots, learning_rate)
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
