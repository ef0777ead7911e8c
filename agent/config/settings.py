"""Every setting of a training run. The flags, the TOML keys and their checks all come from here.

The defaults are baselines' A2C on Atari; presets/acktr.toml and presets/ppo.toml amend them.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

from agent.config.architectures import NETWORKS, Architecture
from agent.config.schema import Scope, setting, settings_of
from envs.names import atari_games, title
from envs.protocol import GameSpec

# The name table. Each has agent/algorithms/NAME.py and agent/presets/NAME.toml.
ALGORITHMS = ("a2c", "acktr", "ppo")
ALGORITHM_ALIASES = {"ppo2": "ppo"}

MAX_SEED = 2**63 - 1024  # TOML's integers have 64 bits
MAX_FRAMES = 10_000_000
DEVICES = ("auto", "cpu", "gpu")

_ATARI, _PIXELS = ("atari",), ("pixels",)
_A2C, _ACKTR, _PPO = ("a2c",), ("acktr",), ("ppo",)
_RUN, _INVOCATION = Scope.RUN, Scope.INVOCATION


@dataclass(frozen=True)
class Config:
    # fmt: off
    env: str = setting("pong", "an Atari game in any usual spelling, or a Gymnasium id")
    alg: str = setting("a2c", "the learner; alone, it gives its published settings", choices=(*ALGORITHMS, *ALGORITHM_ALIASES))
    preset: str | None = setting(None, "a named file of settings, such as fast", scope=_RUN)
    num_timesteps: int = setting(10_000_000, "the budget in agent steps", 0, 10**12)
    seed: int = setting(0, "seeds the games, the weights and every draw", 0, MAX_SEED)

    sticky: float = setting(GameSpec.sticky, "chance that a frame repeats the last action; v0 and v5 ids give 0.25", 0, 1, only=_ATARI)
    noop_max: int = setting(GameSpec.noop_max, "a game starts with 1 to this many no-op frames", 0, 1000, only=_ATARI)
    fire_reset: bool = setting(GameSpec.fire_reset, "press FIRE at the start and after a lost life", only=_ATARI)
    terminal_on_life_loss: bool = setting(GameSpec.terminal_on_life_loss, "a lost life ends the learner's episode", only=_ATARI)
    full_action_space: bool = setting(GameSpec.full_action_space, "all 18 actions instead of the game's own", only=_ATARI)
    frame_skip: int = setting(GameSpec.frame_skip, "frames that an action lasts", 1, 60, only=_ATARI)
    max_frames: int = setting(GameSpec.max_frames, "a game is cut off after this many frames (outside Atari: steps)", 1, MAX_FRAMES)
    frame_size: int = setting(GameSpec.frame_size, "side of the square that frames are resized to", 8, 256, only=_PIXELS)
    frame_stack: int = setting(GameSpec.frame_stack, "frames in an observation", 1, 16, only=_PIXELS)
    clip_rewards: bool = setting(GameSpec.clip_rewards, "learn from the reward's sign (off outside Atari); scores stay raw")

    network: str = setting("cnn", "the network (mlp for vector observations)", choices=NETWORKS)
    standardize_observations: bool = setting(False, "standardise each pixel or feature by running statistics")
    observation_warmup: int = setting(2400, "random steps that start those statistics; they count", 1, 100_000)

    num_env: int = setting(16, "games played at once", 1, 1024)
    num_groups: int = setting(2, "groups in which the games go through the network, side by side", 1, 64)
    nsteps: int = setting(5, "steps of each game in a rollout", 1, 65_536)
    lr: float = setting(7e-4, "learning rate", 0, 1e38)
    lrschedule: str = setting("linear", "linear falls to 0 at the end of the budget", choices=("linear", "constant"))
    gamma: float = setting(0.99, "discount", 0, 1)
    lam: float = setting(1.0, "lambda of generalised advantage estimation; 1 gives n-step returns", 0, 1)
    standardize_advantages: bool = setting(False, "to mean 0 and deviation 1 in each batch")
    ent_coef: float = setting(0.01, "weight of the entropy bonus", 0, 100)
    vf_coef: float = setting(0.5, "weight of the value loss", 0, 100)
    max_grad_norm: float = setting(0.5, "limit of the gradient's global norm", 1e-12, 1e12, only=_A2C + _PPO)
    epsilon: float = setting(1e-5, "RMSProp's or Adam's epsilon", 1e-20, 1, only=_A2C + _PPO)
    alpha: float = setting(0.99, "RMSProp's decay", 0, 1, only=_A2C)

    cliprange: float = setting(0.1, "how far a probability ratio, or a value, may move", 1e-6, 100, only=_PPO)
    clip_value: bool = setting(True, "clip the value's move as well", only=_PPO)
    nminibatches: int = setting(4, "minibatches in an epoch", 1, 4096, only=_PPO)
    noptepochs: int = setting(4, "passes over a rollout", 1, 1000, only=_PPO)

    kfac_clip: float = setting(0.001, "trust region: twice the KL divergence allowed to a step", 1e-12, 100, only=_ACKTR)
    kfac_damping: float = setting(0.01, "added to the curvature", 1e-12, 1e6, only=_ACKTR)
    kfac_momentum: float = setting(0.9, "momentum of the natural gradient", 0, 0.9999, only=_ACKTR)
    kfac_decay: float = setting(0.99, "decay of the factors' moving average, each time they are measured", 0, 1, only=_ACKTR)
    kfac_samples: int = setting(128, "observations from which the factors are measured", 1, 65_536, only=_ACKTR)
    kfac_patches: int = setting(2048, "patches from which a convolution's input factor is measured", 1, 262_144, only=_ACKTR)
    kfac_stats_interval: int = setting(1, "updates between measurements of the factors", 1, 1000, only=_ACKTR)
    kfac_inverse_interval: int = setting(20, "updates between decompositions of the factors", 1, 1000, only=_ACKTR)
    vf_fisher_coef: float = setting(1.0, "weight of the value head in the sampled loss", 0, 100, only=_ACKTR)

    threads: int | None = setting(None, "threads for the network; chosen from the cores, then saved", 1, 256)
    device: str = setting("auto", "where the network runs; saved once chosen", choices=DEVICES)

    stop_score: float | None = setting(None, "finish once the mean of the last 20 games reaches this", -1e12, 1e12, scope=_RUN)
    log_interval: int = setting(100, "updates between rows of progress.csv", 1, 10**9, scope=_RUN)
    save_interval: int = setting(0, "also checkpoint every this many updates; 0 for never", 0, 10**9, scope=_RUN)
    save_seconds: float = setting(60.0, "seconds between timed checkpoints", 0.1, 86_400, scope=_RUN)
    eval_interval: int = setting(0, "agent steps between evaluations on separate games; 0 for never", 0, 10**12, scope=_RUN)
    eval_episodes: int = setting(10, "games in each of those evaluations", 1, 10_000, scope=_RUN)

    log_path: str | None = setting(None, "the run directory; default runs/GAME-METHOD-SEED", scope=_INVOCATION, path=True)
    load_path: str | None = setting(None, "start a new run from this checkpoint's or run's agent", scope=_INVOCATION, path=True)
    save_path: str | None = setting(None, "also write the final agent to this file", scope=_INVOCATION, path=True)
    stop_after: int | None = setting(None, "pause at the first update that reaches this many agent steps", 1, 10**12, scope=_INVOCATION)
    workers: int | None = setting(None, "emulator processes; default from the cores; never changes results", 1, 256, scope=_INVOCATION)
    worker_timeout: float = setting(60.0, "seconds of silence after which a worker counts as hung", 1, 86_400, scope=_INVOCATION)
    view: bool = setting(False, "watch one of the games in a window", scope=_INVOCATION)
    save_video_interval: int = setting(0, "film one game every this many of its steps, into videos/; 0 for never", 0, 10**12, scope=_INVOCATION)
    save_video_length: int = setting(200, "steps in each of those films", 1, MAX_FRAMES, scope=_INVOCATION)
    play: bool = setting(False, "watch the agent after training", scope=_INVOCATION)
    # fmt: on

    @property
    def atari(self) -> bool:
        return self.env in atari_games()

    @property
    def game_title(self) -> str:
        return title(self.env) if self.atari else self.env

    @property
    def frames_per_step(self) -> int:
        return self.frame_skip if self.atari else 1

    @property
    def step_seconds(self) -> float:
        """At the game's own speed."""
        return self.frame_skip / 60 if self.atari else 1 / 30

    @property
    def last_step(self) -> int:
        """Where this invocation stops, unless it reaches `stop_score` first."""
        return min(self.num_timesteps, self.stop_after or self.num_timesteps)

    @property
    def group_count(self) -> int:
        return min(self.num_groups, self.num_env)

    @property
    def architecture(self) -> Architecture:
        return NETWORKS[self.network]

    def game_spec(self) -> GameSpec:
        shared = (field.name for field in dataclasses.fields(GameSpec) if field.name != "game")
        return GameSpec(self.env, **{name: getattr(self, name) for name in shared})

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
        traits = {self.alg, "atari" if self.atari else "", "pixels" if pixels else ""}
        return not SETTINGS[name].only or not traits.isdisjoint(SETTINGS[name].only)


SETTINGS = settings_of(Config)
