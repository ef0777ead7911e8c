"""Meta-gradient A2C (Xu et al. 2018; Zahavy et al. 2020): learning how the loss should be."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agent.algorithms.a2c import a2c_loss
from agent.algorithms.learner import RolloutLearner, iterate
from agent.algorithms.meta.objectives import LearnedAdvantages, Objective, TunedSettings
from agent.algorithms.meta.settings import MetaSettings
from agent.algorithms.optimizers import build_rule
from agent.backend.compilation import compiled, floats
from agent.backend.lazy import tf
from agent.backend.threads import ThreadPool
from agent.backend.variables import arrays_of, assign, variables_of
from agent.errors import NotFinite
from agent.experience.rollout import Rollout, select, signature_of
from agent.experience.sampler import LocalSampler, warn_of_fresh_starts
from agent.interfaces import Metrics, Plan, State, Tensor, Weights
from agent.networks.network import Network
from agent.ops.losses import kl_divergence
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.links import Adam, Chain, Clip, global_norm
from agent.storage.checkpoint import expecting_valid
from agent.storage.container import read_part
from envs.protocol import Spaces
from envs.vector import VectorEnv

_META_EPSILON = 1e-12  # meta-gradients are tiny: they pass through one small step


class InnerStep(NamedTuple):
    weights: Weights
    slots: Weights
    terms: dict[str, Tensor]


def inner_step(
    config: MetaSettings,
    network: Network,
    objective: Objective,
    before: tuple[Weights, Weights],
    meta: Weights,
    played: Rollout,
    learning_rate: Tensor,
) -> InnerStep:
    """A pure step on the objective, from the weights and slots `before`."""
    weights, slots = before
    with tf.GradientTape() as tape:
        tape.watch(weights)
        terms = objective.loss(meta, network(played.observations[:-1], weights=weights), played)
    gradients = tape.gradient(terms["loss"], weights, unconnected_gradients="zero")
    rule = Chain(Clip(config.max_grad_norm), build_rule(config))
    weights, slots = rule.step(weights, gradients, slots, learning_rate)
    return InnerStep(weights, slots, terms | {"grad_norm": global_norm(gradients)})


def outer_loss(config: MetaSettings, network: Network, weights: Weights, batch: Rollout) -> Tensor:
    """How good `weights` are: A2C's loss with fixed settings, and a price for having moved."""
    after = network(batch.observations, weights=weights)
    moved = tf.reduce_mean(kl_divergence(tf.nn.log_softmax(after.logits), batch.old_log_policy))
    loss = a2c_loss(after, batch, config.vf_coef, config.ent_coef)["loss"]
    return loss + config.meta_kl_coef * moved


class InnerAgent(RolloutLearner):
    """Learns under an objective, and leaves in `meta_gradients` how that should change."""

    config: MetaSettings
    objective: Objective
    meta: Weights

    def setup(self) -> None:
        self.slots = variables_of(build_rule(self.config).initial_slots(self.network.weights))
        self.meta_gradients: Weights = {}
        self._update: Callable[..., tuple[Weights, dict[str, Tensor]]] | None = None

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        rate = np.float32(self.config.learning_rate(progress))
        self._update = self._update or compiled(self._trace, signature_of(rollout), floats())
        self.meta_gradients, terms = self._update(rollout, rate)
        metrics = {name: float(term) for name, term in terms.items()}
        if not math.isfinite(metrics.pop("loss") + metrics["outer_loss"]):
            raise NotFinite("the loss is not finite")
        return metrics

    def _trace(self, played: Rollout, rate: Tensor) -> tuple[Weights, dict[str, Tensor]]:
        config, network = self.config, self.network
        before = tf.nest.map_structure(tf.identity, (network.weights, self.slots))
        taught = judged = played
        # Judged on the games that a step came from, an objective is paid to copy their noise.
        if isinstance(self.objective, LearnedAdvantages) and not config.objective:
            taught, judged = (select(played, slice(start, None, 2)) for start in (0, 1))
        batch = judged.with_advantages(
            judged.estimate_advantages(config.meta_gamma, config.meta_lam)
        )
        with tf.GradientTape() as tape:
            step = inner_step(config, network, self.objective, before, self.meta, taught, rate)
            outer = outer_loss(config, network, step.weights, batch)
        meta_gradients = {} if config.objective else tape.gradient(outer, self.meta)
        assign(network.weights, step.weights)  # the step differentiated is the step taken
        assign(self.slots, step.slots)
        return meta_gradients, step.terms | {"outer_loss": outer}


class Meta(InnerAgent):
    """The run's own agent, and with `meta_tasks` one more on each, all under one objective."""

    Settings = MetaSettings

    @classmethod
    def memory_needs(cls, config: Any, spaces: Spaces) -> dict[str, int]:
        agents = [(config, spaces), *config.other_tasks()]
        return {"training": sum(InnerAgent.memory_needs(*each)["training"] for each in agents)}

    def setup(self) -> None:
        super().setup()
        config = self.config
        learned = config.meta_tasks or config.objective
        self.objective = LearnedAdvantages(config) if learned else TunedSettings(config)
        self.meta = variables_of(self.objective.initial())
        self._optimizer = FirstOrder(self.meta, Adam(_META_EPSILON), config.max_grad_norm)
        self._other_agents: list[tuple[InnerAgent, LocalSampler]] = []
        for task, spaces in config.other_tasks():
            agent = InnerAgent(task, spaces)
            agent.objective, agent.meta = self.objective, self.meta
            games = VectorEnv(task.game_spec(), spaces, count=task.num_env, seed=task.seed)
            memory = agent.policy.initial_memory(task.num_env)
            self._other_agents.append((agent, LocalSampler(games, ThreadPool(), task.seed, memory)))

    def begin(self) -> None:
        if self.config.objective:
            with expecting_valid(path := Path(self.config.objective)):
                assign(self.meta, read_part(path, "objective"))

    def finish_iteration(self, plan: Plan, played: Rollout, progress: float) -> Metrics:
        metrics = super().finish_iteration(plan, played, progress)
        # Their games are not the run's, so the loop does not collect them.
        for agent, its_sampler in self._other_agents:
            iterate(agent, its_sampler, progress)
            its_sampler.take_finished()
        if self.meta_gradients:
            others = (agent.meta_gradients for agent, _ in self._other_agents)
            self._optimizer.step([self.meta_gradients, *others], self.config.meta_lr)
        return metrics

    def get_state(self) -> State:
        others = {
            str(index): {
                "policy": agent.policy.get_state(),
                "optimizer": arrays_of(agent.slots),
                "sampler": sampler.get_state(),
            }
            for index, (agent, sampler) in enumerate(self._other_agents)
        }
        return {
            "optimizer": arrays_of(self.slots),
            "objective": arrays_of(self.meta),
            "meta_optimizer": self._optimizer.get_state(),
            "companions": others,
        }

    def set_state(self, state: State) -> None:
        assign(self.slots, state["optimizer"])
        assign(self.meta, state["objective"])
        self._optimizer.set_state(state["meta_optimizer"])
        for index, (agent, sampler) in enumerate(self._other_agents):
            saved = state["companions"][str(index)]
            agent.policy.set_state(saved["policy"])
            assign(agent.slots, saved["optimizer"])
            sampler.set_state(saved["sampler"])
            warn_of_fresh_starts(sampler.envs_not_restored)
