"""DQN (Mnih et al. 2015), with double Q, a dueling head, n-step returns and prioritised replay."""
# ruff: noqa: E501

import functools
import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from agent.algorithms.replay_learner import ReplayLearner, ReplaySettings
from agent.algorithms.updater import Terms
from agent.backend.compilation import compiled
from agent.backend.lazy import tf
from agent.backend.variables import assign, variables_of
from agent.config.schema import setting
from agent.errors import BadInput
from agent.experience.priorities import Priorities
from agent.experience.replay import Transitions
from agent.experience.rollout import Rollout
from agent.interfaces import Metrics, Tensor, Weights
from agent.networks.graph import layer_of
from agent.networks.heads import Heads, q_head
from agent.networks.network import Output
from agent.ops.losses import huber_loss, pick
from agent.ops.schedules import InverseLinearTimeDecay
from agent.seeds import Stream, generator
from envs.protocol import Spaces

_PRIORITIZED = {"prioritized_replay": (True,)}
_BYTES_A_PRIORITY = 64


class DQNSettings(ReplaySettings):
    alg: str = "dqn"

    # fmt: off
    train_freq: int = setting(4, "steps between updates", 1, 65_536)
    return_steps: int = setting(1, "rewards in a target before it bootstraps", 1, 1000)
    double_q: bool = setting(True, "the online network picks the action that the target network values")
    dueling: bool = setting(True, "Q is a value plus centred advantages", shapes=True)
    hiddens: str | None = setting(None, "widths of further layers before the action values, and before the dueling value: 256 or [256,256]", shapes=True)
    target_network_update_freq: int = setting(1000, "steps between updates of the target network", 1, 10**9)
    target_tau: float = setting(1.0, "how far the target network moves towards the online one; 1 copies it", 0, 1)
    prioritized_replay: bool = setting(False, "replay a step more often the larger its last error was")
    prioritized_replay_alpha: float = setting(0.6, "a step's priority is its error to this power; 0 is uniform", 0, 10, when=_PRIORITIZED)
    prioritized_replay_beta0: float = setting(0.4, "how much of prioritising's bias is corrected at first; it rises to 1", 0, 1, when=_PRIORITIZED)
    prioritized_replay_beta_iters: int | None = setting(None, "steps over which beta rises to 1; by default the whole run", 1, 10**12, when=_PRIORITIZED)
    prioritized_replay_eps: float = setting(1e-6, "added to each error, so that no priority is 0", 1e-12, 1000, when=_PRIORITIZED)
    # fmt: on

    @property
    def window(self) -> int:
        return self.return_steps

    @property
    def shard_count(self) -> int:
        """How many threads compute a batch's gradient: on Atari, two if a core would be idle."""
        spare_thread = self.atari and self.kernels and not self.ram and not self.overlaps
        return max(self.group_count, min(self.threads or 1, 2) if spare_thread else 1)

    def beta(self, progress: float) -> float:
        duration = (self.prioritized_replay_beta_iters or self.num_timesteps) / self.num_timesteps
        return 1 - InverseLinearTimeDecay(1 - self.prioritized_replay_beta0, duration)(progress)

    def schedules(self, progress: float) -> Metrics:
        own = {"replay_beta": self.beta(progress)} if self.prioritized_replay else {}
        return super().schedules(progress) | own


def double_q_returns(batch: Transitions, online_q: Tensor, target_q: Tensor) -> Tensor:
    """Double DQN's targets: `online_q` picks the next action, and `target_q` gives its value."""
    return batch.rewards + batch.discounts * pick(target_q, tf.argmax(online_q, axis=-1))


def move_towards(target: Weights, source: Weights, tau: float) -> None:
    assign(target, {name: (1 - tau) * target[name] + tau * source[name] for name in target})


class DQN(ReplayLearner):
    Settings: TypeAlias = DQNSettings
    config: DQNSettings

    @staticmethod
    def standard_heads(config: Any) -> Heads:
        widths = re.sub(r"^[\[(]|[\])]$|,", " ", (config.hiddens or "").strip()).split()
        if len(widths) > 100 or not all(re.fullmatch(r"[1-9]\d{0,4}", each) for each in widths):
            raise BadInput(
                f"hiddens = {config.hiddens!r:.60}: expected widths such as 256 or [256,256]."
            )
        return functools.partial(q_head, dueling=config.dueling, hiddens=[*map(int, widths)])

    @classmethod
    def memory_needs(cls, config: Any, spaces: Spaces) -> dict[str, int]:
        needs = super().memory_needs(config, spaces)
        needs["replay"] += config.buffer_size * _BYTES_A_PRIORITY * config.prioritized_replay
        return needs

    def setup(self) -> None:
        super().setup()
        config, weights = self.config, self.network.weights
        self.priorities = None
        if config.prioritized_replay:
            self.priorities = Priorities(config.buffer_size // config.num_env, config.num_env)
        self.target = target = variables_of(weights)
        self._move_target = compiled(lambda: move_towards(target, weights, config.target_tau))

    def begin(self) -> None:
        assign(self.target, self.network.weights)

    def reset_layers(self, *layers: str, keep: float = 0.0) -> None:
        super().reset_layers(*layers, keep=keep)
        reset = {name: each for name, each in self.target.items() if layer_of(name) in layers}
        assign(reset, self.network.weights)

    def sample(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if self.priorities:
            return self.priorities.sample(count, random)
        return super().sample(count, random)

    def batch_of(self, transitions: Transitions) -> Transitions:
        """A subclass can change the replayed steps here, before they reach the loss."""
        return transitions

    def compute_returns(self, batch: Transitions) -> Tensor:
        """The targets [1, B] for the values of the actions that were taken. `loss` calls it."""
        online_q = target_q = self.network(batch.next_observations, weights=self.target).logits
        if self.config.double_q:
            online_q = self.network(batch.next_observations).logits
        return double_q_returns(batch, online_q, target_q)

    def loss(self, output: Output, batch: Transitions) -> Terms:
        losses, errors = self._compare(output, batch, tf.stop_gradient(self.compute_returns(batch)))
        loss = tf.reduce_mean(batch.weights * losses)
        mean_q = tf.reduce_mean(pick(output.action_values, batch.actions))
        terms = {"loss": loss, "value_loss": loss, "mean_q": mean_q}
        return terms | ({"td_error": errors} if self.priorities else {})

    def _compare(
        self, output: Output, batch: Transitions, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each transition's loss, and the size of its error, from which it gets its priority."""
        errors = pick(output.action_values, batch.actions) - targets
        return huber_loss(errors), tf.abs(errors)

    def example_batch(self, rollout: Rollout) -> NamedTuple:
        extras = self._extras(1, generator(self.config.seed, Stream.REPLAY))
        return self.batch_of(self.replay.example_transition()._replace(extras=extras))

    def learn_from_replay(self, new_steps: int, progress: float) -> Metrics:
        config, metrics = self.config, {}
        for step in range(max(self.steps - new_steps, config.learning_starts) + 1, self.steps + 1):
            if step % config.train_freq == 0:
                metrics = self._update(generator(config.seed, Stream.REPLAY, step), progress)
            if step % config.target_network_update_freq == 0:
                self._move_target()
        return metrics

    def _update(self, random: np.random.Generator, progress: float) -> Metrics:
        config, priorities = self.config, self.priorities
        if priorities:
            priorities.cover(self.replay.usable_rows)
        rows, envs = self.sample(config.batch_size, random)
        replayed = self.replay.transitions(rows, envs)
        batch = replayed._replace(extras=self._extras(len(rows), random))
        if priorities:
            importance = self._scaled_importance(priorities.importance(rows, envs))
            batch = batch._replace(weights=batch.weights * importance ** config.beta(progress))
        metrics = self.updater.step(self.batch_of(batch), config.learning_rate(progress))
        if priorities:
            (errors,) = self.updater.per_step["td_error"] * replayed.weights
            errors += config.prioritized_replay_eps
            priorities.set(rows, envs, errors.astype(float) ** config.prioritized_replay_alpha)
        return metrics

    def _extras(self, count: int, random: np.random.Generator) -> dict[str, np.ndarray]:
        """Further arrays for a batch of `count` transitions. Rainbow adds its noise here."""
        return {}

    def _scaled_importance(self, importance: np.ndarray) -> np.ndarray:
        """DQN leaves the importance weights as they are: the largest in all of replay is 1."""
        return importance
