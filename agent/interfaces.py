"""The contracts between the parts. Arrays are time-major: T steps, N games, A actions."""

from collections.abc import Callable, Sequence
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
    draw_goal: Callable[[], np.ndarray] | None = None  # the first game's, as a grey frame
    heads: dict[str, np.ndarray] = {}  # noqa: RUF012  [N, ...] each, and "features"; on request


class Policy(Protocol):
    def snapshot(self, action_values: bool = False) -> "Policy":
        """A faster copy, for use by one thread until the weights change.

        With `action_values`, the `logits` of its decisions are the action values.
        """
        return self

    def initial_memory(self, count: int) -> np.ndarray:
        """The recurrent state of `count` games, [count, M]; M is 0 for a feed-forward policy."""

    def act(
        self,
        observations: np.ndarray,
        memory: np.ndarray,
        first: np.ndarray,
        draws: np.ndarray | None,
        noise: np.ndarray | None = None,
        game_ids: np.ndarray | None = None,
    ) -> Decision:
        """Choose with uniform `draws` [N], or greedily if there are none. Thread-safe.

        `noise` [N, K] is for a network that explores inside itself, `game_ids` [N] for one of
        several games.
        """


class TrainedPolicy(Policy, Stateful, Protocol):
    """Its state is all that evaluation needs: "weights", and any observation statistics."""

    shows_heads: bool  # set before its first decision, to have `Decision.heads` filled


class FinishedEpisode(NamedTuple):
    score: float  # raw, over all lives
    length: int  # in agent steps
    capped: bool
    game_id: int = 0  # which of the run's games it was


class Exploration(NamedTuple):
    """How the actions of one rollout are to differ from those that the policy would choose."""

    # The chance that a uniformly random action is taken instead: one for all environments, or [N].
    epsilon: float | np.ndarray = 0.0
    noise: np.ndarray | None = None  # [T+1, N, K], for a network that explores inside itself
    # A value learner's own rule: from action values [n, A] to the actions' probabilities [n, A].
    probabilities: Callable[[np.ndarray], np.ndarray] | None = None


NO_EXPLORATION = Exploration()


class Plan(NamedTuple):
    """A rollout that a learner wants played."""

    steps: int  # of each game
    exploration: Exploration = NO_EXPLORATION


class Sampler(Stateful, Protocol):
    """What the loop needs of any sampler."""

    steps: int  # agent steps so far, over all games
    step_limit: int | None  # `collect` never takes `steps` past it
    envs_not_restored: int  # by the last `set_state`

    on_restore: Callable[[int, int], None]  # `set_state` calls it with (steps done, steps in all)

    def collect(self, policy: Any, plan: Any) -> Any:
        """A rollout for a `Plan`, or for random search the results of whole games.

        None for a rollout that `step_limit` cut short: a learner may rely on the length it plans.
        """

    def take_finished(self) -> list[FinishedEpisode]: ...

    def info_means(self) -> Metrics:
        """Of `log_info`'s numbers, since `clear_info`."""

    def clear_info(self) -> None: ...

    def get_wrapper_states(self) -> tuple[str, ...]:
        """Of each game's first environment. They are saved with the agent, for evaluation."""

    def set_wrapper_states(self, states: Sequence[str]) -> None:
        """Give each to every environment of its game, before the first step."""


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
