"""REINFORCE (Williams 1992), with a moving average of the returns as its baseline.

atari-agent train --env CartPole-v1 --alg reinforce:Reinforce --baseline_decay 0.8
"""

from agent.api import (
    Batch,
    OptimizerSettings,
    Output,
    Rollout,
    RolloutLearner,
    Tensor,
    Updater,
    build_optimizer,
    discount_with_dones,
    pick,
    setting,
    tf,
)


def reinforce_loss(output: Output, batch: Batch) -> dict[str, Tensor]:
    log_chances = pick(tf.nn.log_softmax(output.logits), batch.actions)
    loss = -tf.reduce_mean(batch.advantages * log_chances)
    return {"loss": loss, "policy_loss": loss}


class Reinforce(RolloutLearner):
    class Settings(OptimizerSettings):
        baseline_decay: float = setting(0.9, "how slowly the baseline follows the returns", 0, 1)
        optimizer: str = "adam"
        nsteps: int = 64
        lr: float = 0.003
        log_interval: int = 10

    config: Settings

    def setup(self) -> None:
        optimizer = build_optimizer(self.config, self.network)
        self.updater = Updater(self.network, reinforce_loss, optimizer)
        self.baseline = 0.0  # saved in each checkpoint, like the updater

    def learn(self, rollout: Rollout, progress: float) -> dict[str, float]:
        config = self.config
        rewards, ended = rollout.rewards.copy(), rollout.first[1:]
        rewards[-1] += config.gamma * self.baseline * ~ended[-1]  # bootstrap from the baseline
        returns = discount_with_dones(rewards, ended, config.gamma).numpy()
        batch = Batch.of(rollout, config.gamma)._replace(advantages=returns - self.baseline)
        self.baseline += (1 - config.baseline_decay) * (float(returns.mean()) - self.baseline)
        metrics = self.updater.step(batch, config.learning_rate(progress))
        return metrics | {"baseline": self.baseline}
