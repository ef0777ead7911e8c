"""What the value learners, DQN and Q(lambda), share: replay, and epsilon-greedy exploration.

A subclass can replace any of four methods: `exploration`, `sample`, `compute_returns` and `loss`.
docs/extending.md has an example of each.
"""
# ruff: noqa: E501

import math
from typing import Any, NamedTuple

import numpy as np

from agent.algorithms.learner import RolloutLearner
from agent.algorithms.optimizers import OptimizerSettings, build_optimizer, optimizer_setting
from agent.algorithms.overlap import Overlap
from agent.algorithms.updater import Terms, Updater
from agent.config.schema import setting
from agent.errors import BadInput
from agent.experience.replay import Replay, replay_bytes
from agent.experience.rollout import Rollout
from agent.interfaces import Exploration, Metrics, Plan, Sampler, State
from agent.networks.graph import layer_of
from agent.networks.layers import initial_weights
from agent.networks.network import Output
from agent.ops.schedules import InverseLinearTimeDecay
from agent.optimizers.first_order import FirstOrder
from envs.protocol import Spaces

_STEPS_TO_REFILL = 10_000


class ReplaySettings(OptimizerSettings):
    """The defaults of baselines' deepq on Atari, but with the network `cnn` and uniform replay."""

    model, recurrent = "q_network", False

    optimizer: str = optimizer_setting("adam", "rmsprop")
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
    batch_size: int = setting(32, "transitions in an update", 1, 65_536)
    exploration_fraction: float = setting(0.1, "share of the run over which epsilon falls from 1", 0, 1)
    exploration_steps: int | None = setting(None, "steps over which epsilon falls, in place of exploration_fraction", 0, 10**12)
    exploration_final_eps: float = setting(0.01, "epsilon once it has fallen, and in evaluation", 0, 1, of_agent=True)
    play_while_learning: bool = setting(False, "play the next rollout during the updates, on the weights from before them")
    # fmt: on

    @property
    def window(self) -> int:
        """How many consecutive steps make up one sample from replay."""
        return self.nsteps

    @property
    def overlaps(self) -> bool:
        return self.play_while_learning

    @property
    def iteration_summary(self) -> str:
        return super().iteration_summary + (", played while it learns" if self.overlaps else "")

    @property
    def greedy_epsilon(self) -> float:
        return self.exploration_final_eps

    @property
    def update_size(self) -> int:
        return 2 * self.batch_size

    def extra_epsilon(self, progress: float) -> float:
        """The chance of overriding the policy, itself epsilon-greedy, with a random action."""
        steps = self.exploration_steps
        fraction = self.exploration_fraction if steps is None else steps / self.num_timesteps
        return InverseLinearTimeDecay(1.0, fraction)(progress) if fraction else 0.0

    def for_fine_tuning(self, annealed: bool) -> dict[str, Any]:
        """For fine-tuning, delay the first update until the replay buffer has partly refilled.

        A new buffer holds only the starts of episodes, so the agent would forget how to play on.
        """
        starts = max(self.learning_starts, min(_STEPS_TO_REFILL, self.num_timesteps // 10))
        own = {"exploration_fraction": 0.0, "learning_starts": starts}
        return super().for_fine_tuning(annealed) | own

    def for_extension(self) -> dict[str, Any]:
        """Epsilon's fall keeps its length, or a larger budget would bring back random play."""
        steps = self.exploration_steps
        if steps is None:
            steps = round(self.exploration_fraction * self.num_timesteps)
        return {"exploration_steps": steps}

    def schedules(self, progress: float) -> Metrics:
        extra = self.extra_epsilon(progress)
        return super().schedules(progress) | {
            "exploration": extra + (1 - extra) * self.greedy_epsilon
        }

    def check(self, spaces: Spaces) -> None:
        if self.buffer_size < (least := self.num_env * (self.frame_stack + self.window + 1)):
            raise BadInput(
                f"buffer_size must be at least {least:,}, to hold {self.window + 1} observations of each environment."
            )


class ReplayLearner(RolloutLearner):
    config: ReplaySettings
    block_rows = 8  # frames that replay compresses together; few, so that one is quick to read

    @classmethod
    def memory_needs(cls, config: Any, spaces: Spaces) -> dict[str, int]:
        in_memory, _ = replay_bytes(spaces, config.buffer_size)
        return super().memory_needs(config, spaces) | {"replay": in_memory}

    def setup(self) -> None:
        config = self.config
        self.replay = Replay(
            self.spaces,
            config.num_env,
            config.buffer_size,
            config.window,
            config.gamma,
            self.policy.reward_scale,
            self.block_rows,
        )
        self.updater = Updater(self.network, self.loss, build_optimizer(config, self.network))
        self._no_metrics: Metrics = {}
        self._overlap = None
        if config.play_while_learning:
            self._overlap = Overlap(self.policy, config.threads or 1)

    def exploration(self, progress: float) -> Exploration:
        return Exploration(self.config.extra_epsilon(progress))

    def sample(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Choose `count` samples from replay: the row (time step) and the environment of each."""
        usable = self.replay.usable_rows
        rows = random.integers(usable.start, usable.stop, count)
        return rows, random.integers(self.config.num_env, size=count)

    def loss(self, output: Output, batch: Any) -> Terms:
        raise NotImplementedError

    def reset_layers(self, *layers: str, keep: float = 0.0) -> None:
        """Give these layers new random weights, and clear the optimiser's state for them.

        With `keep`, that share of the old weights stays ("shrink and perturb"; Ash and Adams 2020).
        """
        network, optimizer = self.network, self.updater.optimizer
        if not layers or any(each not in network.layers for each in layers):
            raise ValueError(
                f"expected one argument for each layer to reset, out of {', '.join(network.layers)}; not {layers}"
            )
        specs = {name: s for name, s in network.graph.weights.items() if layer_of(name) in layers}
        for name, fresh in initial_weights(specs, self.random).items():
            network.weights[name].assign(keep * network.weights[name] + (1 - keep) * fresh)
        assert isinstance(optimizer, FirstOrder)
        optimizer.reset(specs)

    def example_batch(self, rollout: Rollout) -> NamedTuple:
        """A batch from which to find the names of the loss's terms, before the first update."""
        raise NotImplementedError

    def learn_from_replay(self, new_steps: int, progress: float) -> Metrics:
        """Do the updates that `new_steps` more steps call for. Returns {} if none was due."""
        raise NotImplementedError

    def _scaled(self, played: Rollout) -> Rollout:
        """Keep rewards unscaled: the scale keeps changing, so replay applies it when sampling."""
        return played

    def play(self, sampler: Sampler, plan: Plan, progress: float) -> Rollout | None:
        if not self._overlap:
            return sampler.collect(self.policy, plan)
        new_steps = self.config.num_env * plan.steps
        return self._overlap.play(sampler, plan, lambda: self._update_if_ready(new_steps, progress))

    def _update_if_ready(self, new_steps: int, progress: float) -> Metrics:
        ready = self.steps > self.config.learning_starts and self.replay.usable_rows
        return self.learn_from_replay(new_steps, progress) if ready else {}

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        self.replay.add(rollout)
        if self._overlap:
            metrics = self._overlap.metrics
        else:
            metrics = self._update_if_ready(rollout.actions.size, progress)
        if metrics:
            return metrics
        # No update was due. Report NaNs, because the log takes its columns from its first row.
        if not self._no_metrics:
            names = [*self.updater.term_names(self.example_batch(rollout)), "grad_norm"]
            self._no_metrics = dict.fromkeys(names, math.nan)
        return dict(self._no_metrics)

    def get_state(self) -> State:
        state = super().get_state()
        del state["_no_metrics"]
        return state | state.pop("replay")  # checkpoints keep replay's keys at the top level

    def set_state(self, state: State) -> None:
        replay = {part: state[part] for part in Replay.PARTS}
        others = {name: value for name, value in state.items() if name not in replay}
        super().set_state(others | {"replay": replay})
