"""The settings that choose the network, and from them its torso."""
# ruff: noqa: E501

import contextlib
import functools
import inspect
from collections.abc import Iterator
from dataclasses import dataclass

from agent import plugins
from agent.config.schema import setting
from agent.errors import BadInput
from agent.networks.builder import FramesTooSmall, NeedsFrames
from agent.networks.torsos import TORSOS, Torso
from envs.protocol import Spaces

# Those that a torso may take as keywords, each with baselines' default.
TORSO_KEYWORDS = {"num_layers": 2, "num_hidden": 64, "nlstm": 128}


@dataclass(frozen=True)
class NetworkSettings:
    # fmt: off
    network: str = setting("cnn", "the network (mlp for vector observations)", choices=TORSOS, plugins=True, shapes=True)
    num_layers: int | None = setting(None, "hidden layers of mlp; default 2", 1, 100, shapes=True)
    num_hidden: int | None = setting(None, "units in each of them; default 64", 1, 65_536, shapes=True)
    nlstm: int | None = setting(None, "units of an LSTM; default 128, and 256 in impala_cnn_lstm", 1, 65_536, shapes=True)
    value_network: str | None = setting(None, "whether the value shares the policy's torso; default copy for mlp, else shared", choices=("shared", "copy"), only=("critic",), shapes=True)
    standardize_observations: bool = setting(False, "standardise each pixel or feature by running statistics", shapes=True)
    keep_background: bool = setting(False, "standardise the stack's oldest frame as a whole, so that walls stay in it", only=("pixels",), when={"standardize_observations": (True,)}, shapes=True)
    kernels: bool = setting(True, "on a CPU, run the leading convolutions in our own kernels; false leaves them to TensorFlow", only=("pixels",))
    # fmt: on

    @property
    def separate_value(self) -> bool | None:
        """None leaves it to the torso."""
        return None if self.value_network is None else self.value_network == "copy"

    @property
    def torso(self) -> Torso:
        given = {name: getattr(self, name) for name in TORSO_KEYWORDS}
        keywords = {name: value for name, value in given.items() if value is not None}
        return functools.partial(self._function(), **keywords)

    def torso_defaults(self) -> dict[str, object]:
        """Of those `TORSO_KEYWORDS` that it takes."""
        parameters = inspect.signature(self._function()).parameters
        return {name: parameters[name].default for name in TORSO_KEYWORDS if name in parameters}

    def _function(self) -> Torso:
        plugins.require_named("this agent", network=self.network)
        function = TORSOS.get(self.network) or plugins.load(self.network)
        if not callable(function):
            raise BadInput(f"{self.network} is not a network: expected a function of nn and x.")
        return function

    @contextlib.contextmanager
    def explaining_mistakes(self, spaces: Spaces) -> Iterator[None]:
        """Around running the torso. A user's own gets its traceback, and a built-in one a cure."""
        try:
            with plugins.blaming_if_plugin(self.network):
                yield
        except NeedsFrames:
            raise BadInput(
                "this network needs frames, but the game gives a vector: use --network mlp. A small "
                "board can be read as frames with --observation_layout stack_last --frame_size N."
            ) from None
        except FramesTooSmall:
            raise BadInput(
                f"frame_size {spaces.observation_shape[0]} is too small for this network: "
                "raise it, or use --network cnn_compact."
            ) from None
