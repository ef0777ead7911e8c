"""A policy as a TensorFlow SavedModel."""

import json
import os
from dataclasses import replace
from pathlib import Path

import tensorflow as tf

from agent.config.learners import learner_of
from agent.errors import DISK_FULL
from agent.export.preprocessing import Normalizer, model_metadata
from agent.interfaces import Tensor
from agent.networks.policy import NetworkPolicy
from agent.storage.checkpoint import Checkpoint


def write_saved_model(checkpoint: Checkpoint, path: Path, normalizer: Normalizer | None) -> None:
    config, epsilon = checkpoint.config, checkpoint.config.greedy_epsilon
    config = replace(config, kernels=False)  # plain TensorFlow ops, to run without this project
    network = learner_of(config).build_network(config, checkpoint.spaces, to_load=True)
    NetworkPolicy(network, epsilon).set_state(checkpoint.policy)

    def probabilities(logits: Tensor) -> Tensor:
        if epsilon is None:
            return tf.nn.softmax(logits)
        count = checkpoint.spaces.num_actions
        return (1 - epsilon) * tf.one_hot(tf.argmax(logits, axis=-1), count) + epsilon / count

    def serve(observations: Tensor, memory: Tensor = None) -> dict[str, Tensor]:
        if normalizer:
            observations = (observations - normalizer.mean) / normalizer.deviation
        first = tf.zeros([1, tf.shape(observations)[0]], tf.bool)
        output = network(observations[None], memory, first)
        results = {"probabilities": probabilities(output.logits[0]), "value": output.values[0]}
        results |= {name: output.heads[name][0] for name in network.graph.further_heads}
        return results | ({"next_memory": output.memory} if network.memory_size else {})

    signature = [network.observation_spec(None)]
    if network.memory_size:
        signature.append(tf.TensorSpec([None, network.memory_size], tf.float32))
    model = tf.Module()
    model.serve = tf.function(serve, input_signature=signature, autograph=False)
    concrete = model.serve.get_concrete_function()
    model.state = list(concrete.variables)
    try:
        tf.saved_model.save(model, str(path), signatures=concrete)
    except tf.errors.OpError as error:  # TensorFlow reports a full disk only in its message
        for number in DISK_FULL:
            if os.strerror(number) in error.message:
                raise OSError(number, os.strerror(number)) from None
        raise

    metadata = model_metadata(checkpoint, normalizer)
    (path / "assets.extra").mkdir()
    (path / "assets.extra/metadata.json").write_text(json.dumps(metadata, indent=2))
