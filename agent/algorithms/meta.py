"""Meta-gradient A2C (Xu et al. 2018; Zahavy et al. 2020).

The agent takes a gradient step (the inner step) on a loss that has meta-parameters, such as gamma.
A fixed outer loss judges the new weights, and its gradient is used to improve the meta-parameters.
"""
# ruff: noqa: E501

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from agent.algorithms.a2c import a2c_loss
from agent.algorithms.actor_critic import AdvantageSettings
from agent.algorithms.learner import RolloutLearner, iterate
from agent.algorithms.meta_objectives import LearnedAdvantages, Objective, TunedSettings
from agent.algorithms.optimizers import OptimizerSettings, build_rule, optimizer_setting
from agent.algorithms.torso_choice import suitable_network
from agent.algorithms.updater import Terms
from agent.backend.compilation import compiled, floats
from agent.backend.lazy import tf
from agent.backend.threads import ThreadPool
from agent.backend.variables import arrays_of, assign, variables_of
from agent.config.feasibility import check_training
from agent.config.game import describe_game, settings_of_id, usual_transform
from agent.config.schema import Scope, setting
from agent.errors import BadInput, NotFinite
from agent.experience.rollout import Rollout, select, signature_of
from agent.experience.sampler import LocalSampler, warn_of_fresh_starts
from agent.interfaces import Metrics, Plan, State, Tensor, Weights
from agent.networks.network import Network
from agent.ops.losses import kl_divergence
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.links import Adam, Chain, Clip, global_norm
from agent.seeds import Stream, derive_seed
from agent.storage.checkpoint import expecting_valid
from agent.storage.container import read_part
from envs import names
from envs.protocol import Spaces, split_list
from envs.vector import VectorEnv

MAX_TASKS = 64
_META_EPSILON = 1e-12  # Adam's usual epsilon would swamp the tiny meta-gradients


class MetaSettings(OptimizerSettings, AdvantageSettings):
    """A2C's settings, with longer rollouts so that an update is judged on more future rewards."""

    recurrent = False
    saved_parts = {"save_objective": "objective"}  # noqa: RUF012

    # No Adam: meta-gradients differentiate the update, and Adam's sqrt has no derivative at 0.
    optimizer: str = optimizer_setting("rmsprop")
    alg: str = "meta"
    nsteps: int = 20
    lam: float = 0.95
    alpha: float = 0.9
    log_interval: int = 25

    # fmt: off
    meta_lr: float = setting(1e-3, "Adam's learning rate for the meta-parameters", 0, 10)
    meta_gamma: float = setting(0.99, "the outer loss's discount; the inner discount starts at gamma and is tuned", 0, 1)
    meta_lam: float = setting(1.0, "the outer loss's lambda; the inner lambda starts at lam and is tuned", 0, 1)
    meta_kl_coef: float = setting(1.0, "weight of the step's KL divergence in the outer loss", 0, 1000)
    meta_tasks: str | None = setting(None, "learn an objective instead of tuning settings, with one more agent on each of these tasks: A,B")
    objective: str | None = setting(None, "train under the frozen objective in this file", path=True)
    save_objective: str | None = setting(None, "write the objective learned with meta_tasks to this file", scope=Scope.INVOCATION, path=True)
    # fmt: on

    def check(self, spaces: Spaces) -> None:
        if self.objective and self.meta_tasks:
            raise BadInput(
                "objective uses a frozen objective, and meta_tasks learns a new one: give only one of the two."
            )
        if self.meta_tasks and self.num_env < 2:
            raise BadInput(
                "meta_tasks keeps half of the environments for the outer loss, so num_env must be at least 2."
            )
        if self.save_objective and not self.meta_tasks:
            raise BadInput("save_objective needs --meta_tasks.")
        for other, its_spaces in self.other_tasks():
            if its_spaces.pixels and not spaces.pixels:
                raise BadInput(
                    f"{other.game_title} has frames, and the network is chosen for --env: "
                    f"make that the --env, and {self.game_title} one of meta_tasks."
                )
            check_training(other, its_spaces)

    def other_tasks(self) -> list[tuple["MetaSettings", Spaces]]:
        """The settings of the agents for `meta_tasks`. Each has its own task and seed."""
        tasks = split_list(self.meta_tasks or "")
        if self.meta_tasks and not 1 <= len(tasks) <= MAX_TASKS:
            raise BadInput(f"meta_tasks must list 1 to {MAX_TASKS} tasks, with commas between.")
        result = []
        for index, name in enumerate(map(names.resolve, tasks)):
            alike = name.atari == self.atari
            own = dataclasses.replace(
                self,
                env=name.game,
                seed=derive_seed(self.seed, Stream.META_TASKS, index),
                reward_transform=self.reward_transform if alike else usual_transform(name),
                meta_tasks=None,
                save_objective=None,
                log_info=None,
                observation_layout=None,
                mode=None,  # `--mode` and `--difficulty` apply only to the game of `--env`
                difficulty=None,
                **settings_of_id(name),
            )
            own, spaces = describe_game(own)
            network = suitable_network(own.network, spaces)
            result.append((dataclasses.replace(own, network=network), spaces))
        return result


def inner_step(
    config: MetaSettings,
    network: Network,
    objective: Objective,
    before: tuple[Weights, Weights],
    meta: Weights,
    played: Rollout,
    learning_rate: Tensor,
) -> tuple[Weights, Weights, Terms]:
    """Compute one update from `before`, the (weights, optimiser state), and change no variable.

    Returns the new weights, the optimiser's new state, and the terms of the inner loss.
    """
    weights, slots = before
    with tf.GradientTape() as tape:
        tape.watch(weights)
        terms = objective.loss(meta, network(played.observations[:-1], weights=weights), played)
    gradients = tape.gradient(terms["loss"], weights, unconnected_gradients="zero")
    rule = Chain(Clip(config.max_grad_norm), build_rule(config))
    weights, slots = rule.step(weights, gradients, slots, learning_rate)
    return weights, slots, terms | {"grad_norm": global_norm(gradients)}


def outer_loss(config: MetaSettings, network: Network, weights: Weights, batch: Rollout) -> Tensor:
    """Judge the updated `weights`: A2C's loss, never tuned, plus a KL penalty on policy change."""
    after = network(batch.observations, weights=weights)
    moved = tf.reduce_mean(kl_divergence(tf.nn.log_softmax(after.logits), batch.old_log_policy))
    loss = a2c_loss(after, batch, config.vf_coef, config.ent_coef)["loss"]
    return loss + config.meta_kl_coef * moved


class InnerAgent(RolloutLearner):
    """An agent that trains on a tunable loss, `objective`, whose parameters are `meta`.

    Each update also stores the outer loss's gradient with respect to `meta` in `meta_gradients`.
    """

    config: MetaSettings
    objective: Objective
    meta: Weights

    def setup(self) -> None:
        self.slots = variables_of(build_rule(self.config).initial_slots(self.network.weights))
        self.meta_gradients: Weights = {}
        self._update: Callable[..., tuple[Weights, Terms]] | None = None

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        rate = np.float32(self.config.learning_rate(progress))
        self._update = self._update or compiled(self._trace, signature_of(rollout), floats())
        self.meta_gradients, terms = self._update(rollout, rate)
        metrics = {name: float(term) for name, term in terms.items()}
        if not math.isfinite(metrics.pop("loss") + metrics["outer_loss"]):
            raise NotFinite("the loss is not finite")
        return metrics

    def _trace(self, played: Rollout, rate: Tensor) -> tuple[Weights, Terms]:
        config, network = self.config, self.network
        before = tf.nest.map_structure(tf.identity, (network.weights, self.slots))
        for_inner = for_outer = played
        # The outer loss uses other environments than the inner step. With the same data in both,
        # a learned objective would be rewarded for overfitting to that data.
        if isinstance(self.objective, LearnedAdvantages) and not config.objective:
            for_inner, for_outer = (select(played, slice(start, None, 2)) for start in (0, 1))
        advantages = for_outer.estimate_advantages(config.meta_gamma, config.meta_lam)
        batch = for_outer.with_advantages(advantages)
        with tf.GradientTape() as tape:
            weights, slots, terms = inner_step(
                config, network, self.objective, before, self.meta, for_inner, rate
            )
            outer = outer_loss(config, network, weights, batch)
        meta_gradients = {} if config.objective else tape.gradient(outer, self.meta)
        assign(network.weights, weights)
        assign(self.slots, slots)
        return meta_gradients, terms | {"outer_loss": outer}


class Meta(InnerAgent):
    """The agent for `--env`. It trains another agent per `--meta_tasks` entry, on the same loss."""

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
            envs = VectorEnv(task.game_spec(), spaces, count=task.num_env, seed=task.seed)
            memory = agent.policy.initial_memory(task.num_env)
            self._other_agents.append((agent, LocalSampler(envs, ThreadPool(), task.seed, memory)))

    def begin(self) -> None:
        if self.config.objective:
            with expecting_valid(path := Path(self.config.objective)):
                assign(self.meta, read_part(path, "objective"))

    def finish_iteration(self, plan: Plan, played: Rollout, progress: float) -> Metrics:
        metrics = super().finish_iteration(plan, played, progress)
        for agent, sampler in self._other_agents:
            iterate(agent, sampler, progress)
            sampler.take_finished()  # discard them: only the episodes of `--env` are logged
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
