"""A loss's gradient, computed in shares on as many cores."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from agent.algorithms.batches import Batch
from agent.experience.lanes import Lanes
from agent.interfaces import Metrics, Tensor, Weights
from agent.networks.network import Network
from agent.ops.compilation import compiled, floats
from agent.ops.stopwatch import Phase, timed
from envs.errors import NotFinite

# From a network's output and its batch to means over the batch; "loss" is the one to descend.
Loss = Callable[[Any, Any], dict[str, Tensor]]


class SharedGradient:
    """With `remembering`, the forward pass is the one that acting has already made.

    Batches are of the type `kind`, which has `signature`, `through` and `sequences` as `Batch` has.
    """

    def __init__(
        self,
        network: Network,
        loss: Loss,
        lanes: Lanes,
        remembering: bool = False,
        kind: Any = Batch,
    ) -> None:
        self._lanes = lanes

        def gradient(
            batch: Any, weight: Tensor, remembered: list[Tensor]
        ) -> tuple[Weights, dict[str, Tensor]]:
            with tf.GradientTape() as tape:
                output = batch.through(network, remembered)
                terms = {name: weight * term for name, term in loss(output, batch).items()}
            return tape.gradient(
                terms["loss"], network.weights, unconnected_gradients="zero"
            ), terms

        kept = [floats(None, *shape) for shape in network.activation_shapes if remembering]
        self._gradient = compiled(gradient, kind.signature(network), floats(), kept)

    @timed(Phase.GRADIENTS)
    def __call__(
        self,
        batch: Any,
        shares: Sequence[slice | np.ndarray],
        activations: Sequence[Sequence[Sequence[Tensor]]] = (),
    ) -> tuple[list[Weights], Metrics]:
        """The gradients add up to that of the mean loss over all the sequences in `shares`.

        `activations` are indexed by share, then step, then layer.
        """
        sizes = [len(batch.actions[0, share]) for share in shares]

        def compute(index: int) -> tuple[Weights, Metrics]:
            layers = zip(*activations[index], strict=True) if activations else ()
            gradients, terms = self._gradient(
                batch.sequences(shares[index]),
                np.float32(sizes[index] / sum(sizes)),
                [tf.concat(steps, axis=0) for steps in layers],
            )
            return gradients, {name: float(term) for name, term in terms.items()}

        gradients, terms = zip(*self._lanes.map(compute, range(len(shares))), strict=True)
        metrics = {name: sum(share[name] for share in terms) for name in terms[0]}
        if not math.isfinite(metrics.pop("loss")):
            raise NotFinite("the loss is not finite")
        return list(gradients), metrics
