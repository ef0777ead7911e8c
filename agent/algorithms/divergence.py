"""How far an update moved the policy: the KL divergence from the one that played its rollout."""

import numpy as np

from agent.backend.compilation import Call, compiled, like
from agent.backend.lazy import tf
from agent.experience.rollout import Rollout
from agent.interfaces import Tensor
from agent.networks.network import Network
from agent.ops.losses import kl_divergence

_STEPS_A_SAMPLE = 20  # so that it costs at most a fortieth of an iteration


class Divergence:
    """Measured on the games' first step, the only one whose recurrent state a rollout keeps."""

    def __init__(self, network: Network, rollout_size: int) -> None:
        self._network = network
        self._games = slice(max(2, rollout_size // _STEPS_A_SAMPLE))  # oneDNN is slow on just one
        self._compiled: Call | None = None

    def __call__(self, played: Rollout) -> float:
        steps = {name: getattr(played, name) for name in ("observations", "first", "game_ids")}
        steps |= {"noise": played.extras.get("noise"), "log_policy": played.log_policy}
        inputs = {name: each[:1, self._games] for name, each in steps.items() if each is not None}
        inputs["memory"] = played.memory[self._games]
        if not self._compiled:
            self._compiled = compiled(self._trace, like(inputs))
        return float(np.mean(self._compiled(inputs)))

    def _trace(self, inputs: dict[str, Tensor]) -> Tensor:
        given = {name: each for name, each in inputs.items() if name != "log_policy"}
        both = inputs["log_policy"], self._network(**given).logits
        # In float32 the rounding of a log-probability is as large as a small step's divergence.
        return kl_divergence(*(tf.nn.log_softmax(tf.cast(each, tf.float64)) for each in both))
