"""REINFORCE (Williams 1992), with the rollout's mean return as its baseline and no critic."""

import functools

import tensorflow as tf

from agent.algorithms.batches import Batch, Trajectory
from agent.algorithms.collector import Collector
from agent.algorithms.gradients import SharedGradient
from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.interfaces import Metrics, Sampler, State, Tensor
from agent.networks.actor_critic import Output
from agent.networks.policy import NetworkPolicy
from agent.ops.losses import pick
from agent.ops.returns import discount_with_dones
from agent.ops.schedules import schedule
from agent.optimizers.adam import Adam
from agent.optimizers.descent import Descent
from envs.protocol import Spaces


def reinforce_loss(output: Output, batch: Batch) -> dict[str, Tensor]:
    chosen = pick(tf.nn.log_softmax(output.logits), batch.actions)
    loss = -tf.reduce_mean(batch.advantages * chosen)
    return {"loss": loss, "policy_loss": loss}


class Reinforce:
    def __init__(self, config: Config, spaces: Spaces, lanes: Lanes) -> None:
        self.policy = NetworkPolicy(config, spaces)
        network, optimizer = self.policy.network, Adam(tf, config.epsilon)
        self._collector = Collector(self.policy, config, lanes)
        self._returns = functools.partial(discount_with_dones, gamma=config.gamma)
        self._gradient = SharedGradient(network, reinforce_loss, lanes)
        self._descent = Descent(
            network.weights, optimizer, config.max_grad_norm, config.group_count
        )
        self._learning_rate = schedule(config.lrschedule, config.lr)

    def iterate(self, sampler: Sampler, progress: float) -> Metrics:
        with self._collector.play(sampler) as rollout:
            returns = self._returns(rollout.rewards, rollout.first[1:]).numpy()
            batch = Trajectory.of(rollout).batch(advantages=returns - returns.mean())
            gradients, metrics = self._gradient(batch, rollout.groups)
            return metrics | self._descent.step(gradients, self._learning_rate(progress))

    def get_state(self) -> State:
        return {"optimizer": self._descent.get_state()}

    def set_state(self, state: State) -> None:
        self._descent.set_state(state["optimizer"])


build = Reinforce
