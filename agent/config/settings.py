"""The settings that every run has. The flags, the TOML keys and their checks come from here.

A learner's `Settings` is a subclass, which adds its own and changes defaults. Those here are A2C's.
"""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from agent.config.game import MAX_FRAMES, GameSettings
from agent.config.network import NetworkSettings
from agent.config.schema import Scope, Setting, Source, setting, settings_of
from agent.errors import suggestion
from agent.interfaces import Metrics
from agent.networks.heads import Heads, actor_critic
from agent.ops.schedules import schedule
from envs.protocol import GameSpec, Spaces
from envs.vector import split_evenly

MAX_SEED = 2**63 - 1024  # TOML's integers have 64 bits
FINE_TUNING = 0.1  # of the learning rate
DEVICES = ("auto", "cpu", "gpu")
GAME_TRAITS = {"atari": "Atari games", "pixels": "games with frames"}

_ROLLOUTS = ("rollouts",)
_RUN, _INVOCATION = Scope.RUN, Scope.INVOCATION


@typing.dataclass_transform(frozen_default=True)
class _SubclassesAreDataclasses:
    def __init_subclass__(cls) -> None:
        # `nsteps = 32`, with no type, changes a default as well.
        inherited = getattr(cls, "__dataclass_fields__", {})
        retyped = {name: inherited[name].type for name in vars(cls) if name in inherited}
        cls.__annotations__ = retyped | inspect.get_annotations(cls)
        for name, value in vars(cls).items():
            known = name in cls.__annotations__ or any(hasattr(b, name) for b in cls.__bases__)
            if isinstance(value, int | float | str) and name[0].islower() and not known:
                raise TypeError(
                    f"{name} is no inherited setting.{suggestion(name, inherited)} "
                    f"A new one needs a type, as in {name}: {type(value).__name__} = {value!r}"
                )
        dataclass(frozen=True)(cls)


class Config(NetworkSettings, GameSettings, _SubclassesAreDataclasses):
    # What the learner can do.
    unrolls: ClassVar[bool] = True  # it learns from rollouts, not from the returns of whole games
    recurrent: ClassVar[bool] = True  # it can train a network with memory
    several_games: ClassVar[bool] = False  # it can train one network on several
    critic: ClassVar[bool] = True  # its network has a value head on the torso
    model: ClassVar[str] = "actor_critic"  # learners of one model can load each other's agents
    max_weights: ClassVar[int] = 100_000_000
    # Settings that name a file to write at the end, each with the part of the state that it gets.
    saved_parts: ClassVar[dict[str, str]] = {}
    # Flags of baselines that change nothing here, each with the reason.
    ignored_flags: ClassVar[dict[str, str]] = {}

    # fmt: off
    alg: str = setting("a2c", "the learner; alone, it gives its published settings", plugins=True)
    preset: str | None = setting(None, "a named file of settings, such as fast", scope=_RUN)
    num_timesteps: int = setting(10_000_000, "the budget in agent steps", 0, 10**12)
    seed: int = setting(0, "seeds the games, the weights and every draw", 0, MAX_SEED)

    num_env: int = setting(16, "games played at once", 1, 1024, only=_ROLLOUTS)
    num_groups: int = setting(2, "groups in which the games go through the network, side by side", 1, 1024, only=_ROLLOUTS)
    nsteps: int = setting(5, "steps of each game in a rollout", 1, 65_536, only=_ROLLOUTS)
    gamma: float = setting(0.99, "discount", 0, 1, only=_ROLLOUTS, of_agent=True)
    lr: float = setting(7e-4, "learning rate", 0, 1e38)
    lrschedule: str = setting("linear", "linear falls to 0 at the end of the budget", choices=("linear", "constant"))
    observation_warmup: int = setting(2400, "random steps that start the statistics of standardize_observations; they count", 1, 100_000, only=_ROLLOUTS)
    freeze: str | None = setting(None, "layers that do not learn, such as conv1,conv2", only=_ROLLOUTS)

    threads: int | None = setting(None, "threads for the network; chosen from the cores, then saved", 1, 256)
    device: str = setting("auto", "where the network runs; saved once chosen", choices=DEVICES, only=_ROLLOUTS)

    stop_score: float | None = setting(None, "finish once the mean of the last 20 games reaches this", -1e12, 1e12, scope=_RUN)
    log_interval: int = setting(100, "updates between rows of progress.csv", 1, 10**9, scope=_RUN)
    save_interval: int = setting(0, "also checkpoint every this many updates; 0 for never", 0, 10**9, scope=_RUN)
    save_seconds: float = setting(60.0, "seconds between timed checkpoints", 0.1, 86_400, scope=_RUN)
    keep_every: int = setting(0, "keep the agent every this many agent steps, for evaluate --which all; 0 for never", 0, 10**12, scope=_RUN)
    eval_interval: int = setting(0, "agent steps between evaluations on separate games; 0 for never", 0, 10**12, scope=_RUN)
    eval_episodes: int = setting(10, "games in each of those evaluations", 1, 10_000, scope=_RUN)

    log_path: str | None = setting(None, "the run directory; default runs/GAME-METHOD-SEED", scope=_INVOCATION, path=True)
    load_path: str | None = setting(None, "start a new run from this checkpoint's or run's agent", scope=_INVOCATION, path=True)
    save_path: str | None = setting(None, "also write the final agent to this file", scope=_INVOCATION, path=True)
    stop_after: int | None = setting(None, "pause at the first update that reaches this many agent steps", 1, 10**12, scope=_INVOCATION)
    allow_code_change: bool = setting(False, "go on although a plug-in's code has changed; tables keep such a run apart", scope=_INVOCATION)
    allow_unlocked: bool = setting(False, "go on although the run directory cannot be locked against a second process", scope=_INVOCATION)
    workers: int | None = setting(None, "emulator processes; default from the cores; never changes results", 1, 256, scope=_INVOCATION)
    worker_timeout: float = setting(60.0, "seconds of silence after which a worker counts as hung", 1, 86_400, scope=_INVOCATION)
    ray_address: str | None = setting(None, "sample on Ray: local starts it here, HOST:PORT joins a cluster; never changes results", scope=_INVOCATION)
    ray_workers: int | None = setting(None, "Ray actors; default one for each CPU of the cluster that can be kept busy", 1, 65_536, scope=_INVOCATION)
    callback: str | None = setting(None, "callbacks of your own, as module:name, with commas between", plugins=True, scope=_INVOCATION)
    track: str | None = setting(None, "also log to mlflow or wandb, or to both with a comma between", scope=_INVOCATION)
    profile: bool = setting(False, "at the end, show where the time went", scope=_INVOCATION)
    view: bool = setting(False, "watch one of the games in a window", scope=_INVOCATION)
    save_video_interval: int = setting(0, "record one game every this many of its steps, into videos/; 0 for never", 0, 10**12, only=_ROLLOUTS, scope=_INVOCATION)
    save_video_length: int = setting(200, "steps in each of those videos", 1, MAX_FRAMES, only=_ROLLOUTS, scope=_INVOCATION)
    evaluate: bool = setting(False, "score the agent on 30 fresh games after training", scope=_INVOCATION)
    play: bool = setting(False, "watch the agent after training", scope=_INVOCATION)
    # fmt: on

    # Where each value came from. A setting that is missing here has its default.
    sources: Mapping[str, Source] = dataclasses.field(default_factory=dict, compare=False)

    # A learner's `Settings` may override these.

    def check(self, spaces: Spaces) -> None:
        """Raise `BadInput` for values that are each in range, but impossible together."""

    def schedules(self, progress: float) -> Metrics:
        """By name, all that is a function of the share of the budget that is spent."""
        return {"learning_rate": self.learning_rate(progress)}

    def for_fine_tuning(self, annealed: bool) -> dict[str, Any]:
        """Gentler values, for an agent that goes on with its own game after its rates fell to 0."""
        return {"lr": float(f"{self.lr * FINE_TUNING:.3g}")} if annealed else {}

    @property
    def heads(self) -> Heads:
        """Those that go on the torso."""
        return actor_critic

    @property
    def update_size(self) -> int:
        """Observations that go through the network for one gradient."""
        return self.num_env * (self.nsteps + 1)

    @property
    def greedy_epsilon(self) -> float | None:
        """For a policy that takes its best action, the chance of a random one; else None."""
        return None

    @property
    def envs_at_once(self) -> int:
        return self.num_env

    @property
    def parallel_jobs(self) -> int:
        """The most actors that an iteration can keep busy."""
        return self.group_count

    @property
    def iteration_summary(self) -> str:
        return f"{self.num_env} games x {self.nsteps} steps"

    # These follow from the settings.

    @property
    def given(self) -> frozenset[str]:
        """The settings that were typed, or stood in a file."""
        typed = (Source.FILE, Source.FLAG)
        return frozenset(name for name, source in self.sources.items() if source in typed)

    def learning_rate(self, progress: float) -> float:
        return schedule(self.lrschedule, self.lr)(progress)

    @property
    def step_limit(self) -> int | None:
        """Atari 100k forbids any step past the budget. Other runs finish their last update."""
        return self.num_timesteps if self.protocol == "atari100k" else None

    @property
    def last_step(self) -> int:
        """Where this invocation stops, unless it reaches `stop_score` first."""
        return min(self.num_timesteps, self.stop_after or self.num_timesteps)

    @property
    def group_count(self) -> int:
        return min(self.num_groups, self.num_env)

    @property
    def overlaps(self) -> bool:
        """Whether it plays while it learns."""
        return False

    @property
    def shard_count(self) -> int:
        """The parts of a batch, whose gradients are computed side by side."""
        return self.group_count

    @property
    def busy_threads(self) -> int:
        """How many run the network at once."""
        return self.shard_count + (self.group_count if self.overlaps else 0)

    @property
    def groups(self) -> list[slice]:
        """The games that go through the network together."""
        return split_evenly(self.num_env, self.num_groups)

    def protocol_settings(self, pixels: bool) -> dict[str, Any]:
        """Those that say how the game is played and shown to the agent."""
        names = (field.name for field in dataclasses.fields(GameSpec))
        return {
            name: getattr(self, name)
            for name in names
            if name not in ("clip_rewards", "log_info")
            and self.uses(name, pixels)
            and getattr(self, name) is not None
        }

    def saved_settings(self, pixels: bool, with_unset: bool = False) -> dict[str, Any]:
        """The settings that belong to the run and apply to it. A file leaves out the unset ones."""
        return {
            name: getattr(self, name)
            for name, declared in self.declared().items()
            if declared.scope is not Scope.INVOCATION
            and not declared.shorthand
            and (with_unset or getattr(self, name) is not None)
            and self.uses(name, pixels)
        }

    def uses(self, name: str, pixels: bool) -> bool:
        if not self.offers(name):
            return False
        declared, game = self.declared()[name], {"atari": self.atari, "pixels": pixels}
        return all(game.get(trait, True) for trait in declared.only) and all(
            getattr(self, other) in values for other, values in declared.when.items()
        )

    @classmethod
    @functools.cache
    def declared(cls) -> dict[str, Setting]:
        return settings_of(cls)

    @classmethod
    def offers(cls, name: str) -> bool:
        """Whether the learner reads it, on some game and under some choice of the others."""
        settings, able = cls.declared(), {"rollouts": cls.unrolls, "critic": cls.critic}
        return (
            name in settings
            and all(able.get(trait, True) for trait in settings[name].only)
            and all(
                not settings[other].choices or set(values) & set(settings[other].choices)
                for other, values in settings[name].when.items()
            )
        )
