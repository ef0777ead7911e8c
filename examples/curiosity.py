"""Curiosity: PPO with random network distillation (Burda et al. 2019).

A predictor learns to copy a fixed random network. It errs most on unfamiliar observations, so its
error serves as a reward for exploring.

atari-agent train --env Toy/Lock-v0 --alg curiosity:Curious --num_timesteps 60000
"""

from typing import Any

import numpy as np

from agent import api
from agent.api import Batch, Builder, Features, Output, Rollout, Tensor, setting, tf


def embed(nn: Builder, x: Features) -> None:
    x = api.torsos.cnn_small(nn, x) if len(x.shape) == 3 else nn.relu(nn.dense(x, 64))
    nn.head("embedding", nn.dense(x, 32))


class Curious(api.PPO):
    class Settings(api.PPO.Settings):
        curiosity_coef: float = setting(1.0, "weight of the curiosity reward's advantage", 0, 10)
        curiosity_gamma: float = setting(0.9, "discount of the curiosity reward", 0, 1)
        nsteps: int = 32
        lr: float = 1e-3
        cliprange: float = 0.2

    config: Settings

    @staticmethod
    def add_heads(nn: Builder, features: Features, config: Any) -> None:
        nn.head("curious_value", nn.dense(features, 1, gain=0.01))  # a second critic

    def setup(self) -> None:
        super().setup()
        self.target = self.new_network("target", embed)
        self.predictor = self.new_network("predictor", embed)
        optimizer = api.FirstOrder(self.predictor.weights, api.Adam(), max_grad_norm=1.0)
        self.distiller = api.Updater(self.predictor, self.prediction_error, optimizer)
        self.usual_error = 0.0

    def prediction_error(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        target = self.target(batch.observations, game_ids=batch.game_ids)
        errors = output.heads["embedding"] - target.heads["embedding"]
        return {"loss": tf.reduce_mean(tf.square(errors), axis=-1)}

    def batch_of(self, rollout: Rollout) -> Batch:
        config, batch = self.config, super().batch_of(rollout)
        self.distiller.step(rollout, 10 * config.lr)
        errors = self.distiller.per_step["loss"][1:]  # on the observation after each action
        self.usual_error = 0.9 * (self.usual_error or errors.max()) + 0.1 * errors.max()
        inputs = rollout.observations, rollout.memory, rollout.first
        output = self.network(*inputs, game_ids=rollout.game_ids)
        never = np.zeros_like(rollout.terminated)  # curiosity's return spans episodes
        curious = rollout._replace(
            rewards=errors / self.usual_error,
            values=output.heads["curious_value"][..., 0].numpy(),
            terminated=never,
            truncated=never,
        )
        own = Batch.of(curious, config.curiosity_gamma, config.lam)
        advantages = batch.advantages + config.curiosity_coef * own.advantages
        return batch._replace(advantages=advantages, extras={"curious_returns": own.returns})

    def loss(self, output: Output, batch: Batch, **weights: Tensor) -> dict[str, Tensor]:
        terms = super().loss(output, batch, **weights)
        errors = output.heads["curious_value"][..., 0] - batch.extras["curious_returns"]
        error = tf.reduce_mean(tf.square(errors))
        return terms | {"loss": terms["loss"] + 0.25 * error, "curious_value_loss": error}
