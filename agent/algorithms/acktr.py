"""ACKTR (Wu et al. 2017, arXiv:1708.05144): A2C, with natural-gradient steps by K-FAC.

The optimiser is in learning/natural_gradient.py, and its mathematics in optimizers/kfac.py. The
paper takes one step on each rollout. Further steps no longer start from the policy that played it,
so they descend PPO's clipped surrogate (as in Song and Wu 2018, arXiv:1801.05566).
"""

from agent.algorithms.a2c import A2C
from agent.backend.lazy import tf
from agent.config.schema import setting
from agent.interfaces import Metrics, Rollout, Tensor
from agent.learning.batch import Batch
from agent.learning.passes import learn_in_passes
from agent.networks.network import Output
from agent.ops.losses import clipped_surrogate_loss, entropy, pick
from agent.ops.statistics import explained_variance

_RATIO_CLIP = 0.2


def reuse_loss(
    output: Output, batch: Batch, vf_coef: Tensor, ent_coef: Tensor
) -> dict[str, Tensor]:
    """At the weights that played the batch, its gradient is that of A2C's loss."""
    log_policy = tf.nn.log_softmax(output.logits)
    ratios = tf.exp(pick(log_policy - batch.old_log_policy, batch.actions))
    policy_loss = tf.reduce_mean(clipped_surrogate_loss(ratios, batch.advantages, _RATIO_CLIP))
    value_loss = tf.reduce_mean(output.critic.loss(batch.returns))
    policy_entropy = tf.reduce_mean(entropy(log_policy))
    return {
        "loss": policy_loss + vf_coef * value_loss - ent_coef * policy_entropy,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "policy_entropy": policy_entropy,
    }


class ACKTR(A2C):
    class Settings(A2C.Settings):
        """The paper's. docs/learners.md lists where the K-FAC here departs from its."""

        recurrent = False
        ignored_flags = {"max_grad_norm": "it clipped ACKTR's cold start, and there is none"}  # noqa: RUF012

        optimizer: str = setting("kfac", "the update rule", choices=("kfac",), portable=False)
        alg: str = "acktr"
        network: str = "cnn_acktr"
        num_env: int = 32
        nsteps: int = 20
        lr: float = 0.25
        log_interval: int = 10

        kfac_passes: int = setting(1, "passes over a rollout", 1, 1000)
        kfac_minibatches: int = setting(1, "minibatches in a pass", 1, 4096)

        @property
        def one_step(self) -> bool:
            return self.kfac_passes == self.kfac_minibatches == 1

        @property
        def update_size(self) -> int:
            return super().update_size // self.kfac_minibatches

    config: Settings

    @property
    def on_policy(self) -> bool:  # type: ignore[override]
        return self.config.one_step

    def loss(self, output: Output, batch: Batch, **weights: Tensor) -> dict[str, Tensor]:
        if self.config.one_step:
            return super().loss(output, batch, **weights)
        return reuse_loss(output, batch, **weights)

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        if self.config.one_step:
            return super().learn(rollout, progress)
        config, batch = self.config, self.batch_of(rollout)
        metrics = learn_in_passes(
            self.updater,
            batch,
            config.learning_rate(progress),
            config.loss_weights(batch, progress),
            passes=config.kfac_passes,
            minibatches=config.kfac_minibatches,
            standardize=config.standardize_advantages,
            random=self.random,
        )
        return metrics | {"explained_variance": explained_variance(batch.old_values, batch.returns)}
