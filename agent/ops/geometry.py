"""Lengths, angles and correlations along the last axis, with finite gradients at zero."""

from agent.backend.lazy import tf
from agent.interfaces import Tensor

_TINY = 1e-12


def length(vectors: Tensor) -> Tensor:
    return tf.sqrt(tf.maximum(tf.reduce_sum(tf.square(vectors), axis=-1), _TINY))


def unit(vectors: Tensor) -> Tensor:
    """Scale vectors to length 1. A zero vector stays zero."""
    return vectors / length(vectors)[..., None]


def cosine(a: Tensor, b: Tensor) -> Tensor:
    return tf.reduce_sum(unit(a) * unit(b), axis=-1)


def correlation(a: Tensor, b: Tensor) -> Tensor:
    return cosine(*(each - tf.reduce_mean(each, axis=-1, keepdims=True) for each in (a, b)))
