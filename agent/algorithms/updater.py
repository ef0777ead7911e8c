"""One gradient step: from a batch, through a loss, to new weights."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from agent.backend.compilation import Call, compiled, floats
from agent.backend.lazy import tf
from agent.backend.stopwatch import Phase, timed
from agent.errors import NotFinite
from agent.experience.rollout import map_batch, select, signature_of
from agent.interfaces import Metrics, State, Stateful, Tensor, Weights
from agent.networks.graph import layer_of
from agent.networks.network import Network
from envs.vector import split_evenly

Terms = dict[str, Tensor]


class Optimizer(Stateful, Protocol):
    def step(self, gradients: list[Weights], learning_rate: float, batch: Tensor) -> Metrics:
        """Update the weights by the sum of `gradients`, which were computed on `batch`."""


class Updater:
    """Takes gradient steps on `loss(output, batch, **scalars)["loss"]`. Other terms are logged.

    The batch is split into shards, one for each thread, and the loss sees one shard at a time. So
    each term must be a mean over the steps, or else have a value for each step, [T, B]. Terms of
    the second kind are kept in `per_step`.
    """

    def __init__(self, network: Network, loss: Callable[..., Terms], optimizer: Optimizer) -> None:
        self._network, self._loss, self.optimizer = network, loss, optimizer
        self._compiled: dict[object, Call] = {}
        self._read_fields: set[str] = set()  # the batch's fields that the loss or network reads
        self.per_step: dict[str, np.ndarray] = {}

    def step(
        self,
        batch: NamedTuple,
        learning_rate: float,
        minibatch: np.ndarray | None = None,
        **scalars: Tensor,
    ) -> Metrics:
        """Take a gradient step on `batch`, or on the sequences that `minibatch` indexes.

        Returns metrics to log.
        """
        network = self._network
        arrays: Any = map_batch(batch, np.asarray)
        shards: Sequence[slice | np.ndarray]
        if minibatch is None:
            shards = split_evenly(arrays.observations.shape[1], network.shard_count)
        else:
            shards = np.array_split(minibatch, min(network.shard_count, len(minibatch)))
        gradients, metrics = self._gradient(arrays, shards, scalars)
        if (edited := getattr(batch, "edited", None)) and not edited & self._read_fields:
            warnings.warn(
                f"replacing the batch's {' and '.join(sorted(edited))} has no effect, since the "
                f"loss reads only its {', '.join(sorted(self._read_fields))}.",
                stacklevel=1,
            )
        return metrics | self.optimizer.step(gradients, learning_rate, arrays)

    @timed(Phase.GRADIENTS)
    def _gradient(
        self,
        batch: Any,
        shards: Sequence[slice | np.ndarray],
        scalars: Mapping[str, float],
    ) -> tuple[list[Weights], Metrics]:
        """Each shard's gradient, weighted by its share of the batch, and each loss term's mean."""
        sizes = [len(np.arange(batch.observations.shape[1])[shard]) for shard in shards]
        numbers = {name: np.float32(value) for name, value in scalars.items()}
        function = self._function(batch, numbers)

        def compute(index: int) -> tuple[Weights, Metrics, Terms]:
            gradients, means, per_step = function(
                select(batch, shards[index]), np.float32(sizes[index] / sum(sizes)), numbers
            )
            return gradients, {name: float(mean) for name, mean in means.items()}, per_step

        results = self._network.pool.map(compute, range(len(shards)))
        gradients, means, per_step = zip(*results, strict=True)
        metrics = {name: sum(shard[name] for shard in means) for name in means[0]}
        if not math.isfinite(metrics.pop("loss")):
            raise NotFinite("the loss is not finite")
        self.per_step = {n: np.concatenate([s[n] for s in per_step], axis=1) for n in per_step[0]}
        return list(gradients), metrics

    def term_names(self, batch: NamedTuple) -> list[str]:
        """The names of the terms that the loss gives for a batch like this one."""
        _, means, _ = self._function(map_batch(batch, np.asarray), {}).layout
        return [name for name in means if name != "loss"]

    def _function(self, batch: Any, scalars: Mapping[str, object]) -> Call:
        absent = [field is None for field in batch]
        variant = (type(batch), *absent, *getattr(batch, "extras", ()), *scalars)
        if variant not in self._compiled:
            numbers = dict.fromkeys(scalars, floats())
            self._compiled[variant] = compiled(self._trace, signature_of(batch), floats(), numbers)
        return self._compiled[variant]

    def _trace(self, batch: Any, share: Tensor, scalars: Terms) -> tuple[Weights, Terms, Terms]:
        network, weights = self._network, self._network.weights
        memory, first = getattr(batch, "memory", None), getattr(batch, "first", None)
        noise = getattr(batch, "extras", {}).get("noise")
        game_ids = getattr(batch, "game_ids", None)
        with tf.GradientTape() as tape:
            output = network(batch.observations, memory, first, noise, game_ids=game_ids)
            terms = self._loss(output, batch, **scalars)
            if not isinstance(terms, dict) or "loss" not in terms:
                raise TypeError('a loss must return a dictionary of tensors, one of them "loss"')
            self._read_fields |= _fields_in_use(batch)
            if network.graph.bins and getattr(batch, "returns", None) is not None:
                beyond = tf.cast(tf.abs(batch.returns) > network.graph.bins[-1], tf.float32)
                terms = terms | {"clipped_returns": tf.reduce_mean(beyond)}
            terms = {name: tf.cast(term, tf.float32) for name, term in terms.items()}
            means = {name: share * tf.reduce_mean(term) for name, term in terms.items()}
        known = {w.ref() for each in network.family.values() for w in each.weights.values()}
        others = [each for each in tape.watched_variables() if each.ref() not in known]
        gradients, strays = tape.gradient(means["loss"], (weights, others))
        _warn_of_pitfalls(strays)
        if all(gradient is None for gradient in gradients.values()):
            raise ValueError("the loss does not depend on the network: compute it from `output`")
        for name, gradient in gradients.items():
            if gradient is None or layer_of(name) in network.frozen:
                gradients[name] = tf.zeros_like(weights[name])
        return gradients, means, {n: term for n, term in terms.items() if term.shape.rank == 2}

    def get_state(self) -> State:
        return self.optimizer.get_state()

    def set_state(self, state: State) -> None:
        self.optimizer.set_state(state)


def _fields_in_use(traced: NamedTuple) -> set[str]:
    """The fields of a batch that some operation has read while the loss was traced."""
    return {
        name
        for name, field in traced._asdict().items()
        if any(each is not None and each.consumers() for each in tf.nest.flatten(field))
    }


def _warn_of_pitfalls(stray_gradients: Sequence[Tensor]) -> None:
    """Warn of two common mistakes in a user's own loss or network, while it is being traced."""
    if any(gradient is not None for gradient in stray_gradients):
        warnings.warn(
            "the loss depends on a variable that is not the network's, and no update will change "
            "it. To learn it, make it part of a head. To keep it fixed, give it trainable=False.",
            stacklevel=1,
        )
    operations = tf.compat.v1.get_default_graph().get_operations()
    if any(op.type.startswith(("Random", "TruncatedNormal", "Multinomial")) for op in operations):
        warnings.warn(
            "the loss or the network draws from tf.random, which no checkpoint keeps, so the run "
            "will not resume exactly. Draw from self.random, into batch.extras.",
            stacklevel=1,
        )
