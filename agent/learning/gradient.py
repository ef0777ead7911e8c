"""A loss's gradient, compiled, and computed in shards on as many cores."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agent.backend.compilation import Call, compiled, floats
from agent.backend.lazy import tf
from agent.backend.stopwatch import Phase, timed
from agent.interfaces import Metrics, Tensor, Weights
from agent.learning.batch import select, signature_of
from agent.networks.network import Network
from envs.errors import NotFinite

Terms = dict[str, Tensor]
# From a network's output, its batch and any scalars to named terms; "loss" is the one to descend.
Loss = Callable[..., Terms]


class Gradient(NamedTuple):
    shards: list[Weights]  # they add up to the gradient of the mean loss
    metrics: Metrics  # the mean of each other term
    per_step: dict[str, np.ndarray]  # [T, B]: the terms that the loss gave for each step


class ShardedGradient:
    def __init__(self, network: Network, loss: Loss) -> None:
        self._network, self._loss = network, loss
        self._compiled: dict[object, Call] = {}

    @timed(Phase.GRADIENTS)
    def __call__(
        self,
        batch: NamedTuple,
        shards: Sequence[slice | np.ndarray],
        scalars: Mapping[str, float] = {},
        activations: Sequence[Sequence[Sequence[Tensor]]] = (),
    ) -> Gradient:
        """With `activations`, by shard, step and layer, the forward pass is that of acting."""
        sizes = [len(batch[0][0, shard]) for shard in shards]
        numbers = {name: np.float32(value) for name, value in scalars.items()}
        function = self._function(batch, numbers, bool(activations))

        def compute(index: int) -> tuple[Weights, Metrics, Terms]:
            layers = zip(*activations[index], strict=True) if activations else ()
            gradients, means, per_step = function(
                select(batch, shards[index]),
                np.float32(sizes[index] / sum(sizes)),
                numbers,
                [tf.concat(steps, axis=0) for steps in layers],
            )
            return gradients, {name: float(mean) for name, mean in means.items()}, per_step

        results = self._network.shards.map(compute, range(len(shards)))
        gradients, means, per_step = zip(*results, strict=True)
        metrics = {name: sum(shard[name] for shard in means) for name in means[0]}
        if not math.isfinite(metrics.pop("loss")):
            raise NotFinite("the loss is not finite")
        joined = {name: np.concatenate([s[name] for s in per_step], axis=1) for name in per_step[0]}
        return Gradient(list(gradients), metrics, joined)

    def term_names(self, batch: NamedTuple) -> list[str]:
        _, means, _ = self._function(batch, {}, False).layout
        return [name for name in means if name != "loss"]

    def _function(self, batch: NamedTuple, scalars: Mapping[str, object], reusing: bool) -> Call:
        variant = (type(batch), *getattr(batch, "extras", ()), reusing, *scalars)
        if variant not in self._compiled:
            kept = [floats(None, *shape) for shape in self._network.activation_shapes if reusing]
            numbers = dict.fromkeys(scalars, floats())
            self._compiled[variant] = compiled(
                self._trace, signature_of(batch), floats(), numbers, kept
            )
        return self._compiled[variant]

    def _trace(
        self, batch: Tensor, share: Tensor, scalars: Terms, activations: list[Tensor]
    ) -> tuple[Weights, Terms, Terms]:
        memory, first = getattr(batch, "memory", None), getattr(batch, "first", None)
        noise = getattr(batch, "extras", {}).get("noise")
        with tf.GradientTape() as tape:
            output = self._network(
                batch.observations, memory, first, noise, activations=activations
            )
            terms = self._loss(output, batch, **scalars)
            if not isinstance(terms, dict) or "loss" not in terms:
                raise TypeError('a loss must return a dictionary of tensors, one of them "loss"')
            terms = {name: tf.cast(term, tf.float32) for name, term in terms.items()}
            means = {name: share * tf.reduce_mean(term) for name, term in terms.items()}
        weights = self._network.weights
        known = {weight.ref() for weight in weights.values()}
        others = [each for each in tape.watched_variables() if each.ref() not in known]
        gradients, strays = tape.gradient(means["loss"], (weights, others))
        _warn_of_pitfalls(strays)
        if all(gradient is None for gradient in gradients.values()):
            raise ValueError("the loss does not depend on the network: compute it from `output`")
        gradients = {n: tf.zeros_like(weights[n]) if g is None else g for n, g in gradients.items()}
        return gradients, means, {n: term for n, term in terms.items() if term.shape.rank == 2}


def _warn_of_pitfalls(stray_gradients: Sequence[Tensor]) -> None:
    """Those of a user's own loss or network, while it is being traced."""
    if any(gradient is not None for gradient in stray_gradients):
        warnings.warn(
            "the loss depends on a variable that is not the network's, and no update will change "
            "it. To learn it, make it an nn.weight; if it is meant so, give it trainable=False.",
            stacklevel=1,
        )
    operations = tf.compat.v1.get_default_graph().get_operations()
    if any(op.type.startswith(("Random", "TruncatedNormal", "Multinomial")) for op in operations):
        warnings.warn(
            "the loss or the network draws from tf.random, which no checkpoint keeps, so the run "
            "will not resume exactly. Draw from self.random, into batch.extras.",
            stacklevel=1,
        )
