"""The settings that every run has. The flags, the TOML keys and their checks come from here.

A learner's `Settings` is a subclass that adds settings and changes defaults. The defaults here
are A2C's.
"""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from agent.config.game import MAX_FRAMES, GameSettings
from agent.config.schema import Scope, Setting, Source, setting, settings_of
from agent.errors import suggestion
from agent.interfaces import Metrics
from agent.ops.schedules import schedule
from envs.protocol import GameSpec, Spaces
from envs.vector import split_evenly

MAX_SEED = 2**63 - 1024  # TOML's integers have 64 bits
FINE_TUNING = 0.1  # fine-tuning multiplies the learning rate by this
DEVICES = ("auto", "cpu", "gpu")
GAME_TRAITS = {"atari": "Atari games", "pixels": "games with frames"}
# The values of `network`. Each is a function in networks/torsos.py.
NETWORKS = (
    *("cnn", "cnn_acktr", "cnn_small", "cnn_compact", "cnn_fast", "cnn_global"),
    *("conv_only", "conv_nature", "conv_der"),
    *("impala_cnn", "cnn_lstm", "cnn_lnlstm", "cnn_compact_lstm", "impala_cnn_lstm"),
    *("mlp", "lstm", "linear"),
)

_RUN, _INVOCATION = Scope.RUN, Scope.INVOCATION


@typing.dataclass_transform(frozen_default=True)
class _SubclassesAreDataclasses:
    def __init_subclass__(cls) -> None:
        # A dataclass would ignore `nsteps = 32` without a type, so copy the inherited type.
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


class Config(GameSettings, _SubclassesAreDataclasses):
    # Facts about the learner, which its `Settings` may override.
    recurrent: ClassVar[bool] = True  # it can train a recurrent network
    several_games: ClassVar[bool] = False  # it can train one network on several games
    model: ClassVar[str] = "actor_critic"  # learners with the same value can share saved agents
    max_weights: ClassVar[int] = 100_000_000
    unused_settings: ClassVar[Collection[str]] = ()  # inherited settings that this learner refuses
    # Maps a setting such as `save_objective` to the entry of the learner's state that it saves.
    saved_parts: ClassVar[dict[str, str]] = {}
    # Maps each flag of OpenAI's baselines that this learner ignores to the reason why.
    ignored_flags: ClassVar[dict[str, str]] = {}

    # fmt: off
    network: str = setting("cnn", "the network (mlp for vector observations)", choices=NETWORKS, plugins=True, shapes=True)
    num_layers: int | None = setting(None, "hidden layers of mlp; default 2", 1, 100, shapes=True)
    num_hidden: int | None = setting(None, "units in each of them; default 64", 1, 65_536, shapes=True)
    nlstm: int | None = setting(None, "units of an LSTM; default 128, and 256 in impala_cnn_lstm", 1, 65_536, shapes=True)
    value_network: str | None = setting(None, "whether the value shares the policy's torso; default copy for mlp, else shared", choices=("shared", "copy"), shapes=True)
    standardize_observations: bool = setting(False, "standardise each pixel or feature by running statistics", shapes=True)
    keep_background: bool = setting(False, "standardise the stack's oldest frame by one mean and deviation for all pixels, so that the static background stays visible", only=("pixels",), when={"standardize_observations": (True,)}, shapes=True)
    kernels: bool = setting(True, "on a CPU, run the leading convolutions in our own kernels; false leaves them to TensorFlow", only=("pixels",))

    alg: str = setting("a2c", "the learner; without --preset, it has its published settings", plugins=True)
    q_lambda: bool = setting(False, "with --alg dqn, the same as --alg q_lambda", shorthand=True, when={"alg": ("dqn", "q_lambda")})
    preset: str | None = setting(None, "a named file of settings, such as fast", scope=_RUN)
    num_timesteps: int = setting(10_000_000, "the budget in agent steps", 0, 10**12)
    seed: int = setting(0, "seeds the environments, the initial weights and all random numbers", 0, MAX_SEED)

    num_env: int = setting(16, "environments that run at once", 1, 1024)
    num_groups: int = setting(2, "split the environments into this many groups, which go through the network in parallel", 1, 1024)
    nsteps: int = setting(5, "steps of each environment in a rollout", 1, 65_536)
    gamma: float = setting(0.99, "the discount factor", 0, 1, of_agent=True)
    lr: float = setting(7e-4, "learning rate", 0, 1e38)
    lrschedule: str = setting("linear", "linear falls to 0 at the end of the budget", choices=("linear", "constant"))
    observation_warmup: int = setting(2400, "random steps that initialise the statistics of standardize_observations; they count towards the budget", 1, 100_000)
    freeze: str | None = setting(None, "layers that do not learn, such as conv1,conv2")

    threads: int | None = setting(None, "threads for the network; chosen from the cores, then saved", 1, 256)
    device: str = setting("auto", "where the network runs; saved once chosen", choices=DEVICES)

    stop_score: float | None = setting(None, "finish once the mean score of the last 20 episodes reaches this", -1e12, 1e12, scope=_RUN)
    log_interval: int = setting(100, "updates between rows of progress.csv", 1, 10**9, scope=_RUN)
    save_interval: int = setting(0, "also checkpoint every this many updates; 0 for never", 0, 10**9, scope=_RUN)
    save_seconds: float = setting(60.0, "seconds between timed checkpoints", 0.1, 86_400, scope=_RUN)
    keep_every: int = setting(0, "keep the agent every this many agent steps, for evaluate --which all; 0 for never", 0, 10**12, scope=_RUN)
    eval_interval: int = setting(0, "agent steps between evaluations in separate environments; 0 for never", 0, 10**12, scope=_RUN)
    eval_episodes: int = setting(10, "episodes in each of those evaluations", 1, 10_000, scope=_RUN)

    log_path: str | None = setting(None, "the run directory; default runs/GAME-METHOD-SEED", scope=_INVOCATION, path=True)
    load_path: str | None = setting(None, "start a new run from this checkpoint's or run's agent", scope=_INVOCATION, path=True)
    save_path: str | None = setting(None, "also write the final agent to this file", scope=_INVOCATION, path=True)
    stop_after: int | None = setting(None, "pause at the first update that reaches this many agent steps", 1, 10**12, scope=_INVOCATION)
    minutes: float | None = setting(None, "set num_timesteps so that the command takes this long here; on a finished run, train this much more", 0.1, 100_000, scope=_INVOCATION)
    allow_code_change: bool = setting(False, "go on although a plug-in's code has changed; reports then list the run separately", scope=_INVOCATION)
    allow_unlocked: bool = setting(False, "go on although the run directory cannot be locked against a second process", scope=_INVOCATION)
    workers: int | None = setting(None, "emulator processes; default from the cores; never changes results", 1, 256, scope=_INVOCATION)
    worker_timeout: float = setting(60.0, "seconds of silence after which a worker counts as hung", 1, 86_400, scope=_INVOCATION)
    ray_address: str | None = setting(None, "sample on Ray: local starts it here, HOST:PORT joins a cluster; never changes results", scope=_INVOCATION)
    ray_workers: int | None = setting(None, "Ray actors; default one for each CPU of the cluster that can be kept busy", 1, 65_536, scope=_INVOCATION)
    callback: str | None = setting(None, "callbacks of your own, as module:name, with commas between", plugins=True, scope=_INVOCATION)
    track: str | None = setting(None, "also log to mlflow or wandb, or to both with a comma between", scope=_INVOCATION)
    profile: bool = setting(False, "at the end, show where the time went", scope=_INVOCATION)
    view: bool = setting(False, "watch the agent play, beside its learning curve", scope=_INVOCATION)
    save_video_interval: int = setting(0, "record the first environment into videos/, every this many of its steps; 0 for never", 0, 10**12, scope=_INVOCATION)
    save_video_length: int = setting(200, "steps in each of those videos", 1, MAX_FRAMES, scope=_INVOCATION)
    evaluate: bool = setting(False, "score the agent on 30 new episodes after training", scope=_INVOCATION)
    play: bool = setting(False, "watch the agent after training", scope=_INVOCATION)
    # fmt: on

    # Where each value came from. A setting that is missing here has its default.
    sources: Mapping[str, Source] = dataclasses.field(default_factory=dict, compare=False)

    # A learner's `Settings` may override the methods and properties in this section.

    def check(self, spaces: Spaces) -> None:
        """Raise `BadInput` for values that are each in range, but impossible together."""

    def schedules(self, progress: float) -> Metrics:
        """Each value that follows a schedule, once the fraction `progress` of the steps is done."""
        return {"learning_rate": self.learning_rate(progress)}

    def for_fine_tuning(self, annealed: bool) -> dict[str, Any]:
        """Gentler defaults for training a loaded agent further on a game that it was trained on.

        `annealed` says whether the agent's learning rate fell to 0 when it was first trained.
        """
        return {"lr": float(f"{self.lr * FINE_TUNING:.3g}")} if annealed else {}

    def for_extension(self) -> dict[str, Any]:
        """Settings to add when this run's budget is raised, so that a schedule keeps its length."""
        return {}

    @property
    def update_size(self) -> int:
        """How many observations go through the network for one gradient."""
        return self.num_env * (self.nsteps + 1)

    @property
    def greedy_epsilon(self) -> float | None:
        """The epsilon of an epsilon-greedy policy. None means that the policy samples."""
        return None

    @property
    def envs_at_once(self) -> int:
        return self.num_env

    @property
    def parallel_jobs(self) -> int:
        """How many Ray worker processes can usefully collect experience at the same time."""
        return self.group_count

    @property
    def iteration_summary(self) -> str:
        noun = "environment" if self.num_env == 1 else "environments"
        return f"{self.num_env} {noun} x {self.nsteps} steps"

    # Values that are computed from the settings.

    @property
    def given(self) -> frozenset[str]:
        """The names of the settings that the user gave, as flags or in a --config file."""
        typed = (Source.FILE, Source.FLAG)
        return frozenset(name for name, source in self.sources.items() if source in typed)

    def has_default(self, name: str) -> bool:
        """Whether the value is the learner's or the preset's, and was not chosen for this run."""
        return self.sources.get(name, Source.DEFAULT) in (Source.DEFAULT, Source.PRESET)

    def learning_rate(self, progress: float) -> float:
        return schedule(self.lrschedule, self.lr)(progress)

    # The budget: `num_timesteps`, the number of agent steps to train for.

    def progress(self, steps: int) -> float:
        """The fraction of the budget that is spent after `steps`. Schedules follow this."""
        return steps / self.num_timesteps

    @property
    def budget_end(self) -> int:
        """The step count at which the run is finished: normally `num_timesteps`.

        With a `step_limit`, the run ends once stepping all environments again would exceed it.
        """
        return self.num_timesteps - (self.envs_at_once - 1 if self.step_limit else 0)

    @property
    def step_limit(self) -> int | None:
        """The Atari 100k benchmark's hard limit on steps. Other runs finish their last rollout."""
        return self.num_timesteps if self.protocol == "atari100k" else None

    @property
    def last_step(self) -> int:
        """The step count at which this command stops, unless `stop_score` is reached first."""
        return min(self.num_timesteps, self.stop_after or self.num_timesteps)

    # How the work is divided.

    @property
    def group_count(self) -> int:
        return min(self.num_groups, self.num_env)

    @property
    def overlaps(self) -> bool:
        """Whether the learner collects the next rollout during its updates."""
        return False

    @property
    def shard_count(self) -> int:
        """Into how many parts a batch is split, to compute their gradients in parallel."""
        return self.group_count

    @property
    def busy_threads(self) -> int:
        """How many threads run the network at once."""
        return self.shard_count + (self.group_count if self.overlaps else 0)

    @property
    def groups(self) -> list[slice]:
        """The environments of each group. A group goes through the network as one batch."""
        return split_evenly(self.num_env, self.num_groups)

    def protocol_settings(self, pixels: bool) -> dict[str, Any]:
        """The settings that say how the environment is played and shown to the agent."""
        names = (field.name for field in dataclasses.fields(GameSpec))
        return {
            name: getattr(self, name)
            for name in names
            if name not in ("clip_rewards", "log_info")
            and self.uses(name, pixels)
            and getattr(self, name) is not None
        }

    def saved_settings(self, pixels: bool, with_unset: bool = False) -> dict[str, Any]:
        """The settings to save with the run. Those that are None are left out unless `with_unset`."""
        return {
            name: getattr(self, name)
            for name, declared in self.declared().items()
            if declared.scope is not Scope.INVOCATION
            and not declared.shorthand
            and (with_unset or getattr(self, name) is not None)
            and self.uses(name, pixels)
        }

    def uses(self, name: str, pixels: bool) -> bool:
        """Whether the setting has an effect on this run."""
        if not self.offers(name):
            return False
        declared, game = self.declared()[name], {"atari": self.atari, "pixels": pixels}
        return all(game[trait] for trait in declared.only) and all(
            getattr(self, other) in values for other, values in declared.when.items()
        )

    @classmethod
    @functools.cache
    def declared(cls) -> dict[str, Setting]:
        return settings_of(cls)

    @classmethod
    def offers(cls, name: str) -> bool:
        """Whether the setting has an effect on this learner in any run at all."""
        settings = cls.declared()
        if name not in settings or name in cls.unused_settings:
            return False
        return all(
            not settings[other].choices or set(values) & set(settings[other].choices)
            for other, values in settings[name].when.items()
        )
