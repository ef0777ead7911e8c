"""Augmented random search (ARS; Mania et al. 2018), for one policy or a diverse population."""
# ruff: noqa: E501

import contextlib
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agent.algorithms.ars.diversity import Bandit, log_diversity
from agent.algorithms.ars.population import NUMPY_OPS, Perceptron, Population
from agent.algorithms.ars.trials import NoiseTable, Trial, TrialPlayer, TrialResult, make_noise
from agent.algorithms.ars.workers import LocalTrials, RemoteTrials
from agent.algorithms.learner import Learner
from agent.algorithms.runtime import Runtime, SamplerMaker
from agent.backend.threads import ThreadPool
from agent.config.learners import learner_of
from agent.config.schema import setting
from agent.config.settings import Config
from agent.errors import BadInput
from agent.experience.ray.pool import RayPool
from agent.interfaces import Metrics
from agent.networks.heads import Heads, policy_only
from agent.ops.sampling import log_softmax
from agent.ops.statistics import Moments
from agent.optimizers.links import Adam
from agent.seeds import Stream, generator
from envs.protocol import Spaces

MAX_TRIALS = 1 << 17
BEHAVIOUR_STATES = 20
_SIGNS = (1, -1)


class ARSSettings(Config):
    """The settings of ARS, in the paper's version "V2-t". The default values are our own.

    That version standardises observations, and can learn from only the best-scoring perturbations.
    """

    model, max_weights = "perceptron", 1 << 20
    recurrent = False
    default_layout = "vector"
    unused_settings = (
        *("num_env", "num_groups", "nsteps", "gamma", "terminal_on_life_loss", "value_network"),
        *("observation_warmup", "freeze", "device", "save_video_interval", "save_video_length"),
    )

    alg: str = "ars"
    network: str = "linear"
    ram: bool = True
    standardize_observations: bool = True
    reward_transform: str = "none"
    max_frames: int = 18_000
    lr: float = 0.02
    lrschedule: str = "constant"
    log_interval: int = 1

    # fmt: off
    directions: int = setting(16, "random directions that each member tries in an iteration, each both added and subtracted", 1, 65_536)
    top_directions: int | None = setting(None, "update along only this many of the best directions; default all", 1, 65_536)
    noise_std: float = setting(0.03, "size of a perturbation", 1e-9, 1000)
    optimizer: str = setting("plain", "the update rule", choices=("plain", "adam"), portable=False)
    population: int = setting(1, "policies trained side by side", 1, 64)
    diversity: float = setting(0.5, "the weight of diversity against return; a bandit turns it on or off in each iteration", 0, 1)
    # fmt: on

    @property
    def greedy_epsilon(self) -> float:
        return 0.0

    @property
    def envs_at_once(self) -> int:
        return 2 * self.directions * self.population

    @property
    def parallel_jobs(self) -> int:
        return self.envs_at_once

    @property
    def iteration_summary(self) -> str:
        return f"{self.envs_at_once} episodes an iteration"

    def check(self, spaces: Spaces) -> None:
        if spaces.pixels:
            raise BadInput(f"{self.alg} needs a vector observation: on Atari, --ram.")
        if self.reward_transform == "root":
            raise BadInput(f"{self.alg} has no critic: give --reward_transform none or sign.")
        if (self.top_directions or 0) > self.directions:
            raise BadInput("top_directions must not exceed directions.")
        if self.envs_at_once > MAX_TRIALS:
            raise BadInput(f"directions x population must not exceed {MAX_TRIALS // 2:,}.")


def ascent(
    returns: np.ndarray, offsets: np.ndarray, table: NoiseTable, size: int, top: int
) -> np.ndarray:
    """ARS's update. `returns` [directions, 2] holds r+ and r- for each random direction.

    r+ is the return with the direction added to the weights, and r- with it subtracted. The update
    is the mean of (r+ - r-) * direction over the `top` best directions, divided by the standard
    deviation of their returns.
    """
    best = np.argsort(-returns.max(axis=1), kind="stable")[:top]
    kept = returns[best]
    if np.ptp(kept) == 0:
        return np.zeros(size)
    return table.weighted_sum(kept[:, 0] - kept[:, 1], offsets[best], size) / (top * kept.std())


def z_scores(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std() if np.ptp(values) else np.zeros(values.shape)


class SearchRuntime(Runtime):
    """Runs ARS in NumPy on the CPU, without TensorFlow. Each worker plays whole episodes."""

    def start_device(self, config: Config, resources: contextlib.ExitStack) -> str:
        return "cpu"

    def start_for_playing(self) -> None:
        pass

    def on_the_cpu(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def start_local_envs(
        self, config: Config, spaces: Spaces, resources: contextlib.ExitStack
    ) -> SamplerMaker:
        graph, noise = learner_of(config).build_graph(config, spaces), make_noise(config.seed)
        workers, timeout = config.workers or 1, config.worker_timeout
        sampler = LocalTrials(config.game_spec(), graph, noise, workers, timeout)
        resources.callback(sampler.close)
        return lambda *_: sampler

    def start_ray_envs(
        self, config: Config, spaces: Spaces, pool: RayPool, actors: int
    ) -> SamplerMaker:
        graph, noise = learner_of(config).build_graph(config, spaces), make_noise(config.seed)
        pool.start(actors, TrialPlayer, config.game_spec(), graph, pool.share(noise))
        return lambda *_: RemoteTrials(pool)


class ARS(Learner):
    Settings = ARSSettings
    runtime = SearchRuntime()
    config: ARSSettings
    policy: Population

    @staticmethod
    def standard_heads(config: Any) -> Heads:
        return policy_only

    @classmethod
    def build_policy(
        cls, config: Any, spaces: Spaces, pool: ThreadPool | None = None, to_load: bool = False
    ) -> Population:
        graph, random = cls.build_graph(config, spaces), generator(config.seed, Stream.WEIGHTS)
        # A single policy's output layer starts at zero. The policies of a population must start out
        # different, because diversity has no gradient where they are equal.
        spread = config.noise_std if config.population > 1 else 0.0
        return Population(graph, config.population, spread, config.standardize_observations, random)

    @classmethod
    def check_settings(cls, config: Any, spaces: Spaces) -> None:
        super().check_settings(config, spaces)
        if others := {node.op for node in cls.build_graph(config, spaces).nodes} - NUMPY_OPS:
            raise BadInput(
                f"{config.alg} runs without TensorFlow, so not with {config.network}'s nn.{min(others)}."
            )

    @classmethod
    def memory_needs(cls, config: Any, spaces: Spaces) -> dict[str, int]:
        weights = cls.build_graph(config, spaces).weight_count
        per_trial = 8 * (weights + 3 * math.prod(spaces.observation_shape))
        return {"training": config.envs_at_once * per_trial}

    def setup(self) -> None:
        self._table = NoiseTable(make_noise(self.config.seed))
        self._adam, self.bandit = Adam(), Bandit()
        self.optimizer = self._adam.initial_slots({"members": self.policy.members})
        self.last_return = "-inf"  # the best member's mean return; text, as JSON has no infinity
        self.arm = 0  # the last choice of `bandit`: 1 to reward diverse policies, 0 not to

    def plan_iteration(self, steps: int, progress: float) -> list[Trial]:
        config, pairs = self.config, (self.config.population, self.config.directions)
        self.random = generator(config.seed, Stream.DIRECTIONS, steps)
        offsets = self._table.draw_offsets(pairs, self.policy.members.shape[1], self.random)
        seeds = self.random.integers(2**31, size=pairs)
        return [  # each direction is tried twice, added and subtracted, on the same seed
            Trial(pair[0], int(offsets[pair]), sign * config.noise_std, int(seeds[pair]))
            # Interleave the population's members, so that the log's latest episodes cover them all.
            for pair in sorted(np.ndindex(pairs), key=lambda pair: pair[1])
            for sign in _SIGNS
        ]

    def finish_iteration(
        self, plan: list[Trial], played: list[TrialResult], progress: float
    ) -> Metrics:
        config, policy, random = self.config, self.policy, self.random

        def by_member(values: ArrayLike) -> np.ndarray:
            return np.reshape(values, (config.directions, config.population, 2)).swapaxes(0, 1)

        scores = returns = by_member([result.fitness for result in played])
        metrics = {
            "return_mean": returns.mean(),
            "return_max": returns.max(),
            "return_std": returns.std(),
        }
        if config.population > 1:
            chosen = random.permutation(len(played))[:BEHAVIOUR_STATES]
            states = np.stack([played[index].sample_observation for index in chosen])
            current, varied = self._diversities(states, plan)
            weight = config.diversity * self._choose_arm(returns.mean(axis=(1, 2)), random)
            varied = by_member(varied)
            varied = np.exp(
                varied - varied.max(axis=(1, 2), keepdims=True)
            )  # subtracting the maximum keeps exp in range, and does not change the z-scores
            both = zip(returns, varied, strict=True)
            scores = np.stack([(1 - weight) * z_scores(r) + weight * z_scores(d) for r, d in both])
            metrics |= {
                "log_diversity": current,
                "diversity_weight": weight,
                "leader": policy.leader,
            }

        top, size = config.top_directions or config.directions, policy.members.shape[1]
        each = zip(scores, by_member([trial.offset for trial in plan])[..., 0], strict=True)
        ascents = np.stack([ascent(*own, self._table, size, top) for own in each])
        self._step(ascents, config.learning_rate(progress))
        # Update the observation statistics only now, so that all the trials used the same ones.
        if policy.moments:
            seen = (result.moments for result in played)
            policy.moments = functools.reduce(Moments.merge, seen, policy.moments)
        return metrics | config.schedules(progress)

    def _diversities(self, states: np.ndarray, trials: list[Trial]) -> tuple[float, np.ndarray]:
        """The log of the population's diversity: as it is, and with each trial's perturbation."""
        members, graph, whitening = self.policy.members, self.policy.graph, self.policy.whitening

        def behaviour(vector: np.ndarray) -> np.ndarray:
            return np.exp(log_softmax(Perceptron(vector, graph, whitening).logits(states)))

        current, varied = np.stack([behaviour(member) for member in members]), []
        for member, offset, scale, *_ in trials:
            changed = current.copy()
            changed[member] = behaviour(self._table.perturbed(members[member], offset, scale))
            varied.append(log_diversity(changed))
        return log_diversity(current), np.array(varied)

    def _choose_arm(self, returns: np.ndarray, random: np.random.Generator) -> int:
        """Let the bandit choose whether to reward diversity (1) or not (0).

        Its previous choice counts as a success if the best member's return has risen since.
        """
        if math.isfinite(before := float(self.last_return)):
            self.bandit.record(self.arm, returns.max() > before)
        self.policy.leader, self.last_return = int(returns.argmax()), str(float(returns.max()))
        self.arm = self.bandit.choose(random)
        return self.arm

    def _step(self, ascents: np.ndarray, learning_rate: float) -> None:
        members, ascents = self.policy.members, ascents.astype(np.float32)
        if self.config.optimizer == "plain":
            self.policy.members = members + learning_rate * ascents
            return
        weights, self.optimizer = self._adam.step(
            {"members": members}, {"members": -ascents}, self.optimizer, learning_rate
        )
        self.policy.members = weights["members"]
