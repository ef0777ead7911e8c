"""A small policy as one flat vector, in NumPy: what random search perturbs."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agent.ops.statistics import STANDARD_CLIP

Shapes = Mapping[str, Sequence[int]]  # a kernel and then a bias for each layer, in order


def flatten(weights: Mapping[str, np.ndarray], shapes: Shapes) -> np.ndarray:
    """A missing one counts as zeros."""
    parts = [np.reshape(weights.get(n, np.zeros(s)), math.prod(s)) for n, s in shapes.items()]
    return np.concatenate(parts, dtype=np.float32)


def unflatten(vector: np.ndarray, shapes: Shapes) -> dict[str, np.ndarray]:
    parts = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}


class Whitening(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray


class Perceptron:
    """Dense layers with tanh between them."""

    def __init__(self, vector: np.ndarray, shapes: Shapes, whitening: Whitening | None) -> None:
        arrays = list(unflatten(vector, shapes).values())
        *self._hidden, self._head = zip(arrays[::2], arrays[1::2], strict=True)
        self._whitening = whitening

    def logits(self, observations: np.ndarray) -> np.ndarray:
        hidden = observations
        if self._whitening:
            hidden = (hidden - self._whitening.mean) * self._whitening.scale
            hidden = np.minimum(np.maximum(hidden, -STANDARD_CLIP), STANDARD_CLIP)
        for kernel, bias in self._hidden:
            hidden = np.tanh(hidden @ kernel + bias)
        return hidden @ self._head[0] + self._head[1]
