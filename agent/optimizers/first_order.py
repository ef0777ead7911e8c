"""Clipping, RMSProp and Adam as pure steps: weights and slots in, weights and slots out."""

from dataclasses import dataclass
from typing import Protocol

import tensorflow as tf

from agent.interfaces import Tensor, Weights


def clip_by_global_norm(gradients: Tensor, limit: float) -> tuple[Tensor, Tensor]:
    """Scale any nest of gradients jointly. Also returns the norm before clipping."""
    norm = tf.linalg.global_norm(tf.nest.flatten(gradients))
    scale = limit / tf.maximum(norm, limit)
    return tf.nest.map_structure(lambda gradient: gradient * scale, gradients), norm


class Optimizer(Protocol):
    def initial_slots(self, weights: Weights) -> Weights: ...

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> tuple[Weights, Weights]: ...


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
    """Kingma and Ba 2015, algorithm 1."""

    epsilon: float = 1e-8
    beta1: float = 0.9
    beta2: float = 0.999

    def initial_slots(self, weights: Weights) -> Weights:
        moments = {
            f"{moment}/{name}": tf.zeros_like(weight)
            for moment in ("mean", "square")
            for name, weight in weights.items()
        }
        return moments | {"count": tf.zeros((), next(iter(weights.values())).dtype)}

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> tuple[Weights, Weights]:
        count = slots["count"] + 1
        unbias_mean, unbias_square = 1 / (1 - self.beta1**count), 1 / (1 - self.beta2**count)
        new_weights, new_slots = {}, {"count": count}
        for name, gradient in gradients.items():
            mean = self.beta1 * slots[f"mean/{name}"] + (1 - self.beta1) * gradient
            square = self.beta2 * slots[f"square/{name}"] + (1 - self.beta2) * tf.square(gradient)
            direction = mean * unbias_mean / (tf.sqrt(square * unbias_square) + self.epsilon)
            new_weights[name] = weights[name] - learning_rate * direction
            new_slots[f"mean/{name}"], new_slots[f"square/{name}"] = mean, square
        return new_weights, new_slots
