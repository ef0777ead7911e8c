"""ACKTR (Wu et al. 2017, arXiv:1708.05144): A2C, with natural-gradient steps by K-FAC.

The optimiser is in optimizers/kfac/. The paper takes one gradient step on each rollout. After that
step the policy differs from the one that played, so with more steps we use PPO's clipped objective,
which allows for the difference (as in Song and Wu 2018, arXiv:1801.05566).
"""

from agent.algorithms.a2c import A2C
from agent.algorithms.optimizers import optimizer_setting
from agent.algorithms.updater import Terms
from agent.backend.lazy import tf
from agent.config.schema import setting
from agent.experience.rollout import Rollout
from agent.interfaces import Metrics, Tensor
from agent.networks.network import Output
from agent.ops.losses import clipped_surrogate_loss, pick

_RATIO_CLIP = 0.2


class ACKTR(A2C):
    class Settings(A2C.Settings):
        """The paper's settings. docs/learners.md lists how our K-FAC differs from the paper's."""

        recurrent = False
        ignored_flags = {"max_grad_norm": "it is for baselines' first SGD steps, which we omit"}  # noqa: RUF012

        optimizer: str = optimizer_setting("kfac")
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

    def loss(self, output: Output, batch: Rollout, **weights: Tensor) -> Terms:
        terms = super().loss(output, batch, **weights)
        if self.config.one_step:
            return terms
        # Swap in PPO's policy loss. On a rollout's first update, its gradient equals A2C's.
        log_ratios = pick(tf.nn.log_softmax(output.logits) - batch.old_log_policy, batch.actions)
        clipped = clipped_surrogate_loss(tf.exp(log_ratios), batch.advantages, _RATIO_CLIP)
        policy_loss = tf.reduce_mean(clipped)
        loss = policy_loss + weights["vf_coef"] * terms["value_loss"]
        loss -= weights["ent_coef"] * terms["policy_entropy"]
        return terms | {"loss": loss, "policy_loss": policy_loss}

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        config = self.config
        if config.one_step:
            return super().learn(rollout, progress)
        return self.learn_in_passes(rollout, progress, config.kfac_passes, config.kfac_minibatches)
