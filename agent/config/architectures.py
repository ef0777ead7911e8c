"""The networks by name, as plain descriptions, so that sizes are known before TensorFlow loads."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from envs.errors import BadInput
from envs.protocol import Spaces

VALUE_TOWER = "value_"  # begins the names of the layers in a second torso


class Convolution(NamedTuple):
    filters: int
    kernel: int
    stride: int
    pool: int = 1  # afterwards, the maximum of each square of this side


class LayerSize(NamedTuple):
    kernel_shape: tuple[int, ...]
    output_shape: tuple[int, ...]  # before any pooling

    @property
    def fan_in(self) -> int:
        return math.prod(self.kernel_shape[:-1])

    @property
    def fan_out(self) -> int:
        return self.kernel_shape[-1]


@dataclass(frozen=True)
class Architecture:
    convolutions: tuple[Convolution, ...] = ()
    dense: tuple[int, ...] = ()
    activation: str = "relu"
    dense_norm: bool = False  # layer normalisation, without weights, before dense activations
    value_gain: float = 1.0  # of the value head's first weights
    towers: int = 1  # with 2, the value has a copy of the torso to itself
    lstm_units: int = 0
    layer_norm: bool = False  # inside the LSTM

    def torso_sizes(self, spaces: Spaces) -> dict[str, LayerSize]:
        """The layers before the recurrent core and the heads, in order."""
        shape, sizes = spaces.observation_shape, {}
        if self.convolutions and not spaces.pixels:
            raise BadInput(
                "this network needs frames, but the game gives a vector: use --network mlp."
            )
        for number, (filters, kernel, stride, pool) in enumerate(self.convolutions, start=1):
            side = (shape[0] - kernel) // stride + 1
            if side < pool:
                raise BadInput(
                    f"frame_size {spaces.observation_shape[0]} is too small for this network: "
                    "raise it, or use --network cnn_compact."
                )
            sizes[f"conv{number}"] = LayerSize(
                (kernel, kernel, shape[2], filters), (side, side, filters)
            )
            shape = (side // pool, side // pool, filters)
        for number, units in enumerate(self.dense, start=1):
            sizes[f"fc{number}"] = LayerSize((math.prod(shape), units), (units,))
            shape = (units,)
        return sizes

    def torso_width(self, spaces: Spaces) -> int:
        return self.dense[-1] if self.dense else math.prod(spaces.observation_shape)

    def policy_shapes(self, spaces: Spaces) -> dict[str, tuple[int, ...]]:
        """The weights of the torso and the policy's head, by name."""
        kernels = {name: size.kernel_shape for name, size in self.torso_sizes(spaces).items()}
        kernels["policy"] = (self.torso_width(spaces), spaces.num_actions)
        return {
            f"{layer}/{part}": shape
            for layer, kernel in kernels.items()
            for part, shape in (("kernel", kernel), ("bias", kernel[-1:]))
        }


class FeudalMemory(NamedTuple):
    """The widths of the parts of FeUdal's recurrent state, in order."""

    manager: int
    goals: int
    age: int
    worker: int


def feudal_memory(horizon: int, latent: int, num_actions: int, embedding: int) -> FeudalMemory:
    return FeudalMemory(2 * horizon * latent, horizon * latent, 1, 2 * num_actions * embedding)


_NATURE = (Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1))
_COMPACT = (Convolution(16, 4, 2), Convolution(32, 4, 2), Convolution(32, 3, 1))  # for 42x42 frames
_POOLED = (Convolution(16, 4, 2, pool=2), Convolution(32, 4, 2))  # likewise

NETWORKS = {
    "cnn": Architecture(_NATURE, (512,)),  # Mnih et al. 2015
    "cnn_acktr": Architecture((*_NATURE[:2], Convolution(32, 3, 1)), (512,)),  # Wu et al. 2017
    "cnn_small": Architecture((Convolution(16, 8, 4), Convolution(32, 4, 2)), (256,)),
    "cnn_compact": Architecture(_COMPACT, (256,)),
    "cnn_fast": Architecture(_POOLED, (256,), dense_norm=True, value_gain=0.01),
    "cnn_lstm": Architecture(_NATURE, (512,), lstm_units=128),
    "cnn_lnlstm": Architecture(_NATURE, (512,), lstm_units=128, layer_norm=True),
    "cnn_compact_lstm": Architecture(_COMPACT, (256,), lstm_units=128),
    # Unclipped rewards make large values, which would saturate a torso shared with the policy.
    "mlp": Architecture(dense=(64, 64), activation="tanh", towers=2),
    "lstm": Architecture(dense=(64,), activation="tanh", lstm_units=128),
    "linear": Architecture(),
}
