"""A loss's gradient, computed in shares on as many cores."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from agent.algorithms.batches import Batch
from agent.experience.lanes import Lanes
from agent.interfaces import Metrics, Tensor, Weights
from agent.networks.actor_critic import ActorCritic, Output
from agent.ops.compilation import compiled, floats
from envs.errors import NotFinite

# Returns means over the batch, by name; "loss" is the one to descend.
Loss = Callable[[Output, Batch], dict[str, Tensor]]


class SharedGradient:
    """With `remembering`, the forward pass is the one that acting has already made."""

    def __init__(
        self, network: ActorCritic, loss: Loss, lanes: Lanes, remembering: bool = False
    ) -> None:
        self._lanes = lanes

        def gradient(
            batch: Batch, weight: Tensor, remembered: list[Tensor]
        ) -> tuple[Weights, dict[str, Tensor]]:
            with tf.GradientTape() as tape:
                output = network(batch.observations, batch.memory, batch.first, None, remembered)
                terms = {name: weight * term for name, term in loss(output, batch).items()}
            return tape.gradient(terms["loss"], network.weights), terms

        kept = [floats(None, *shape) for shape in network.activation_shapes if remembering]
        self._gradient = compiled(gradient, Batch.signature(network), floats(), kept)

    def __call__(
        self,
        batch: Batch,
        shares: Sequence[slice | np.ndarray],
        activations: Sequence[Sequence[Sequence[Tensor]]] = (),
    ) -> tuple[list[Weights], Metrics]:
        """The gradients add up to that of the mean loss over all the sequences in `shares`.

        `activations` are indexed by share, then step, then layer.
        """
        sizes = [len(batch.memory[share]) for share in shares]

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
