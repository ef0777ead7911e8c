"""The contracts between the parts. Arrays are time-major: T steps, N games, A actions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

Tensor: TypeAlias = Any  # a tf.Tensor, or what converts to one; TensorFlow ships no types
Weights: TypeAlias = dict[str, Tensor]  # by name: "conv1/kernel", "conv1/bias", ...
State: TypeAlias = dict[str, Any]  # nested dictionaries of NumPy arrays and JSON values
Metrics: TypeAlias = dict[str, float]


class Stateful(Protocol):
    """Everything that a resumed run needs is the state of one of these."""

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None: ...


class Segments(NamedTuple):
    """Bulky state that never changes once made, so each part is written once, beside checkpoints.

    An algorithm may have one, under the key "segments" of its state.
    """

    numbers: range
    read: Callable[[int], State]


class Decision(NamedTuple):
    """A policy's answer to one observation of each game."""

    actions: np.ndarray  # [N]
    logits: np.ndarray  # [N, A], the network's own scores of the actions
    log_policy: np.ndarray  # [N, A]
    values: np.ndarray  # [N]
    memory: np.ndarray  # [N, M], the recurrent state afterwards
    activations: Sequence[Tensor] = ()  # of the hidden layers, for a backward pass to reuse
    draw_goal: Callable[[], np.ndarray] | None = None  # the first game's, as a grey frame


class Policy(Protocol):
    def initial_memory(self, count: int) -> np.ndarray:
        """The recurrent state of `count` games, [count, M]; M is 0 for a feed-forward policy."""

    def act(
        self,
        observations: np.ndarray,
        memory: np.ndarray,
        first: np.ndarray,
        draws: np.ndarray | None,
        noise: np.ndarray | None = None,
    ) -> Decision:
        """Choose with uniform `draws` [N], or greedily if there are none. Thread-safe.

        `noise` [N, K] is for a network that explores inside itself.
        """


class TrainedPolicy(Policy, Stateful, Protocol):
    """Its state is all that evaluation needs: "weights", and any observation statistics."""


@dataclass(frozen=True)
class Rollout:
    """After an episode's end, the next observation is the first of the next episode."""

    observations: np.ndarray  # [T+1, N, ...]
    first: np.ndarray  # [T+1, N]
    values: np.ndarray  # [T+1, N]
    actions: np.ndarray  # [T, N]
    log_policy: np.ndarray  # [T, N, A], of the policy that acted
    rewards: np.ndarray  # [T, N]
    terminated: np.ndarray  # [T, N]
    truncated: np.ndarray  # [T, N]
    final_values: np.ndarray  # [T, N], of a truncated episode's last observation; else 0
    initial_memory: np.ndarray  # [N, M]
    groups: Sequence[slice]  # the games that went through the network together
    activations: list[list[Sequence[Tensor]]] = field(default_factory=list)  # by group, then t


class FinishedGame(NamedTuple):
    score: float  # raw, over all lives
    length: int  # in agent steps
    capped: bool


class Exploration(NamedTuple):
    epsilon: float = 0.0  # chance that a uniformly random action replaces the policy's
    noise: np.ndarray | None = None  # [T, N, K], handed to the policy


NO_EXPLORATION = Exploration()


class StepSource(Stateful, Protocol):
    """What the loop needs of any sampler."""

    steps: int  # agent steps so far, over all games
    games_not_restored: int  # by the last `set_state`

    on_replay: Callable[[int, int], None]  # told by `set_state` the steps replayed, and of how many

    def take_finished(self) -> list[FinishedGame]: ...

    def info_means(self) -> Metrics:
        """Of `log_info`'s numbers, since `clear_info`."""

    def clear_info(self) -> None: ...

    def get_wrapper_state(self) -> str:
        """Of the first game's wrappers. It is saved with the agent, for evaluation."""

    def set_wrapper_state(self, state: str) -> None:
        """Give it to every game, before the first step."""


class Sampler(StepSource, Protocol):
    def unroll(
        self,
        policy: TrainedPolicy,
        steps: int,
        keep_activations: bool = False,
        exploration: Exploration = NO_EXPLORATION,
    ) -> Rollout: ...


class Algorithm(Stateful, Protocol):
    """What the loop needs of a learner."""

    @property
    def policy(self) -> TrainedPolicy:
        """Saved beside the learner's own state, not within it."""

    def iterate(self, sampler: StepSource, progress: float) -> Metrics:
        """Collect and learn once. `progress` is the share of the step budget already spent."""


class LayerTrace(NamedTuple):
    """What passed through a convolution or a dense layer, as K-FAC needs it."""

    inputs: Tensor
    preactivations: Tensor
    stride: tuple[int, int]


class StepView(NamedTuple):
    """One game, just after the policy has chosen."""

    picture: np.ndarray | None  # RGB
    observation: np.ndarray
    memory: np.ndarray  # what the policy remembered before it chose
    action: int
    log_policy: np.ndarray
    value: float
    score: float
    goal: np.ndarray | None = None  # a grey frame, if the policy can draw what it is after


class Spectator(Protocol):
    def wants_frame(self) -> bool: ...

    def show(self, view: StepView) -> int | None:
        """Returns a person's action, if one has the joystick. Training never plays it."""
