"""K-FAC: natural-gradient steps inside a trust region, for all layers but recurrent ones."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agent.backend.compilation import compiled, floats, like
from agent.backend.lazy import tf
from agent.backend.stopwatch import Phase, timed
from agent.backend.threads import ThreadPool
from agent.backend.variables import assign
from agent.interfaces import Metrics, State, Tensor, Weights
from agent.optimizers.decomposition import decompose, refresh_due
from agent.optimizers.links import add_up


@dataclass(frozen=True)
class KFACSettings:
    clip: float = 0.001  # the trust region: the limit on 2 x a step's estimated KL divergence
    # If given, the trust region is fitted at this learning rate rather than the current one, so
    # that steps shrink as the learning rate decays.
    clip_rate: float | None = None
    damping: float = 0.01
    momentum: float = 0.9
    decay: float = 0.99
    stats_interval: int = 1
    inverse_interval: int = 20
    samples: int = 128  # how many observations each estimate of the Kronecker factors uses
    patches: int = 2048  # how many input windows estimate a convolution's input factor
    value_weight: float = 1.0  # the value head's weight in the estimate of the Fisher matrix
    standard_value_errors: bool = False  # whether the learner standardises its value loss


def precondition(
    gradients: Weights,
    eigenvalues: Weights,
    eigenvectors: Weights,
    damping: float,
    shard: Tensor = 0,
    shard_count: int = 1,
) -> tuple[Weights, Tensor]:
    """Each layer's natural gradient v = (A (x) G + damping I)^-1 gradient, and sum(v * gradient).

    A and G are the layer's Kronecker factors (see factors.py). In their eigenbases the matrix is
    diagonal, so it is easy to invert. Both results are sums over G's eigenvectors. To let threads
    split the work, a call sums only part `shard` of `shard_count`; the parts add up to the whole.
    """
    natural, curvature = {}, 0.0
    for layer in _layers(gradients):
        kernel, bias = gradients[f"{layer}/kernel"], gradients[f"{layer}/bias"]
        width = bias.shape[0]
        own = slice(width * shard // shard_count, width * (shard + 1) // shard_count)
        left, right = eigenvectors[f"{layer}/inputs"], eigenvectors[f"{layer}/outputs"][:, own]
        diagonal = eigenvalues[f"{layer}/inputs"][:, None] * eigenvalues[f"{layer}/outputs"][own]
        joined = tf.concat([tf.reshape(kernel, [-1, width]), bias[None]], axis=0)
        rotated = tf.matmul(left, joined @ right, transpose_a=True)
        solved = rotated / (diagonal + damping)
        curvature += tf.reduce_sum(solved * rotated)
        joined = tf.matmul(left @ solved, right, transpose_b=True)
        natural[f"{layer}/kernel"] = tf.reshape(joined[:-1], kernel.shape)
        natural[f"{layer}/bias"] = joined[-1]
    for name in _diagonals(gradients):
        natural[name] = gradients[name] / (eigenvalues[name] + damping) / shard_count
        curvature += tf.reduce_sum(natural[name] * gradients[name])
    return natural, curvature


class KFAC:
    """In each update, call `absorb` with newly measured factors if `wants_factors`, then `step`.

    Gradients and factors arrive in parts, one from each thread, and are added in a fixed order.
    """

    def __init__(
        self, weights: Weights, settings: KFACSettings, pool: ThreadPool | None = None
    ) -> None:
        self._weights, self._settings, self._pool = weights, settings, pool or ThreadPool()
        self._counts = {"updates": 0, "measurements": 0, "failures": 0}
        widths = {}
        for layer in _layers(weights):
            kernel = weights[f"{layer}/kernel"]
            widths[f"{layer}/inputs"] = kernel.shape[:-1].num_elements() + 1
            widths[f"{layer}/outputs"] = kernel.shape[-1]
        self._factors = {name: tf.Variable(tf.zeros([n, n])) for name, n in widths.items()}
        # Start from identity matrices: until a decomposition succeeds, steps follow the gradient.
        self._eigenvalues = {name: tf.Variable(tf.ones(n)) for name, n in widths.items()}
        self._eigenvectors = {name: tf.Variable(tf.eye(n)) for name, n in widths.items()}
        for name in _diagonals(weights):
            self._factors[name] = tf.Variable(tf.zeros_like(weights[name]))
            self._eigenvalues[name] = tf.Variable(tf.ones_like(weights[name]))
        self._velocity = {name: tf.Variable(tf.zeros_like(w)) for name, w in weights.items()}
        self._blend_for = functools.cache(
            lambda n: compiled(self._blend_in, [like(self._factors)] * n, floats(), fuse=True)
        )
        self._precondition_for = functools.cache(
            lambda n: compiled(self._precondition, [like(weights)] * n, tf.TensorSpec([], tf.int32))
        )
        self._move_for = functools.cache(
            lambda n: compiled(self._move, [(like(weights), floats(), floats())] * n, floats())
        )

    @property
    def updates(self) -> int:
        return self._counts["updates"]

    @property
    def wants_factors(self) -> bool:
        return refresh_due(self.updates, self._settings.stats_interval)

    def absorb(self, factors: Sequence[Weights]) -> None:
        """Blend the mean of `factors` into the moving averages. Skip it if any is not finite."""
        # Start as a plain mean, since a moving average that starts from 0 would be too small.
        rate = max(1 - self._settings.decay, 1 / (self._counts["measurements"] + 1))
        accepted = bool(self._blend_for(len(factors))(list(factors), np.float32(rate)))
        self._counts["measurements" if accepted else "failures"] += 1

    def _blend_in(self, shards: list[Weights], rate: Tensor) -> Tensor:
        # A factor's largest entry is on its diagonal, so a finite trace means a finite factor.
        traces = [
            tf.linalg.trace(factor) if factor.shape.rank == 2 else tf.reduce_sum(factor)
            for shard in shards
            for factor in shard.values()
        ]
        finite = tf.math.is_finite(tf.reduce_sum(traces))
        for name, total in add_up(shards).items():
            old = self._factors[name]
            old.assign(tf.where(finite, old + rate * (total / len(shards) - old), old))
        return finite

    @timed(Phase.OPTIMIZER)
    def step(self, gradients: Sequence[Weights], learning_rate: float) -> Metrics:
        if refresh_due(self.updates, self._settings.inverse_interval):
            self._decompose()
        self._counts["updates"] += 1
        count = len(gradients)
        precondition_shard = functools.partial(self._precondition_for(count), list(gradients))
        shards = self._pool.map(precondition_shard, range(count))
        scale, norm = map(float, self._move_for(count)(shards, np.float32(learning_rate)))
        self._counts["failures"] += scale == 0
        return {"trust_scale": scale, "grad_norm": norm, "kfac_failures": self._counts["failures"]}

    @timed(Phase.DECOMPOSITION)
    def _decompose(self) -> None:
        for name, factor in self._factors.items():
            if name not in self._eigenvectors:  # a diagonal matrix: its entries are its eigenvalues
                self._eigenvalues[name].assign(factor)
                continue
            eigen, failures = decompose(factor.numpy())
            self._counts["failures"] += failures
            if eigen:  # if the decomposition failed, keep the previous one
                self._eigenvalues[name].assign(eigen.values)
                self._eigenvectors[name].assign(eigen.vectors)

    def _precondition(self, shards: list[Weights], shard: Tensor) -> tuple[Weights, Tensor, Tensor]:
        """One thread's part of the natural gradient and of its dot product with the gradient.

        The third result is the norm of the whole gradient.
        """
        gradients, damping = add_up(shards), self._settings.damping
        natural, curvature = precondition(
            gradients, self._eigenvalues, self._eigenvectors, damping, shard, len(shards)
        )
        return natural, curvature, tf.linalg.global_norm(list(gradients.values()))

    def _move(self, shards: list[tuple[Weights, Tensor, Tensor]], learning_rate: Tensor) -> Tensor:
        """Shrink the natural gradient to fit the trust region, and take a step with momentum."""
        naturals, curvatures, norms = zip(*shards, strict=True)
        natural, curvature, momentum = add_up(naturals), sum(curvatures), self._settings.momentum
        clip, rate = self._settings.clip, self._settings.clip_rate or learning_rate
        scale = tf.sqrt(clip / tf.maximum(tf.square(rate) * curvature, clip))
        scale = tf.where(tf.math.is_finite(curvature), scale, 0.0)  # an overflow skips the step
        for name, velocity in self._velocity.items():
            pushed = momentum * velocity + tf.math.multiply_no_nan(natural[name], scale)
            velocity.assign(pushed)
            self._weights[name].assign_sub(learning_rate * (1 - momentum) * pushed)
        return [scale, norms[0]]

    def _variables(self) -> dict[str, Weights]:
        return {
            "factors": self._factors,
            "eigenvalues": self._eigenvalues,
            "eigenvectors": self._eigenvectors,
            "velocity": self._velocity,
        }

    def get_state(self) -> State:
        arrays = tf.nest.map_structure(lambda variable: variable.numpy(), self._variables())
        return {**arrays, "counts": dict(self._counts)}

    def set_state(self, state: State) -> None:
        for part, variables in self._variables().items():
            assign(variables, state[part])
        self._counts = dict(state["counts"])


def _layers(weights: Weights) -> list[str]:
    layers = [name.removesuffix("/kernel") for name in weights if name.endswith("/kernel")]
    expected = {f"{layer}/{part}" for layer in layers for part in ("kernel", "bias")}
    if others := expected ^ (set(weights) - set(_diagonals(weights))):
        raise ValueError(f"K-FAC needs a kernel and a bias in every layer, and no more: {others}")
    return layers


def _diagonals(weights: Weights) -> list[str]:
    return [name for name in weights if name.endswith(("/gain", "/shift"))]
