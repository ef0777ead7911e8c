"""Advantage actor-critic (Mnih et al. 2016), in its synchronous form (Wu et al. 2017).

Play a few steps in several environments. Make each action more likely in proportion to its
advantage: how much better it turned out than the critic expected. Move the critic's values towards
the returns that really followed. Repeat.
"""

from agent.algorithms.actor_critic import ActorCritic, ActorCriticSettings
from agent.algorithms.updater import Terms
from agent.backend.lazy import tf
from agent.experience.rollout import Rollout
from agent.interfaces import Metrics, Tensor
from agent.networks.network import Output
from agent.ops.losses import entropy, pick
from agent.ops.statistics import explained_variance


def a2c_loss(output: Output, batch: Rollout, vf_coef: Tensor, ent_coef: Tensor) -> Terms:
    log_policy = tf.nn.log_softmax(output.logits)
    policy_loss = -tf.reduce_mean(batch.advantages * pick(log_policy, batch.actions))
    value_loss = tf.reduce_mean(output.critic.loss(batch.returns))
    policy_entropy = tf.reduce_mean(entropy(log_policy))
    return {
        "loss": policy_loss + vf_coef * value_loss - ent_coef * policy_entropy,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "policy_entropy": policy_entropy,
    }


class A2C(ActorCritic):
    class Settings(ActorCriticSettings):
        """A2C overrides no default: the inherited ones are those of openai/baselines on Atari."""

    def loss(self, output: Output, batch: Rollout, **weights: Tensor) -> Terms:
        return a2c_loss(output, batch, **weights)

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        batch = self.batch_of(rollout)  # adds the returns and advantages
        coefficients = self.loss_coefficients(batch, progress)
        batch = self.standardized(batch)
        metrics = self.updater.step(batch, self.config.learning_rate(progress), **coefficients)
        return metrics | {"explained_variance": explained_variance(batch.values, batch.returns)}
