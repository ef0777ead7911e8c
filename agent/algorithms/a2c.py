"""Advantage actor-critic (Mnih et al. 2016), in its synchronous form (Wu et al. 2017).

Play a few steps of several games. Make each action likelier by as much as it turned out better than
the critic expected, and move the critic towards what really followed. Repeat.
"""

from agent.backend.lazy import tf
from agent.interfaces import Metrics, Rollout, Tensor
from agent.learning.batch import Batch
from agent.learning.learner import RolloutLearner
from agent.learning.optimizers import build_optimizer
from agent.learning.settings import ActorCriticSettings
from agent.learning.updater import Updater
from agent.networks.network import Output
from agent.ops.losses import entropy, pick
from agent.ops.statistics import explained_variance


def a2c_loss(output: Output, batch: Batch, vf_coef: Tensor, ent_coef: Tensor) -> dict[str, Tensor]:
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


class A2C(RolloutLearner):
    class Settings(ActorCriticSettings):
        """Those of openai/baselines on Atari, which are the defaults of every flag."""

    config: Settings
    on_policy = True

    def setup(self) -> None:
        self.updater = Updater(self.network, self.loss, build_optimizer(self.config, self.network))

    def loss(self, output: Output, batch: Batch, **weights: Tensor) -> dict[str, Tensor]:
        return a2c_loss(output, batch, **weights)

    def batch_of(self, rollout: Rollout) -> Batch:
        return Batch.of(rollout, self.config.gamma, self.config.lam)

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        config, batch = self.config, self.batch_of(rollout)
        weights = config.loss_weights(batch, progress)
        if config.standardize_advantages:
            batch = batch.with_standard_advantages()
        metrics = self.updater.step(batch, config.learning_rate(progress), **weights)
        return metrics | {"explained_variance": explained_variance(batch.old_values, batch.returns)}
