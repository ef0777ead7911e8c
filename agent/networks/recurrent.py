"""LSTM cores: plain, layer-normalised (Ba et al. 2016) and dilated (Vezhnevets et al. 2017).

Each runs over `inputs` [T, B, F], and clears its memory wherever `first` [T, B] is true. It returns
the outputs [T, B, units] and the memory afterwards. `name` is the prefix of its weights' names.
"""

from agent.backend.compilation import scan
from agent.backend.lazy import tf
from agent.interfaces import Tensor, Weights
from agent.networks.layers import layer_norm


def lstm(
    inputs: Tensor, memory: Tensor, first: Tensor, weights: Weights, name: str = "lstm"
) -> tuple[Tensor, Tensor]:
    """Run an LSTM. `memory` is [B, 2 x units]: the cell state, then the last output."""

    def step(memory: Tensor, now: tuple[Tensor, Tensor]) -> Tensor:
        drive, keep = now
        return _cell(drive, memory * keep, weights, name)

    memories = scan(step, _drives(inputs, first, weights, name), memory)
    return tf.split(memories, 2, axis=-1)[1], memories[-1]


def dilated_lstm(
    inputs: Tensor, memory: Tensor, first: Tensor, weights: Weights, name: str
) -> tuple[Tensor, Tensor]:
    """Run an LSTM with a dilation of r. `memory` is a queue of r states [B, r, 2 x units].

    Each step updates only the oldest state, and outputs the mean of all r states' outputs.
    """

    def step(queue: Tensor, now: tuple[Tensor, Tensor]) -> Tensor:
        drive, keep = now
        oldest, others = tf.split(queue * keep[:, None], [1, queue.shape[1] - 1], axis=1)
        return tf.concat([others, _cell(drive, oldest[:, 0], weights, name)[:, None]], axis=1)

    queues = scan(step, _drives(inputs, first, weights, name), memory)
    return tf.reduce_mean(tf.split(queues, 2, axis=-1)[1], axis=2), queues[-1]


def _drives(inputs: Tensor, first: Tensor, weights: Weights, name: str) -> tuple[Tensor, Tensor]:
    """What the inputs add to the gates, and a mask that is 0 where the memory is to be cleared."""
    drives = _normalize(inputs @ weights[f"{name}/input_kernel"], weights, f"{name}/input")
    return drives + weights[f"{name}/bias"], 1 - tf.cast(first, inputs.dtype)[..., None]


def _cell(drive: Tensor, memory: Tensor, weights: Weights, name: str) -> Tensor:
    cell, hidden = tf.split(memory, 2, axis=-1)
    gates = drive + _normalize(hidden @ weights[f"{name}/hidden_kernel"], weights, f"{name}/hidden")
    write, retain, read, candidate = tf.split(gates, 4, axis=-1)
    cell = tf.sigmoid(retain) * cell + tf.sigmoid(write) * tf.tanh(candidate)
    hidden = tf.sigmoid(read) * tf.tanh(_normalize(cell, weights, f"{name}/cell"))
    return tf.concat([cell, hidden], axis=-1)


def _normalize(values: Tensor, weights: Weights, part: str) -> Tensor:
    if f"{part}_gain" not in weights:
        return values
    return layer_norm(values) * weights[f"{part}_gain"] + weights[f"{part}_shift"]
