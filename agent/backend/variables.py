"""Named TensorFlow variables, to and from plain arrays."""

from collections.abc import Mapping

from agent.backend.lazy import tf
from agent.interfaces import State, Tensor, Weights


def variables_of(values: Mapping[str, Tensor]) -> Weights:
    return {name: tf.Variable(value) for name, value in values.items()}


def arrays_of(variables: Weights) -> State:
    return {name: variable.numpy() for name, variable in variables.items()}


def assign(variables: Weights, values: Weights) -> None:
    for name, variable in variables.items():
        variable.assign(values[name])
