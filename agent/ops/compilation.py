"""Compiling a function once, for every batch size."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def compiled(function: Callable[..., Any], *signature: Any, fuse: bool = False) -> Any:
    """Trace now, for a nest of `tf.TensorSpec`s. The result cannot retrace, and is thread-safe.

    `fuse` asks for XLA, which compiles anew for each batch size. On a CPU it speeds up small and
    element-wise work, and slows large products down.
    """
    # On a CPU a call keeps to one thread: the other cores are busy with other lanes.
    executor = "" if tf.config.get_visible_devices("GPU") else "SINGLE_THREADED_EXECUTOR"
    with tf.experimental.function_executor_type(executor):
        traceable = tf.function(function, autograph=False, jit_compile=fuse or None)
        graph = traceable.get_concrete_function(*signature)
    specs, layout = tf.nest.flatten(signature), graph.structured_outputs

    def call(*arguments: Any) -> Any:
        # Calling `graph` itself binds and checks each argument in Python, and holds up other lanes.
        pairs = zip(tf.nest.flatten(arguments), specs, strict=True)
        inputs = [tf.convert_to_tensor(value, spec.dtype) for value, spec in pairs if spec]
        with tf.experimental.function_executor_type(executor):
            outputs = graph.inference_fn.call_flat(*inputs, *graph.captured_inputs)
        return None if layout is None else tf.nest.pack_sequence_as(layout, outputs)

    return call


def scan(step: Callable[[Any, Any], Any], inputs: Any, initial: Any) -> Any:
    """`tf.scan`, without the cost of a loop where the last of `inputs` is known to be one step."""
    if tf.nest.flatten(inputs)[-1].shape[0] != 1:
        return tf.scan(step, inputs, initial)
    result = step(initial, tf.nest.map_structure(lambda each: each[0], inputs))
    return tf.nest.map_structure(lambda each: each[None], result)


def like(tensors: Any) -> Any:
    """The signature of a nest of tensors or variables."""
    return tf.nest.map_structure(lambda tensor: tf.TensorSpec(tensor.shape, tensor.dtype), tensors)


def floats(*shape: int | None) -> tf.TensorSpec:
    return tf.TensorSpec(shape, tf.float32)
