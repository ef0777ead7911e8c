"""Two versions of A2C's loss for meta.py: with tunable settings, or with learned advantages.

In each, `initial` gives the meta-parameters, and `loss` is differentiable with respect to them.
"""

import numpy as np

from agent.algorithms.a2c import a2c_loss
from agent.algorithms.actor_critic import AdvantageSettings
from agent.backend.lazy import tf
from agent.experience.rollout import Rollout
from agent.interfaces import Tensor, Weights
from agent.networks.graph import lstm_specs
from agent.networks.layers import dense, initial_weights
from agent.networks.network import Output
from agent.networks.recurrent import lstm
from agent.ops.geometry import correlation
from agent.seeds import Stream, generator

_UNITS, _FEATURES = 16, 4
_MARGIN = 1e-3  # keeps starting values away from 0 and 1, whose logits are infinite


class TunedSettings:
    """Tunes gamma, lambda, `vf_coef` and `ent_coef`, each as the sigmoid of a meta-parameter.

    `vf_coef` and `ent_coef` can range from 0 to twice their starting values.
    """

    def __init__(self, config: AdvantageSettings) -> None:
        self._config = config

    def initial(self) -> dict[str, np.ndarray]:
        config = self._config
        shares = {"gamma": config.gamma, "lam": config.lam, "vf_coef": 0.5, "ent_coef": 0.5}
        inside = {name: np.clip(share, _MARGIN, 1 - _MARGIN) for name, share in shares.items()}
        return {name: np.array(np.log(p / (1 - p)), np.float32) for name, p in inside.items()}

    def loss(self, meta: Weights, output: Output, played: Rollout) -> dict[str, Tensor]:
        tuned = {name: tf.sigmoid(logit) for name, logit in meta.items()}
        for name in ("vf_coef", "ent_coef"):
            tuned[name] *= 2 * getattr(self._config, name)
        batch = played.with_advantages(played.estimate_advantages(tuned["gamma"], tuned["lam"]))
        return a2c_loss(output, batch, tuned["vf_coef"], tuned["ent_coef"]) | tuned


class LearnedAdvantages:
    """An LSTM that reads an episode backwards and corrects its advantages (Kirsch et al. 2020).

    The LSTM sees no observations and no actions, so it can be used on any task.
    """

    def __init__(self, config: AdvantageSettings) -> None:
        self._config = config

    def initial(self) -> dict[str, np.ndarray]:
        random = generator(self._config.seed, Stream.OBJECTIVE)
        weights = initial_weights(lstm_specs("lstm", _FEATURES, _UNITS), random)
        head = {"head/kernel": np.zeros((_UNITS, 1), "f4"), "head/bias": np.zeros(1, "f4")}
        return weights | head

    def loss(self, meta: Weights, output: Output, played: Rollout) -> dict[str, Tensor]:
        config = self._config
        batch = played.with_advantages(played.estimate_advantages(config.gamma, config.lam))
        plain = batch.advantages
        learned = plain + tf.math.reduce_std(plain) * self._correction(meta, played)
        likeness = correlation(tf.reshape(learned, [-1]), tf.reshape(plain, [-1]))
        terms = a2c_loss(
            output, batch._replace(advantages=learned), config.vf_coef, config.ent_coef
        )
        return terms | {"advantage_correlation": likeness}

    def _correction(self, meta: Weights, played: Rollout) -> Tensor:
        dones, values = played.terminated | played.truncated, _standardize(played.values)
        ended = tf.cast(dones, values.dtype)
        features = [_standardize(played.rewards), values[:-1], values[1:] * (1 - ended), ended]
        memory = tf.zeros([tf.shape(dones)[1], 2 * _UNITS], values.dtype)
        outputs, _ = lstm(tf.stack(features, axis=-1)[::-1], memory, dones[::-1], meta)
        return dense(outputs[::-1], meta, "head")[..., 0]


Objective = TunedSettings | LearnedAdvantages


def _standardize(values: Tensor) -> Tensor:
    return (values - tf.reduce_mean(values)) / (tf.math.reduce_std(values) + 1e-3)
