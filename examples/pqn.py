"""PQN (Gallici et al. 2024): Q(lambda) with layer normalisation, and no replay or target network.

atari-agent train --env Pong --alg pqn:PQN --network pqn:normalized
"""

import functools

import numpy as np

from agent import api


def normalized(nn: api.Builder, x: api.Features) -> api.Features:
    """DQN's network, with layer normalisation before each ReLU. Vectors skip the convolutions."""
    for filters, size, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)) if len(x.shape) == 3 else ():
        x = nn.relu(nn.norm(nn.conv(x, filters, size, stride)))
    return nn.relu(nn.norm(nn.dense(x, 512)))


def squared_error(output: api.Output, batch: api.Batch) -> dict[str, api.Tensor]:
    errors = api.pick(output.action_values, batch.actions) - batch.returns
    loss = 0.5 * api.tf.reduce_mean(errors**2)
    return {"loss": loss, "value_loss": loss}


class PQN(api.RolloutLearner):
    class Settings(api.OptimizerSettings):
        model, recurrent, greedy_epsilon = "pqn", False, 0.001
        network, num_env, nsteps, log_interval = "pqn:normalized", 128, 32, 1
        optimizer, lr, lrschedule, epsilon, max_grad_norm = "adam", 2.5e-4, "constant", 1e-8, 10.0

        lam: float = api.setting(0.65, "lambda: 0 gives one-step returns, and 1 the longest", 0, 1)
        noptepochs: int = api.setting(2, "passes over each rollout", 1, 100)
        nminibatches: int = api.setting(32, "minibatches in each pass", 1, 1000)
        exploration_fraction: float = api.setting(0.1, "share of the run as epsilon falls", 1e-9, 1)

    @staticmethod
    def standard_heads(config: Settings) -> functools.partial[api.Features]:
        return functools.partial(api.q_head, dueling=False, hiddens=())

    def setup(self) -> None:
        optimizer = api.build_optimizer(self.config, self.network)
        self.updater = api.Updater(self.network, squared_error, optimizer)

    def exploration(self, progress: float) -> api.Exploration:
        return api.Exploration(epsilon=max(0.0, 1 - progress / self.config.exploration_fraction))

    def learn(self, rollout: api.Rollout, progress: float) -> dict[str, float]:
        config, steps = self.config, rollout.actions.size
        # The rollout's values are max Q. With those, the usual lambda-returns are Q(lambda)'s.
        batch = api.Batch.of(rollout, config.gamma, config.lam).as_single_steps()
        for _ in range(config.noptepochs):
            order = self.random.permutation(steps)
            for minibatch in np.array_split(order, min(config.nminibatches, steps)):
                metrics = self.updater.step(batch, config.learning_rate(progress), minibatch)
        return metrics
