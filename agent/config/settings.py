"""Every setting of a training run. The flags, the TOML keys and their checks all come from here.

The defaults are baselines' A2C on Atari; each learner's file in presets/ amends them.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

from agent.config.architectures import NETWORKS, Architecture
from agent.config.game import MAX_FRAMES, GameSettings
from agent.config.learners import ALGORITHM_ALIASES, ALGORITHMS, LEARNERS, Learner, traits_of
from agent.config.schema import Scope, setting, settings_of
from envs.protocol import GameSpec

MAX_SEED = 2**63 - 1024  # TOML's integers have 64 bits
DEVICES = ("auto", "cpu", "gpu")

_PIXELS = ("pixels",)
_ROLLOUTS, _ADVANTAGES, _FIRST_ORDER, _RMSPROP = (
    ("rollouts",),
    ("advantages",),
    ("first_order",),
    ("rmsprop",),
)
_ACKTR, _PPO, _DQN, _FEUDAL, _META, _ARS = (
    ("acktr",),
    ("ppo",),
    ("dqn",),
    ("feudal",),
    ("meta",),
    ("ars",),
)
_RUN, _INVOCATION = Scope.RUN, Scope.INVOCATION


@dataclass(frozen=True)
class Config(GameSettings):
    # fmt: off
    alg: str = setting("a2c", "the learner; alone, it gives its published settings", choices=(*ALGORITHMS, *ALGORITHM_ALIASES))
    preset: str | None = setting(None, "a named file of settings, such as fast", scope=_RUN)
    num_timesteps: int = setting(10_000_000, "the budget in agent steps", 0, 10**12)
    seed: int = setting(0, "seeds the games, the weights and every draw", 0, MAX_SEED)

    network: str = setting("cnn", "the network (mlp for vector observations)", choices=NETWORKS)
    standardize_observations: bool = setting(False, "standardise each pixel or feature by running statistics")
    observation_warmup: int = setting(2400, "random steps that start those statistics; they count", 1, 100_000, only=_ROLLOUTS)

    num_env: int = setting(16, "games played at once", 1, 1024, only=_ROLLOUTS)
    num_groups: int = setting(2, "groups in which the games go through the network, side by side", 1, 1024, only=_ROLLOUTS)
    nsteps: int = setting(5, "steps of each game in a rollout", 1, 65_536, only=_ROLLOUTS)
    lr: float = setting(7e-4, "learning rate", 0, 1e38)
    lrschedule: str = setting("linear", "linear falls to 0 at the end of the budget", choices=("linear", "constant"))
    gamma: float = setting(0.99, "discount", 0, 1, only=_ROLLOUTS)
    lam: float = setting(1.0, "lambda of generalised advantage estimation; 1 gives n-step returns", 0, 1, only=_ADVANTAGES)
    standardize_advantages: bool = setting(False, "to mean 0 and deviation 1 in each batch", only=("batches",))
    ent_coef: float = setting(0.01, "weight of the entropy bonus", 0, 100, only=_ADVANTAGES)
    vf_coef: float = setting(0.5, "weight of the value loss", 0, 100, only=_ADVANTAGES)
    max_grad_norm: float = setting(0.5, "limit of the gradient's global norm", 1e-12, 1e12, only=_FIRST_ORDER)
    epsilon: float = setting(1e-5, "RMSProp's or Adam's epsilon", 1e-20, 1, only=_FIRST_ORDER)
    alpha: float = setting(0.99, "RMSProp's decay", 0, 1, only=_RMSPROP)

    cliprange: float = setting(0.1, "how far a probability ratio, or a value, may move", 1e-6, 100, only=_PPO)
    clip_value: bool = setting(True, "clip the value's move as well", only=_PPO)
    nminibatches: int = setting(4, "minibatches in an epoch", 1, 4096, only=_PPO)
    noptepochs: int = setting(4, "passes over a rollout", 1, 1000, only=_PPO)
    standardize_values: bool = setting(False, "measure the value's error in units of each rollout's own", only=_PPO)
    anneal_entropy: bool = setting(False, "ent_coef falls to 0 at the end of the budget", only=_PPO)
    policy_lr_factor: float = setting(1.0, "the policy's head learns at this multiple of lr", 0, 1000, only=_PPO)
    soap: bool = setting(False, "run Adam in the eigenbasis of each layer's gradients", only=_PPO)
    soap_interval: int = setting(48, "optimiser steps between renewals of those bases", 1, 10**6, only=_PPO)

    kfac_clip: float = setting(0.001, "trust region: twice the KL divergence allowed to a step", 1e-12, 100, only=_ACKTR)
    kfac_damping: float = setting(0.01, "added to the curvature", 1e-12, 1e6, only=_ACKTR)
    kfac_momentum: float = setting(0.9, "momentum of the natural gradient", 0, 0.9999, only=_ACKTR)
    kfac_decay: float = setting(0.99, "decay of the factors' moving average, each time they are measured", 0, 1, only=_ACKTR)
    kfac_samples: int = setting(128, "observations from which the factors are measured", 1, 65_536, only=_ACKTR)
    kfac_patches: int = setting(2048, "patches from which a convolution's input factor is measured", 1, 262_144, only=_ACKTR)
    kfac_stats_interval: int = setting(1, "updates between measurements of the factors", 1, 1000, only=_ACKTR)
    kfac_inverse_interval: int = setting(20, "updates between decompositions of the factors", 1, 1000, only=_ACKTR)
    vf_fisher_coef: float = setting(1.0, "weight of the value head in the sampled loss", 0, 100, only=_ACKTR)

    buffer_size: int = setting(10_000, "steps that replay holds", 1, 10**9, only=_DQN)
    learning_starts: int = setting(10_000, "steps before the first update", 0, 10**12, only=_DQN)
    train_freq: int = setting(4, "steps between updates", 1, 65_536, only=_DQN)
    batch_size: int = setting(32, "transitions in an update", 1, 65_536, only=_DQN)
    return_steps: int = setting(1, "rewards in a target before it bootstraps", 1, 1000, only=_DQN)
    double_q: bool = setting(True, "the online network picks the action that the target network values", only=_DQN)
    dueling: bool = setting(True, "Q is a value plus centred advantages", only=_DQN)
    target_network_update_freq: int = setting(1000, "steps between moves of the target network", 1, 10**9, only=_DQN)
    target_tau: float = setting(1.0, "share of the way that each move goes; 1 copies", 0, 1, only=_DQN)
    exploration_fraction: float = setting(0.1, "share of the budget over which epsilon falls from 1", 1e-12, 1, only=_DQN)
    exploration_final_eps: float = setting(0.01, "epsilon after that, and in evaluation", 0, 1, only=_DQN)

    horizon: int = setting(10, "steps that a goal looks ahead; also the manager's dilation", 1, 100, only=_FEUDAL)
    latent_size: int = setting(256, "width of the manager's state and goals", 2, 1024, only=_FEUDAL)
    goal_embedding: int = setting(16, "width of a goal as the worker sees it", 1, 256, only=_FEUDAL)
    worker_gamma: float = setting(0.95, "the worker's discount; gamma is the manager's", 0, 1, only=_FEUDAL)
    intrinsic_coef: float = setting(0.1, "weight of the worker's reward for following goals", 0, 100, only=_FEUDAL)
    goal_noise: float = setting(0.05, "chance that a random goal replaces the manager's for one horizon", 0, 1, only=_FEUDAL)
    clip_per_module: bool = setting(False, "clip each module's gradient on its own instead of jointly", only=_FEUDAL)
    decoder: bool = setting(False, "train a variational decoder, which draws the goals", only=_FEUDAL + _PIXELS)
    absolute_goals: bool = setting(False, "goals are points in the decoder's latent space, not directions", only=_FEUDAL + _PIXELS)

    meta_lr: float = setting(1e-3, "Adam's learning rate for the meta-parameters", 0, 10, only=_META)
    meta_gamma: float = setting(0.99, "the outer loss's discount; gamma is where the tuned one starts", 0, 1, only=_META)
    meta_lam: float = setting(1.0, "the outer loss's lambda; lam is where the tuned one starts", 0, 1, only=_META)
    meta_kl_coef: float = setting(1.0, "weight of the step's KL divergence in the outer loss", 0, 1000, only=_META)
    meta_tasks: str | None = setting(None, "learn an objective instead, with one more agent on each of these games: A,B", only=_META)
    objective: str | None = setting(None, "train under the frozen objective in this file", only=_META, path=True)

    directions: int = setting(16, "mirrored pairs of perturbations in an iteration, for each member", 1, 65_536, only=_ARS)
    top_directions: int | None = setting(None, "step along only this many of the best; default all", 1, 65_536, only=_ARS)
    noise_std: float = setting(0.03, "size of a perturbation", 1e-9, 1000, only=_ARS)
    optimizer: str = setting("plain", "the step", choices=("plain", "adam"), only=_ARS)
    population: int = setting(1, "policies trained side by side", 1, 64, only=_ARS)
    diversity: float = setting(0.5, "the weight of a population's diversity when the bandit turns it on", 0, 1, only=_ARS)

    threads: int | None = setting(None, "threads for the network; chosen from the cores, then saved", 1, 256)
    device: str = setting("auto", "where the network runs; saved once chosen", choices=DEVICES, only=_ROLLOUTS)

    stop_score: float | None = setting(None, "finish once the mean of the last 20 games reaches this", -1e12, 1e12, scope=_RUN)
    log_interval: int = setting(100, "updates between rows of progress.csv", 1, 10**9, scope=_RUN)
    save_interval: int = setting(0, "also checkpoint every this many updates; 0 for never", 0, 10**9, scope=_RUN)
    save_seconds: float = setting(60.0, "seconds between timed checkpoints", 0.1, 86_400, scope=_RUN)
    eval_interval: int = setting(0, "agent steps between evaluations on separate games; 0 for never", 0, 10**12, scope=_RUN)
    eval_episodes: int = setting(10, "games in each of those evaluations", 1, 10_000, scope=_RUN)

    log_path: str | None = setting(None, "the run directory; default runs/GAME-METHOD-SEED", scope=_INVOCATION, path=True)
    load_path: str | None = setting(None, "start a new run from this checkpoint's or run's agent", scope=_INVOCATION, path=True)
    save_path: str | None = setting(None, "also write the final agent to this file", scope=_INVOCATION, path=True)
    save_objective: str | None = setting(None, "write the objective learned with meta_tasks to this file", only=_META, scope=_INVOCATION, path=True)
    stop_after: int | None = setting(None, "pause at the first update that reaches this many agent steps", 1, 10**12, scope=_INVOCATION)
    workers: int | None = setting(None, "emulator processes; default from the cores; never changes results", 1, 256, scope=_INVOCATION)
    worker_timeout: float = setting(60.0, "seconds of silence after which a worker counts as hung", 1, 86_400, scope=_INVOCATION)
    ray_address: str | None = setting(None, "sample on Ray: local starts it here, HOST:PORT joins a cluster; never changes results", scope=_INVOCATION)
    ray_workers: int | None = setting(None, "Ray actors; default one for each CPU of the cluster that can be kept busy", 1, 65_536, scope=_INVOCATION)
    callback: str | None = setting(None, "callbacks of your own, as module:name, with commas between", scope=_INVOCATION)
    profile: bool = setting(False, "at the end, show where the time went", scope=_INVOCATION)
    view: bool = setting(False, "watch one of the games in a window", scope=_INVOCATION)
    save_video_interval: int = setting(0, "film one game every this many of its steps, into videos/; 0 for never", 0, 10**12, only=_ROLLOUTS, scope=_INVOCATION)
    save_video_length: int = setting(200, "steps in each of those films", 1, MAX_FRAMES, only=_ROLLOUTS, scope=_INVOCATION)
    play: bool = setting(False, "watch the agent after training", scope=_INVOCATION)
    # fmt: on

    # The settings that were typed or stood in a file, rather than coming from a preset or a default.
    given: frozenset[str] = dataclasses.field(default=frozenset(), compare=False)

    @property
    def learner(self) -> Learner:
        return LEARNERS[self.alg]

    @property
    def last_step(self) -> int:
        """Where this invocation stops, unless it reaches `stop_score` first."""
        return min(self.num_timesteps, self.stop_after or self.num_timesteps)

    @property
    def group_count(self) -> int:
        return min(self.num_groups, self.num_env)

    @property
    def goal_lifetime(self) -> int:
        """Steps for which one of FeUdal's goals is held."""
        return self.horizon if self.absolute_goals else 1

    @property
    def trial_count(self) -> int:
        """Games in an iteration of random search."""
        return 2 * self.directions * self.population

    @property
    def parallel_jobs(self) -> int:
        """The most actors that an iteration can keep busy."""
        return self.group_count if self.learner.unrolls else self.trial_count

    @property
    def architecture(self) -> Architecture:
        named = NETWORKS[self.network]
        has_critic = self.learner.model in ("actor_critic", "q_network")
        return named if has_critic else dataclasses.replace(named, towers=1)

    @property
    def greedy_epsilon(self) -> float | None:
        """For a policy that takes its best action, the chance of a random one; else None."""
        return {"q_network": self.exploration_final_eps, "perceptron": 0.0}.get(self.learner.model)

    def protocol_settings(self, pixels: bool) -> dict[str, Any]:
        """Those that say how the game is played and shown to the agent."""
        names = (field.name for field in dataclasses.fields(GameSpec))
        return {
            name: getattr(self, name)
            for name in names
            if name in SETTINGS and name != "clip_rewards" and self.uses(name, pixels)
        }

    def saved_settings(self, pixels: bool) -> dict[str, Any]:
        """The settings that belong to the run and apply to it."""
        return {
            name: getattr(self, name)
            for name, declared in SETTINGS.items()
            if declared.scope is not Scope.INVOCATION
            and getattr(self, name) is not None
            and self.uses(name, pixels)
        }

    def uses(self, name: str, pixels: bool) -> bool:
        traits = {*traits_of(self.alg), "atari" if self.atari else "", "pixels" if pixels else ""}
        return traits.issuperset(SETTINGS[name].only)


SETTINGS = settings_of(Config)
