"""DQN (Mnih et al. 2015), with double Q, a dueling head, n-step returns and prioritised replay."""
# ruff: noqa: E501

import functools
import math
import re
from typing import NamedTuple

import numpy as np

from agent.architectures.graph import Graph
from agent.architectures.heads import q_network
from agent.config.schema import setting
from agent.experience.priorities import Priorities
from agent.experience.replay import Replay, Transitions
from agent.interfaces import Exploration, Metrics, Rollout, State, Tensor, Weights
from agent.learning.learner import RolloutLearner
from agent.learning.settings import FirstOrderSettings
from agent.learning.updater import Updater
from agent.networks.network import Output
from agent.ops.losses import huber_loss, pick
from agent.ops.schedules import InverseLinearTimeDecay
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.rules import Adam
from agent.runtime.compilation import compiled
from agent.runtime.lazy import tf
from agent.runtime.variables import assign, variables_of
from envs.errors import BadInput
from envs.protocol import Spaces
from envs.seeds import Stream, generator

_PRIORITIZED = {"prioritized_replay": (True,)}


class DQNSettings(FirstOrderSettings):
    """Those of baselines' deepq on Atari, but for the network and for uniform replay."""

    model, recurrent = "q_network", False

    alg: str = "dqn"
    num_env: int = 1
    nsteps: int = 4
    lr: float = 1e-4
    lrschedule: str = "constant"
    max_grad_norm: float = 10.0
    epsilon: float = 1e-8
    log_interval: int = 1000

    # fmt: off
    buffer_size: int = setting(10_000, "steps that replay holds", 1, 10**9)
    learning_starts: int = setting(10_000, "steps before the first update", 0, 10**12)
    train_freq: int = setting(4, "steps between updates", 1, 65_536)
    batch_size: int = setting(32, "transitions in an update", 1, 65_536)
    return_steps: int = setting(1, "rewards in a target before it bootstraps", 1, 1000)
    double_q: bool = setting(True, "the online network picks the action that the target network values")
    dueling: bool = setting(True, "Q is a value plus centred advantages", shapes=True)
    hiddens: str | None = setting(None, "widths of further layers in each of those two streams: 256 or [256,256]", shapes=True)
    target_network_update_freq: int = setting(1000, "steps between moves of the target network", 1, 10**9)
    target_tau: float = setting(1.0, "share of the way that each move goes; 1 copies", 0, 1)
    exploration_fraction: float = setting(0.1, "share of the budget over which epsilon falls from 1", 1e-12, 1)
    exploration_final_eps: float = setting(0.01, "epsilon after that, and in evaluation", 0, 1)
    prioritized_replay: bool = setting(False, "replay a step more often the larger its last error was")
    prioritized_replay_alpha: float = setting(0.6, "the power of the error; 0 is uniform", 0, 10, when=_PRIORITIZED)
    prioritized_replay_beta0: float = setting(0.4, "how much of the bias is corrected at first; this rises to 1", 0, 1, when=_PRIORITIZED)
    prioritized_replay_beta_iters: int | None = setting(None, "steps that the rise takes; default the budget", 1, 10**12, when=_PRIORITIZED)
    prioritized_replay_eps: float = setting(1e-6, "added to each error", 1e-12, 1000, when=_PRIORITIZED)
    # fmt: on

    @property
    def greedy_epsilon(self) -> float:
        return self.exploration_final_eps

    @property
    def update_size(self) -> int:
        return 2 * self.batch_size

    def extra_epsilon(self, progress: float) -> float:
        """On top of the policy's own `exploration_final_eps`."""
        return InverseLinearTimeDecay(1.0, self.exploration_fraction)(progress)

    def beta(self, progress: float) -> float:
        duration = (self.prioritized_replay_beta_iters or self.num_timesteps) / self.num_timesteps
        return 1 - InverseLinearTimeDecay(1 - self.prioritized_replay_beta0, duration)(progress)

    def schedules(self, progress: float) -> Metrics:
        extra = self.extra_epsilon(progress)
        own = {"exploration": extra + (1 - extra) * self.exploration_final_eps}
        own |= {"replay_beta": self.beta(progress)} if self.prioritized_replay else {}
        return super().schedules(progress) | own

    def build_graph(self, spaces: Spaces) -> Graph:
        widths = (
            re.sub(r"^[\[(]|[\])]$", "", (self.hiddens or "").strip()).replace(",", " ").split()
        )
        if len(widths) > 100 or not all(re.fullmatch(r"[1-9]\d{0,4}", each) for each in widths):
            raise BadInput(
                f"hiddens = {self.hiddens!r:.60}: expected widths such as 256 or [256,256]."
            )
        return q_network(self.torso, spaces, self.separate_value, self.dueling, [*map(int, widths)])

    def check(self, spaces: Spaces) -> None:
        if self.buffer_size < self.num_env * (self.frame_stack + self.return_steps + 1):
            raise BadInput(
                "buffer_size must be at least num_env x (frame_stack + return_steps + 1)."
            )

    def large_parts(self, spaces: Spaces) -> dict[str, int]:
        """A step is one frame, 11 bytes for its action, reward and flags, and any priority."""
        frame = math.prod(spaces.stored_shape) * spaces.observation_dtype.itemsize
        step = frame + 11 + 64 * self.prioritized_replay
        return {"replay": self.buffer_size * step}


class Replayed(NamedTuple):
    """`Transitions` as a batch of one-step sequences, [1, B, ...]."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    next_observations: Tensor
    weights: Tensor  # of each in the loss: 0 if it is not valid, and less than 1 if it is favoured

    @staticmethod
    def of(sample: Transitions, weights: np.ndarray | float = 1.0) -> "Replayed":
        fields = (*sample[:-1], (weights * sample.valid).astype(np.float32))
        return Replayed._make(field[np.newaxis] for field in fields)


def td_errors(q: Tensor, online_q: Tensor, target_q: Tensor, batch: Replayed) -> Tensor:
    """Of the next observation, `online_q` picks the action and `target_q` says what it is worth."""
    future = pick(target_q, tf.argmax(online_q, axis=-1))
    return pick(q, batch.actions) - tf.stop_gradient(batch.rewards + batch.discounts * future)


def move_towards(target: Weights, source: Weights, tau: float) -> None:
    assign(target, {name: (1 - tau) * target[name] + tau * source[name] for name in target})


class DQN(RolloutLearner):
    Settings = DQNSettings
    config: DQNSettings

    def setup(self) -> None:
        config, weights = self.config, self.network.weights
        self.replay = Replay(
            self.spaces, config.num_env, config.buffer_size, config.return_steps, config.gamma
        )
        self.priorities = None
        if config.prioritized_replay:
            self.priorities = Priorities(config.buffer_size // config.num_env, config.num_env)
        self.target = variables_of(weights)
        self._move_target = compiled(lambda: move_towards(self.target, weights, config.target_tau))
        optimizer = FirstOrder(weights, Adam(config.epsilon), config.max_grad_norm)
        self.updater = Updater(self.network, self.loss, optimizer)
        self._metric_names = functools.cache(self._find_metric_names)

    def exploration(self, progress: float) -> Exploration:
        if self.steps == 0:  # the weights may have come from --load_path
            assign(self.target, self.network.weights)
        return Exploration(self.config.extra_epsilon(progress))

    def loss(self, output: Output, batch: Replayed) -> dict[str, Tensor]:
        target_q = self.network(batch.next_observations, weights=self.target).logits
        online_q = (
            self.network(batch.next_observations).logits if self.config.double_q else target_q
        )
        errors = td_errors(output.logits, online_q, target_q, batch)
        loss = tf.reduce_mean(batch.weights * huber_loss(errors))
        mean_q = tf.reduce_mean(pick(output.logits, batch.actions))
        terms = {"loss": loss, "value_loss": loss, "mean_q": mean_q}
        return terms | ({"td_error": tf.abs(errors)} if self.priorities else {})

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        config = self.config
        metrics = dict.fromkeys(self._metric_names(), math.nan)  # until it starts to learn
        self.replay.add(rollout)
        for step in range(self.steps - rollout.actions.size + 1, self.steps + 1):
            if step <= config.learning_starts or not self.replay.usable_rows:
                continue
            if step % config.train_freq == 0:
                metrics = self._update(generator(config.seed, Stream.REPLAY, step), progress)
            if step % config.target_network_update_freq == 0:
                self._move_target()
        return metrics

    def _find_metric_names(self) -> list[str]:
        """The first row of progress.csv fixes its columns, and comes before the first update."""
        frames = np.zeros((1, 2, *self.spaces.observation_shape), self.spaces.observation_dtype)
        zeros = np.zeros((1, 2), np.float32)
        blank = Replayed(frames, zeros.astype(np.int32), zeros, zeros, frames, zeros)
        return [*self.updater.term_names(blank), "grad_norm"]

    def _update(self, random: np.random.Generator, progress: float) -> Metrics:
        config, rate = self.config, self.config.learning_rate(progress)
        if not self.priorities:
            return self.updater.step(
                Replayed.of(self.replay.sample(config.batch_size, random)), rate
            )
        self.priorities.cover(self.replay.usable_rows)
        rows, games, rarities = self.priorities.sample(config.batch_size, random)
        sample = self.replay.gather(rows, games)
        metrics = self.updater.step(Replayed.of(sample, rarities ** config.beta(progress)), rate)
        errors = self.updater.per_step["td_error"][0] * sample.valid + config.prioritized_replay_eps
        self.priorities.set(rows, games, errors.astype(float) ** config.prioritized_replay_alpha)
        return metrics

    def get_state(self) -> State:
        state = super().get_state()
        replay = state.pop("replay")  # a checkpoint has its parts at the top
        return state | replay

    def set_state(self, state: State) -> None:
        replay = {part: state[part] for part in Replay.PARTS}
        others = {name: value for name, value in state.items() if name not in replay}
        super().set_state(others | {"replay": replay})
