"""An auxiliary task (Jaderberg et al. 2017): the shared torso also predicts each action's reward.

atari-agent train --env Breakout --preset fast --alg auxiliary:RewardPrediction
"""

from typing import Any

from agent.api import PPO, Batch, Builder, Features, Output, Tensor, pick, setting, tf


class RewardPrediction(PPO):
    class Settings(PPO.Settings):
        reward_coef: float = setting(1.0, "weight of the error in predicting rewards", 0, 100)

    config: Settings

    @staticmethod
    def add_heads(nn: Builder, features: Features, config: Any) -> None:
        nn.head("rewards", nn.dense(features, nn.num_actions, gain=0.01))

    def loss(self, output: Output, batch: Batch, **weights: Tensor) -> dict[str, Tensor]:
        terms = super().loss(output, batch, **weights)
        predicted = pick(output.heads["rewards"], batch.actions)
        error = tf.reduce_mean(tf.square(predicted - batch.rewards))
        terms["loss"] += self.config.reward_coef * error
        return terms | {"reward_error": error}
