"""Proximal policy optimisation (Schulman et al. 2017), as in baselines' ppo2."""

from typing import Any, TypeAlias

from agent.algorithms.actor_critic import SCALAR_HEAD, ActorCritic, ActorCriticSettings
from agent.algorithms.updater import Terms
from agent.backend.lazy import tf
from agent.config.schema import setting
from agent.errors import BadInput
from agent.experience.rollout import Rollout
from agent.interfaces import Metrics, Tensor
from agent.networks.network import Output
from agent.ops import losses
from envs.protocol import Spaces


class PPOSettings(ActorCriticSettings):
    """The settings of baselines' ppo2 on Atari."""

    alg: str = "ppo"
    optimizer: str = "adam"
    num_env: int = 8
    nsteps: int = 128
    lr: float = 2.5e-4
    lam: float = 0.95
    standardize_advantages: bool = True
    log_interval: int = 1

    # fmt: off
    cliprange: float = setting(0.1, "how far a probability ratio, or a value, may move", 1e-6, 100)
    clip_value: bool = setting(True, "clip the change of the value too", when=SCALAR_HEAD)
    nminibatches: int = setting(4, "minibatches in an epoch", 1, 4096)
    noptepochs: int = setting(4, "passes over a rollout", 1, 1000)
    # fmt: on

    @property
    def update_size(self) -> int:
        return super().update_size // self.nminibatches


def ppo_loss(
    config: PPOSettings, output: Output, batch: Rollout, vf_coef: Tensor, ent_coef: Tensor
) -> Terms:
    clip = config.cliprange
    log_policy = tf.nn.log_softmax(output.logits)
    log_ratios = losses.pick(log_policy - batch.old_log_policy, batch.actions)
    ratios = tf.exp(log_ratios)
    policy_loss = tf.reduce_mean(losses.clipped_surrogate_loss(ratios, batch.advantages, clip))
    if config.clip_value and config.value_head == "scalar":
        errors = losses.clipped_squared_error(output.values, batch.old_values, batch.returns, clip)
    else:
        errors = output.critic.loss(batch.returns)
    value_loss = 0.5 * tf.reduce_mean(errors)  # baselines halves it for PPO, but not for A2C
    policy_entropy = tf.reduce_mean(losses.entropy(log_policy))
    return {
        "loss": policy_loss + vf_coef * value_loss - ent_coef * policy_entropy,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "policy_entropy": policy_entropy,
        "approxkl": 0.5 * tf.reduce_mean(tf.square(log_ratios)),
        "clipfrac": tf.reduce_mean(tf.cast(tf.abs(ratios - 1) > clip, tf.float32)),
    }


class PPO(ActorCritic):
    Settings: TypeAlias = PPOSettings
    config: PPOSettings

    @classmethod
    def check_settings(cls, config: Any, spaces: Spaces) -> None:
        super().check_settings(config, spaces)
        units, what = config.num_env * config.nsteps, "num_env x nsteps"
        if cls.build_graph(config, spaces).memory_sizes:
            units, what = config.num_env, "num_env"
        if units % config.nminibatches:
            raise BadInput(f"nminibatches ({config.nminibatches}) must divide {what} ({units}).")

    def loss(self, output: Output, batch: Rollout, **weights: Tensor) -> Terms:
        return ppo_loss(self.config, output, batch, **weights)

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        config = self.config
        return self.learn_in_passes(rollout, progress, config.noptepochs, config.nminibatches)
