"""Q(lambda) with a switch for each idea on trial."""

import copy
from typing import Any

import numpy as np

from agent.algorithms.q_lambda import QLambdaSettings
from agent.algorithms.updater import Terms
from agent.api import Output, QLambda, Rollout, Tensor, setting, tf
from agent.backend.compilation import compiled
from agent.backend.variables import assign, variables_of
from agent.interfaces import Decision, Plan, Sampler
from agent.networks.graph import Graph
from agent.networks.heads import main_graph
from agent.ops.critics import CategoricalCritic, expected_value
from benchmarks.recipe.network import parts_of, shapes_of
from envs.protocol import Spaces

_LONGEST_HOLD = 60


class TrialSettings(QLambdaSettings):
    filters1: int = setting(22, "filters of the first convolution", 1, 256)
    filters2: int = setting(32, "filters of the second", 1, 256)
    filters3: int = setting(64, "filters of the last", 1, 256)
    residuals: int = setting(0, "residual convolutions before the last", 0, 8)
    sharp: bool = setting(False, "the last pool's windows do not overlap")
    hidden: int = setting(128, "units of the first dense layer", 1, 4096)
    gated: int = setting(256, "units of the gated layer", 1, 4096)
    own_shapes: bool = setting(False, "an action changes the distribution's shape, beside its tilt")
    shared_parts: bool = setting(False, "actions that share a direction or FIRE share a slope")
    short_gamma: float = setting(0.0, "a second head learns the returns at this discount", 0, 1)
    cut: float = setting(0.5, "a trace fades after an action this much worse than the best", 0, 99)
    soft: float = setting(0.0, "bootstrap from a softmax of this temperature, in spreads", 0, 99)
    average: float = setting(3.0, "targets and acting average the weights of rollouts", 1, 999)
    death: float = setting(0.0, "the end of an episode costs this reward", 0, 99)
    holding: float = setting(
        0.0, "chance that a quarter of the games start to hold an action", 0, 1
    )
    noise: float = setting(
        0.0, "noise in the acting head's weights, as a share of their size", 0, 9
    )


class Player:
    """A policy whose first few environments now and then hold a random action (Dabney 2020)."""

    def __init__(self, policy: Any, count: int) -> None:
        self.policy, self.chance, self.random = policy, 0.0, np.random.default_rng(0)
        self.held, self.left = np.zeros(count, np.int32), np.zeros(count, int)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("policy", object), name)

    def snapshot(self, action_values: bool = False) -> "Player":
        other = copy.copy(self)
        other.policy = self.policy.snapshot(action_values)
        return other

    def act(self, *inputs: Any) -> Decision:
        decision, random, count = self.policy.act(*inputs), self.random, len(self.left)
        if not self.chance or inputs[3] is None:
            return decision
        if (starts := (random.random(count) < self.chance) & (self.left == 0)).any():
            self.held[starts] = random.integers(decision.logits.shape[1], size=starts.sum())
            self.left[starts] = np.minimum(random.zipf(1.5, starts.sum()), _LONGEST_HOLD)
        np.copyto(decision.actions[:count], self.held, where=self.left > 0)
        self.left[:] = np.maximum(self.left - 1, 0)
        return decision


class Trial(QLambda):
    Settings = TrialSettings
    config: TrialSettings

    @classmethod
    def build_graph(cls, config: Any, spaces: Spaces) -> Graph:
        return main_graph(*parts_of(config, list(spaces.action_names)), lambda *_: None, spaces)

    def setup(self) -> None:
        super().setup()
        self.slow, self.spread, self.rollouts = variables_of(self.network.weights), 1e-3, 0
        self._prefixes = {"": self.config.gamma}
        self._prefixes |= {"short_": self.config.short_gamma} if self.config.short_gamma else {}
        policy = self.policy.with_own_weights()
        policy._doubles, policy._fused_sizes = False, {self.config.num_env}
        self._player = Player(policy, self.config.num_env // 4)
        actions = tf.TensorSpec([None, None], tf.int32)
        self._values = compiled(self._trace, self.network.observation_spec(None, None), actions)

    def _critic(self, output: Output, actions: Tensor, prefix: str = "") -> CategoricalCritic:
        taken = tf.one_hot(actions, self.spaces.num_actions)[..., None]
        amounts = tf.reduce_sum(output.heads[f"{prefix}amounts"] * taken, axis=2)
        shapes, bins = shapes_of(self.config)[: amounts.shape[-1]], self.network.graph.bins
        logits = output.heads[f"{prefix}untilted"] + tf.tensordot(amounts, shapes, 1)
        return CategoricalCritic(expected_value(logits, bins), logits, bins)

    def _trace(self, observations: Tensor, actions: Tensor) -> Terms:
        output = self.network(observations, weights=self.slow)
        ranks = output.logits
        best, worst = tf.argmax(ranks, -1), tf.argmin(ranks, -1)
        values = {f"{p}best": self._critic(output, best, p).mean for p in self._prefixes}
        values |= {"taken": self._critic(output, actions).mean}
        values |= {"worst": self._critic(output, worst).mean, "ranks": ranks}
        return values

    def play(self, sampler: Sampler, plan: Plan, progress: float) -> Rollout | None:
        config, weights, explores = self.config, dict(self.slow), progress < 0.8
        if config.noise and explores:
            kernel = weights["policy/kernel"].numpy()
            size = config.noise * kernel.std() * (1 - progress / 0.8)
            noise = size * self.random.standard_normal(kernel.shape)
            weights["policy/kernel"] = tf.constant(kernel + noise, tf.float32)
        assign(self._player.network.weights, weights)
        self._player.chance, self._player.random = config.holding * explores, self.random
        return sampler.collect(self._player, plan)

    def learn_from_replay(self, new_steps: int, progress: float) -> dict[str, float]:
        metrics = super().learn_from_replay(new_steps, progress)
        self.rollouts += 1
        share = 1 / min(self.config.average, 1 + self.rollouts / 20)
        for name, weight in self.network.weights.items():
            self.slow[name].assign_add(share * (weight - self.slow[name]))
        return metrics

    def _with_values(self, sequences: Rollout) -> Rollout:
        actions = np.pad(sequences.actions, ((0, 1), (0, 0)))
        parts = [np.s_[:, n : n + 4] for n in range(0, actions.shape[1], 4)]
        found = [self._values(sequences.observations[each], actions[each]) for each in parts]
        self._found = {name: np.concatenate([f[name] for f in found], 1) for name in found[0]}
        best = self._found["best"]
        return sequences._replace(values=best, final_values=best[:-1] * sequences.truncated)

    def batch_of(self, rollout: Rollout) -> Rollout:
        if not hasattr(self, "_found"):  # only the names of the loss's terms are wanted
            return rollout.with_advantages(rollout.rewards)._with(extras={"short": rollout.rewards})
        config, found = self.config, self._found
        spreads = found["best"] - found["worst"]
        self.spread = 0.9 * self.spread + 0.1 * float(spreads.mean())
        traces = np.full(spreads.shape, config.lam)
        if config.cut:
            traces *= np.exp((found["taken"] - found["best"]) / (config.cut * self.spread))
        if config.soft:
            below = found["ranks"] - found["ranks"].max(-1, keepdims=True)
            gaps = spreads[..., None] * below / (below.min(-1, keepdims=True) - 1e-12)
            odds = np.exp(-gaps / (config.soft * self.spread))
            found["best"] = found["best"] - (odds * gaps).sum(-1) / odds.sum(-1)
        rewards, targets = rollout.rewards - config.death * rollout.terminated, []
        for prefix, gamma in self._prefixes.items():
            values = found[f"{prefix}best"]
            returns = values.copy()
            for t in reversed(range(len(rewards))):
                later = values[t + 1] + traces[t + 1] * (returns[t + 1] - values[t + 1])
                target = rewards[t] + gamma * later * ~rollout.terminated[t]
                returns[t] = np.where(rollout.truncated[t], values[t], target)
            targets.append(returns[:-1].astype(np.float32))
        batch = rollout.with_advantages(targets[0] - rollout.values[:-1])
        return batch._with(extras={"short": targets[-1]})

    def loss(self, output: Output, batch: Rollout) -> Terms:
        critic = self._critic(output, batch.actions)
        errors = critic.loss(batch.returns)
        if self.config.short_gamma:
            errors += self._critic(output, batch.actions, "short_").loss(batch.extras["short"])
        mean = tf.reduce_mean(tf.where(batch.truncated, 0.0, errors))
        return {"loss": mean, "value_loss": mean, "mean_q": tf.reduce_mean(critic.mean)}
