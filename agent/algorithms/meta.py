"""Meta-gradient A2C (Xu et al. 2018; Zahavy et al. 2020): learning how the loss should be."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from agent.algorithms.a2c import a2c_loss
from agent.algorithms.batches import Trajectory
from agent.algorithms.collector import Collector
from agent.algorithms.objectives import LearnedAdvantages, Objective, TunedSettings
from agent.config.resolve import companions
from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.experience.sampler import LocalSampler
from agent.interfaces import Metrics, Sampler, State, Tensor, Weights
from agent.networks.actor_critic import ActorCritic
from agent.networks.policy import NetworkPolicy
from agent.ops.compilation import compiled, floats
from agent.ops.losses import kl_divergence
from agent.ops.schedules import schedule
from agent.optimizers.adam import Adam
from agent.optimizers.descent import Descent, arrays_of, assign, variables_of
from agent.optimizers.first_order import RMSProp, clip_by_global_norm
from envs.errors import NotFinite
from envs.inline import InlineGames
from envs.protocol import Spaces

_META_EPSILON = 1e-12  # meta-gradients are tiny: they pass through one small step


class Stepped(NamedTuple):
    weights: Weights
    slots: Weights
    terms: dict[str, Tensor]  # of the inner loss, and "outer_loss"


def step_and_judge(
    config: Config,
    network: ActorCritic,
    objective: Objective,
    before: tuple[Weights, Weights],
    meta: Weights,
    played: Trajectory,
    learning_rate: Tensor,
) -> Stepped:
    """A pure step from the weights and slots `before`, judged by A2C's loss with fixed settings."""
    weights, slots = before
    fixed = played.batch(played.advantages(config.meta_gamma, config.meta_lam))
    with tf.GradientTape() as tape:
        tape.watch(weights)
        terms = objective.loss(meta, network(fixed.observations, None, None, weights), played)
    gradients, norm = clip_by_global_norm(
        tape.gradient(terms["loss"], weights), config.max_grad_norm
    )
    optimizer = RMSProp(config.alpha, config.epsilon)
    weights, slots = optimizer.step(weights, gradients, slots, learning_rate)

    after = network(fixed.observations, None, None, weights)
    moved = tf.reduce_mean(kl_divergence(tf.nn.log_softmax(after.logits), played.log_policy))
    outer = a2c_loss(config, after, fixed)["loss"] + config.meta_kl_coef * moved
    return Stepped(weights, slots, terms | {"outer_loss": outer, "grad_norm": norm})


class _Pupil:
    """An agent that learns under the objective, and says how that should change."""

    def __init__(
        self, config: Config, spaces: Spaces, lanes: Lanes, objective: Objective, meta: Weights
    ) -> None:
        self.policy = NetworkPolicy(config, spaces)
        self._collector = Collector(self.policy, config, lanes)
        network = self.policy.network
        self.slots = variables_of(RMSProp().initial_slots(network.weights))

        def learn(played: Trajectory, learning_rate: Tensor) -> tuple[Weights, dict[str, Tensor]]:
            before = tf.nest.map_structure(tf.identity, (network.weights, self.slots))
            with tf.GradientTape() as tape:
                stepped = step_and_judge(
                    config, network, objective, before, meta, played, learning_rate
                )
            frozen = config.objective is not None
            meta_gradients = {} if frozen else tape.gradient(stepped.terms["outer_loss"], meta)
            assign(network.weights, stepped.weights)  # the step differentiated is the step taken
            assign(self.slots, stepped.slots)
            return meta_gradients, stepped.terms

        self._learn = compiled(learn, Trajectory.signature(network), floats())

    def iterate(self, sampler: Sampler, learning_rate: float) -> tuple[Weights, Metrics]:
        with self._collector.play(sampler) as rollout:
            meta_gradients, terms = self._learn(Trajectory.of(rollout), np.float32(learning_rate))
        metrics = {name: float(term) for name, term in terms.items()}
        if not math.isfinite(metrics.pop("loss") + metrics["outer_loss"]):
            raise NotFinite("the loss is not finite")
        return meta_gradients, metrics


class Meta:
    """The run's own agent, and with `meta_tasks` one more on each, all under one objective."""

    def __init__(self, config: Config, spaces: Spaces, lanes: Lanes) -> None:
        self._config = config
        learned = config.meta_tasks or config.objective
        objective: Objective = LearnedAdvantages(config) if learned else TunedSettings(config)
        self._meta = meta = variables_of(objective.initial())
        self._own = _Pupil(config, spaces, lanes, objective, meta)
        self.policy = self._own.policy
        self._others: list[tuple[_Pupil, LocalSampler]] = []
        for task, its_spaces in companions(config):
            pupil = _Pupil(task, its_spaces, lanes, objective, meta)
            games = InlineGames(task.game_spec(), its_spaces, range(task.num_env), task.seed)
            memory = pupil.policy.initial_memory(task.num_env)
            self._others.append((pupil, LocalSampler(games, lanes, task.seed, memory)))
        optimizer, shares = Adam(tf, _META_EPSILON), 1 + len(self._others)
        self._descent = Descent(meta, optimizer, config.max_grad_norm, shares)
        self._learning_rate = schedule(config.lrschedule, config.lr)

    def iterate(self, sampler: Sampler, progress: float) -> Metrics:
        learning_rate = self._learning_rate(progress)
        meta_gradients, metrics = self._own.iterate(sampler, learning_rate)
        shares = [meta_gradients]
        for pupil, its_sampler in self._others:
            shares.append(pupil.iterate(its_sampler, learning_rate)[0])
            its_sampler.take_finished()
        if meta_gradients:
            self._descent.step(shares, self._config.meta_lr)
        return metrics | {"learning_rate": learning_rate}

    def schedules(self, progress: float) -> Metrics:
        return {"learning_rate": self._learning_rate(progress)}

    def get_state(self) -> State:
        others = {
            str(index): {
                "policy": pupil.policy.get_state(),
                "optimizer": arrays_of(pupil.slots),
                "sampler": sampler.get_state(),
            }
            for index, (pupil, sampler) in enumerate(self._others)
        }
        return {
            "optimizer": arrays_of(self._own.slots),
            "objective": arrays_of(self._meta),
            "meta_optimizer": self._descent.get_state(),
            "companions": others,
        }

    def set_state(self, state: State) -> None:
        assign(self._own.slots, state["optimizer"])
        assign(self._meta, state["objective"])
        self._descent.set_state(state["meta_optimizer"])
        for index, (pupil, sampler) in enumerate(self._others):
            saved = state["companions"][str(index)]
            pupil.policy.set_state(saved["policy"])
            assign(pupil.slots, saved["optimizer"])
            sampler.set_state(saved["sampler"])


build = Meta
