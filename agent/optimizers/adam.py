"""Adam as a pure step. It imports no TensorFlow, since random search uses it too."""

from dataclasses import dataclass
from typing import Any

from agent.interfaces import Tensor, Weights


@dataclass(frozen=True)
class Adam:
    """Kingma and Ba 2015, algorithm 1."""

    arrays: Any  # the module that does the arithmetic: tensorflow or numpy
    epsilon: float = 1e-8
    beta1: float = 0.9
    beta2: float = 0.999

    def initial_slots(self, weights: Weights) -> Weights:
        moments = {
            f"{moment}/{name}": self.arrays.zeros_like(weight)
            for moment in ("mean", "square")
            for name, weight in weights.items()
        }
        return moments | {"count": self.arrays.zeros((), next(iter(weights.values())).dtype)}

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> tuple[Weights, Weights]:
        count = slots["count"] + 1
        unbias_mean, unbias_square = 1 / (1 - self.beta1**count), 1 / (1 - self.beta2**count)
        new_weights, new_slots = {}, {"count": count}
        for name, gradient in gradients.items():
            mean = self.beta1 * slots[f"mean/{name}"] + (1 - self.beta1) * gradient
            square = self.beta2 * slots[f"square/{name}"] + (1 - self.beta2) * self.arrays.square(
                gradient
            )
            size = self.arrays.sqrt(square * unbias_square)
            direction = mean * unbias_mean / (size + self.epsilon)
            new_weights[name] = weights[name] - learning_rate * direction
            new_slots[f"mean/{name}"], new_slots[f"square/{name}"] = mean, square
        return new_weights, new_slots
