"""Compiling a Python function into a TensorFlow graph that works for every batch size."""

from collections.abc import Callable
from typing import Any

from agent.backend.lazy import tf
from agent.interfaces import Tensor

_USUAL_EXECUTOR, _ONE_THREAD = "", "SINGLE_THREADED_EXECUTOR"
_LOOPS = ("While", "StatelessWhile")


def compiled(function: Callable[..., Any], *signature: Any, fuse: bool = False) -> Any:
    """Turn `function` into a graph now, for inputs of this signature. The result is thread-safe.

    `fuse` turns on TensorFlow's XLA compiler, which compiles again for each batch size. On a CPU it
    speeds up small and element-wise work, but slows large matrix products down.
    """
    # On a CPU each call uses a single thread, because our own threads keep the other cores busy.
    executor = _USUAL_EXECUTOR if tf.config.get_visible_devices("GPU") else _ONE_THREAD
    with tf.experimental.function_executor_type(executor):
        traceable = tf.function(function, autograph=False, jit_compile=fuse or None)
        graph = traceable.get_concrete_function(*signature)
    if not fuse and _needs_another_thread(graph):  # a fused graph is one operation: it cannot hang
        executor = _USUAL_EXECUTOR
    with tf.experimental.function_executor_type(executor):
        return Call(graph, tf.nest.flatten(signature))


def _needs_another_thread(graph: Any) -> bool:
    """Whether any operation other than a loop calls a function, as `tf.cond` does.

    Such an operation queues the function in TensorFlow's thread pool. The single-threaded executor
    then blocks a thread of that same pool to wait for it. If no thread is left, as on a machine
    with one core, the call hangs. The usual executor never blocks a thread.
    """
    definition = graph.graph.as_graph_def()
    bodies = [definition.node, *(each.node_def for each in definition.library.function)]
    return any(
        node.op not in _LOOPS and (value.HasField("func") or value.list.func)
        for body in bodies
        for node in body
        for value in node.attr.values()
    )


class Call:
    """Calls a compiled graph through TensorFlow's private API, for speed.

    The public way to call spends longer in Python than a small network does in arithmetic, and
    holds up the other threads meanwhile. No gradient tape sees these calls.
    """

    def __init__(self, graph: Any, specs: list[Any]) -> None:
        from tensorflow.python.eager import context, execute
        from tensorflow.python.framework.constant_op import convert_to_eager_tensor

        self._convert, self._execute = convert_to_eager_tensor, execute.quick_execute
        self._graph = graph  # without this reference, TensorFlow would delete the graph
        self._name, self._captures = graph.name.decode(), list(graph.captured_inputs)
        self._dtypes = [spec and spec.dtype for spec in specs]
        self.layout, self._output_count = graph.structured_outputs, len(graph.outputs)
        self._flat = isinstance(self.layout, list) and all(map(tf.is_tensor, self.layout))
        self._runtime = context.context()
        self._options = sum(self._runtime.function_call_options.as_attrs().items(), ())

    def __call__(self, *arguments: Any) -> Any:
        runtime, convert = self._runtime, self._convert
        inputs = [
            convert(value, runtime, dtype)
            for value, dtype in zip(tf.nest.flatten(arguments), self._dtypes, strict=True)
            if dtype is not None
        ]
        outputs = self._execute(
            self._name, self._output_count, inputs + self._captures, self._options, runtime
        )
        if self.layout is None:
            return None
        return outputs if self._flat else tf.nest.pack_sequence_as(self.layout, outputs)


def scan(step: Callable[[Any, Any], Any], inputs: Any, initial: Any) -> Any:
    """`tf.scan`, skipping the loop's overhead if `inputs` is known to have only one time step."""
    if tf.nest.flatten(inputs)[-1].shape[0] != 1:
        return tf.scan(step, inputs, initial)
    result = step(initial, tf.nest.map_structure(lambda each: each[0], inputs))
    return tf.nest.map_structure(lambda each: each[None], result)


def update_if(condition: Tensor, update: Callable[[Any], Any], values: Any) -> Any:
    """`update(values)` if `condition`, else `values`.

    Uses a loop that runs at most once, because `tf.cond` can hang (see `_needs_another_thread`).
    """
    loop = tf.while_loop(
        lambda due, _: due, lambda _, old: (False, update(old)), (condition, values)
    )
    return loop[1]


def like(tensors: Any) -> Any:
    """The shapes and types of these tensors or variables, as a signature for `compiled`."""
    return tf.nest.map_structure(lambda tensor: tf.TensorSpec(tensor.shape, tensor.dtype), tensors)


def flags(*shape: int | None) -> Tensor:
    return tf.TensorSpec(shape, tf.bool)


def floats(*shape: int | None) -> Tensor:
    return tf.TensorSpec(shape, tf.float32)
