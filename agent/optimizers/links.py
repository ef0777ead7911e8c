"""First-order optimisers, built by chaining stages called links, as in optax (DeepMind 2020).

Each link changes the direction that the one before it gave, starting from the gradient. The weights
then move against the last direction, times the learning rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from agent.backend.lazy import tf
from agent.interfaces import Tensor, Weights

Change = tuple[Weights, Weights]  # (`transform`'s direction or `step`'s weights, the new state)


class Link:
    """One stage of an optimiser. Its *slots* hold its state, such as running averages."""

    elementwise: ClassVar[bool] = True  # if true, the link's step is compiled with XLA, for speed

    def initial_slots(self, weights: Weights) -> Weights:
        return {}

    def transform(
        self, direction: Weights, weights: Weights, slots: Weights, learning_rate: Tensor
    ) -> Change:
        raise NotImplementedError

    def refresh(self, slots: Weights) -> None:
        """Called after each step, to update the link's state in ways TensorFlow cannot compile."""

    def step(
        self, weights: Weights, gradients: Weights, slots: Weights, learning_rate: Tensor
    ) -> Change:
        direction, new_slots = self.transform(gradients, weights, slots, learning_rate)
        moved = {name: weights[name] - learning_rate * direction[name] for name in weights}
        return moved, new_slots


class Chain(Link):
    def __init__(self, *links: Link) -> None:
        self.links = links

    @property
    def elementwise(self) -> bool:  # type: ignore[override]
        return all(link.elementwise for link in self.links)

    def initial_slots(self, weights: Weights) -> Weights:
        slots: Weights = {}
        for link in self.links:
            if shared := slots.keys() & (own := link.initial_slots(weights)):
                raise ValueError(f"two links of a chain have the slot {min(shared)}")
            slots |= own
        return slots

    def transform(
        self, direction: Weights, weights: Weights, slots: Weights, learning_rate: Tensor
    ) -> Change:
        new_slots: Weights = {}
        for link in self.links:
            direction, own = link.transform(direction, weights, slots, learning_rate)
            new_slots |= own
        return direction, new_slots

    def refresh(self, slots: Weights) -> None:
        for link in self.links:
            link.refresh(slots)


@dataclass(frozen=True)
class Clip(Link):
    """Limits the gradient's norm, separately for each of `modules` (name prefixes) and the rest."""

    limit: float
    modules: Sequence[str] = ()

    def transform(self, direction: Weights, *_: Tensor) -> Change:
        groups: dict[str, Weights] = {}
        for name, part in direction.items():
            module = name.partition("/")[0]
            groups.setdefault(module if module in self.modules else "", {})[name] = part
        clipped: Weights = {}
        for group in groups.values():
            scale = self.limit / tf.maximum(global_norm(group), self.limit)
            clipped |= {name: part * scale for name, part in group.items()}
        return clipped, {}


@dataclass(frozen=True)
class RMSProp(Link):
    """RMSProp as TensorFlow 1 had it, since the published scores of A2C depend on the details.

    Epsilon is inside the square root, and the mean square starts at 1, which acts as a warm-up.
    """

    decay: float = 0.99
    epsilon: float = 1e-5

    def initial_slots(self, weights: Weights) -> Weights:
        return {f"square/{name}": tf.ones_like(weight) for name, weight in weights.items()}

    def transform(
        self, direction: Weights, weights: Weights, slots: Weights, learning_rate: Tensor
    ) -> Change:
        scaled, new_slots = {}, {}
        for name, part in direction.items():
            square = self.decay * slots[f"square/{name}"] + (1 - self.decay) * tf.square(part)
            scaled[name] = part * tf.math.rsqrt(square + self.epsilon)
            new_slots[f"square/{name}"] = square
        return scaled, new_slots


@dataclass(frozen=True)
class Adam(Link):
    """Kingma and Ba 2015, algorithm 1. It also works on NumPy arrays, without TensorFlow."""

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
        return moments | {"count": arrays.zeros((), arrays.float64)}  # in float32, 2^24 + 1 == 2^24

    def transform(
        self, direction: Weights, weights: Weights, slots: Weights, learning_rate: Tensor
    ) -> Change:
        arrays, count = _library_of(direction), slots["count"] + 1
        dtype = next(iter(direction.values())).dtype
        steps = dtype.type(count) if arrays is np else tf.cast(count, dtype)
        unbias_mean, unbias_square = 1 / (1 - self.beta1**steps), 1 / (1 - self.beta2**steps)
        scaled, new_slots = {}, {"count": count}
        for name, part in direction.items():
            mean = self.beta1 * slots[f"mean/{name}"] + (1 - self.beta1) * part
            square = self.beta2 * slots[f"square/{name}"] + (1 - self.beta2) * arrays.square(part)
            scaled[name] = mean * unbias_mean / (arrays.sqrt(square * unbias_square) + self.epsilon)
            new_slots[f"mean/{name}"], new_slots[f"square/{name}"] = mean, square
        return scaled, new_slots


@dataclass(frozen=True)
class LayerRate(Link):
    """Multiplies one layer's learning rate by `factor`. At 0, the layer is frozen."""

    layer: str
    factor: float

    def transform(self, direction: Weights, *_: Tensor) -> Change:
        own = (name for name in direction if name.startswith(f"{self.layer}/"))
        return direction | {name: self.factor * direction[name] for name in own}, {}


@dataclass(frozen=True)
class WeightDecay(Link):
    """Placed after Adam, this makes AdamW (Loshchilov and Hutter 2019). Only matrices decay."""

    rate: float

    def transform(self, direction: Weights, weights: Weights, *_: Tensor) -> Change:
        kernels = (name for name in direction if len(weights[name].shape) > 1)
        decayed = {name: direction[name] + self.rate * weights[name] for name in kernels}
        return direction | decayed, {}


@dataclass(frozen=True)
class Average(Link):
    """Keeps a moving average of the weights (Polyak 1992). Put it last, to see the final step."""

    decay: float = 0.99

    def initial_slots(self, weights: Weights) -> Weights:
        averages = {f"average/{name}": tf.identity(weight) for name, weight in weights.items()}
        return averages | {"averaged_steps": tf.zeros(())}

    def transform(
        self, direction: Weights, weights: Weights, slots: Weights, learning_rate: Tensor
    ) -> Change:
        # Use a plain mean for the first steps. That discards the average's initial value, which
        # would be wrong if `--load_path` has replaced the weights since.
        count = slots["averaged_steps"] + 1
        share, new_slots = tf.maximum(1 - self.decay, 1 / count), {"averaged_steps": count}
        for name, part in direction.items():
            average, moved = slots[f"average/{name}"], weights[name] - learning_rate * part
            new_slots[f"average/{name}"] = average + share * (moved - average)
        return direction, new_slots


def global_norm(parts: Weights) -> Tensor:
    return tf.linalg.global_norm(tf.nest.flatten(parts))


def add_up(shards: Sequence[Weights]) -> Weights:
    """Sum the threads' results in a fixed order, unlike `tf.add_n`, so rounding is repeatable."""
    return {name: sum((shard[name] for shard in shards[1:]), shards[0][name]) for name in shards[0]}


def _library_of(arrays: Weights) -> Tensor:
    return np if isinstance(next(iter(arrays.values())), np.ndarray) else tf
