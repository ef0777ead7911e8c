"""The types through which the packages talk to each other.

In the shapes of arrays, T is the number of steps, N of environments and A of actions.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

Tensor: TypeAlias = Any  # a tf.Tensor, or what converts to one; TensorFlow ships no types
Weights: TypeAlias = dict[str, Tensor]  # by name: "conv1/kernel", "conv1/bias", ...
State: TypeAlias = dict[str, Any]  # nested dictionaries of NumPy arrays and JSON values
Metrics: TypeAlias = dict[str, float]


class Stateful(Protocol):
    """An object whose state goes into checkpoints, so that a run can resume exactly."""

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None: ...


class Segments(NamedTuple):
    """Large state, such as replay, in numbered parts that never change once they are made.

    Each part is written once, to a file beside the checkpoints. A learner's state can hold at
    most one `Segments`, under the key "segments".
    """

    numbers: range
    read: Callable[[int], State]


class Decision(NamedTuple):
    """A policy's answer to one observation from each environment."""

    actions: np.ndarray  # [N]
    logits: np.ndarray  # [N, A], the network's raw outputs, before softmax or exploration
    log_policy: np.ndarray  # [N, A]
    values: np.ndarray  # [N]
    memory: np.ndarray  # [N, memory size], the recurrent state after this step
    # For FeUdal Networks: returns a picture of the goal that the manager has set in environment 0.
    draw_goal: Callable[[], np.ndarray] | None = None
    heads: dict[str, np.ndarray] = {}  # noqa: RUF012  [N, ...] each, if `shows_heads` is set


class Policy(Protocol):
    def snapshot(self, action_values: bool = False) -> "Policy":
        """A copy that caches weights to act faster. Use it on one thread, until the weights change.

        With `action_values`, the `logits` of its decisions are the action values.
        """
        return self

    def initial_memory(self, count: int) -> np.ndarray:
        """The initial recurrent state, [count, memory size]. The size is 0 without an LSTM."""

    def act(
        self,
        observations: np.ndarray,
        memory: np.ndarray,
        first: np.ndarray,
        draws: np.ndarray | None,
        noise: np.ndarray | None = None,
        game_ids: np.ndarray | None = None,
    ) -> Decision:
        """Sample actions using `draws` [N] in [0, 1), or greedily without `draws`. Thread-safe.

        `noise` [N, noise_size] is for a network that explores by noise. If the agent plays several
        games, `game_ids` [N] says which game each observation is from.
        """


class TrainedPolicy(Policy, Stateful, Protocol):
    """A policy that can be saved. Its state holds "weights", and any observation statistics."""

    shows_heads: bool  # if set before the first `act`, `Decision.heads` gets each head's output


class FinishedEpisode(NamedTuple):
    score: float  # the game's own score, unclipped and over all lives
    length: int  # in agent steps
    capped: bool  # whether a time limit, such as `max_frames`, cut it off
    game_id: int = 0  # which of the run's games it was


class Exploration(NamedTuple):
    """How the actions of one rollout are to differ from those that the policy would choose."""

    # The chance of taking a uniformly random action instead: one number, or one per environment.
    epsilon: float | np.ndarray = 0.0
    noise: np.ndarray | None = None  # [T+1, N, noise_size], for a network that explores by noise
    # Replaces epsilon-greedy in DQN or Q(lambda): maps action values [n, A] to probabilities.
    probabilities: Callable[[np.ndarray], np.ndarray] | None = None


NO_EXPLORATION = Exploration()


class Plan(NamedTuple):
    """A rollout that a learner wants played."""

    steps: int  # in each environment
    exploration: Exploration = NO_EXPLORATION


class Sampler(Stateful, Protocol):
    """Plays the environments for the training loop, and counts their steps and episodes."""

    steps: int  # agent steps so far, over all environments
    step_limit: int | None  # `collect` never takes `steps` past it
    envs_not_restored: int  # how many environments the last `set_state` had to start afresh
    unfinished_score: float  # the mean score so far of the episodes being played, or NaN

    # `set_state` replays the actions of unfinished episodes, and calls this with (replayed, total).
    on_restore: Callable[[int, int], None]

    def collect(self, policy: Any, plan: Any) -> Any:
        """Play `plan`. Returns a rollout or, for Augmented Random Search, whole episodes' results.

        Returns None if `step_limit` cut the rollout short, so a learner never gets a short one.
        """

    def take_finished(self) -> list[FinishedEpisode]: ...

    def info_means(self) -> Metrics:
        """The mean of each number that `--log_info` names, since `clear_info`."""

    def clear_info(self) -> None: ...

    def get_wrapper_states(self) -> tuple[str, ...]:
        """The wrappers' state, such as running means, in each game's first environment."""

    def set_wrapper_states(self, states: Sequence[str]) -> None:
        """Before the first step, load each game's saved state into its environments' wrappers."""


class LayerTrace(NamedTuple):
    """What passed through a convolution or a dense layer, as K-FAC needs it."""

    inputs: Tensor
    preactivations: Tensor
    stride: tuple[int, int]


class StepView(NamedTuple):
    """What a live window or a video shows of one environment, just after an action is chosen."""

    picture: np.ndarray | None  # RGB
    observation: np.ndarray
    memory: np.ndarray  # what the policy remembered before it chose
    action: int
    log_policy: np.ndarray
    value: float
    score: float
    goal: np.ndarray | None = None  # a grey picture of the manager's goal, in FeUdal Networks


class Spectator(Protocol):
    def wants_frame(self) -> bool: ...

    def show(self, view: StepView) -> int | None:
        """Display one step. Returns a human player's action, if any; training ignores that."""
