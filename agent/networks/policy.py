"""A network as a `Policy`: NumPy in, actions out."""

import copy
import functools
import threading
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import numpy as np

from agent.backend.compilation import compiled, floats
from agent.backend.lazy import tf
from agent.backend.stopwatch import Phase, timed
from agent.backend.variables import arrays_of, assign, variables_of
from agent.interfaces import Decision, State, Tensor
from agent.networks.network import Network
from agent.ops.rewards import RewardScale
from agent.ops.sampling import choose_actions, log_policy_of

if TYPE_CHECKING:
    from agent.kernels.stem import Stem


class NetworkPolicy:
    def __init__(
        self,
        network: Network,
        greedy_epsilon: float | None,
        usual_sizes: Collection[int] = (),
        reward_scale: RewardScale | None = None,
    ) -> None:
        """`usual_sizes` are the batch sizes for which acting is worth compiling with XLA."""
        # Checkpoints save the reward scale with the weights, as the critic predicts scaled returns.
        self.reward_scale = reward_scale
        self.network, self._greedy_epsilon, self.shows_heads = network, greedy_epsilon, False
        # Every argument makes a call slower, so we pass only those that this network reads.
        self._signature = [network.observation_spec(None)]
        if network.memory_size:
            self._signature += [floats(None, network.memory_size), tf.TensorSpec([None], tf.bool)]
        if network.noise_size:
            self._signature.append(floats(None, network.noise_size))
        if network.spaces.own_actions:
            self._signature.append(tf.TensorSpec([None], tf.int32))
        if network.stem:
            self._signature.append(floats(None, network.stem.width))
        self._doubles = network.convolves_in_tensorflow
        # XLA fuses the layers after the Numba ones into one call, but compiles anew per batch size.
        self._fused_sizes = {1, *usual_sizes} if network.stem and not self._doubles else set()
        self._stem: Stem | None = None  # the Numba layers with fixed weights; set by `snapshot`
        self._action_values = False
        self._compiled: dict[tuple[bool, ...], Callable[[list[np.ndarray]], list[Tensor]]] = {}
        self._compiling, self._head_names = threading.Lock(), list[str]()

    def snapshot(self, action_values: bool = False) -> "NetworkPolicy":
        snapshot, network = copy.copy(self), self.network
        snapshot._action_values = action_values
        if network.stem:
            snapshot._stem = network.stem.snapshot(network.scaling, network.weights)
        return snapshot

    def with_own_weights(self) -> "NetworkPolicy":
        """A copy with its own weights, to act during updates. Observation statistics are shared."""
        other = copy.copy(self)
        other.network, other._compiled = copy.copy(self.network), {}
        other.network.weights = variables_of(self.network.weights)
        return other

    def _run(self, inputs: list[np.ndarray]) -> list[Tensor]:
        fuse = len(inputs[0]) in self._fused_sizes
        # TensorFlow's convolutions are 100 times slower on one observation than on two copies.
        double = self._doubles and len(inputs[0]) == 1
        if (variant := (fuse, double, self._action_values)) not in self._compiled:
            with self._compiling:
                if variant not in self._compiled:
                    step = self._step_doubled if double else self._step
                    self._compiled[variant] = compiled(step, self._signature, fuse=fuse)
        return self._compiled[variant](inputs)

    def _step(self, inputs: list[Tensor]) -> list[Tensor]:
        """To act, run the network on sequences of one step."""
        observations, *others = inputs
        stem_outputs = others.pop() if self.network.stem else None
        game_ids = others.pop()[None] if self.network.spaces.own_actions else None
        noise = others.pop()[None] if self.network.noise_size else None
        memory, first = (others[0], others[1][None]) if others else (None, None)
        output = self.network(
            observations[None], memory, first, noise, game_ids=game_ids, stem_outputs=stem_outputs
        )
        logits = output.action_values if self._action_values else output.logits
        columns = [logits[0], output.values[0, :, None]]
        if self.network.memory_size:
            columns.append(output.memory)
        heads = output.heads | {"features": output.features} if self.shows_heads else {}
        self._head_names[:] = heads
        return [tf.concat(columns, axis=1), *(head[0] for head in heads.values())]

    def _step_doubled(self, inputs: list[Tensor]) -> list[Tensor]:
        return [each[:1] for each in self._step([tf.concat([x, x], axis=0) for x in inputs])]

    def initial_memory(self, count: int) -> np.ndarray:
        return np.zeros((count, self.network.memory_size), np.float32)

    @timed(Phase.ACTING)
    def act(
        self,
        observations: np.ndarray,
        memory: np.ndarray,
        first: np.ndarray,
        draws: np.ndarray | None,
        noise: np.ndarray | None = None,
        game_ids: np.ndarray | None = None,
    ) -> Decision:
        network, count = self.network, len(observations)
        inputs = [observations, memory, first] if network.memory_size else [observations]
        if network.noise_size:
            inputs.append(np.zeros((count, network.noise_size), "f4") if noise is None else noise)
        if game_ids is not None:
            inputs.append(game_ids)
        if network.stem:
            stem = self._stem or network.stem.snapshot(network.scaling, network.weights)
            games = np.zeros(count, int) if game_ids is None else game_ids
            inputs.append(stem.forward(observations[None], games[None], keep=False)[0])
        packed, *others = self._run(inputs)
        columns, width = packed.numpy(), network.spaces.num_actions
        logits, values, memory = columns[:, :width], columns[:, width], columns[:, width + 1 :]
        log_policy = log_policy_of(logits, self._greedy_epsilon)
        draw = network.draw_goal and functools.partial(
            network.draw_goal, observations[0], memory[0]
        )
        actions = choose_actions(log_policy, draws)
        heads = {name: head.numpy() for name, head in zip(self._head_names, others, strict=True)}
        return Decision(actions, logits, log_policy, values, memory, draw, heads)

    def get_state(self) -> State:
        network, further = self.network, self._further_networks()
        state: State = {"weights": arrays_of(network.weights)}
        if network.standardizer:
            state["statistics"] = network.standardizer.get_state()
        if self.reward_scale:
            state["reward_scale"] = self.reward_scale.get_state()
        if further:
            state["networks"] = {each.name: arrays_of(each.weights) for each in further}
        return state

    def set_state(self, state: State) -> None:
        assign(self.network.weights, state["weights"])
        if self.network.standardizer:
            self.network.standardizer.set_state(state["statistics"])
        if self.reward_scale and "reward_scale" in state:
            self.reward_scale.set_state(state["reward_scale"])
        for each in self._further_networks():
            assign(each.weights, state["networks"][each.name])

    def _further_networks(self) -> list[Network]:
        return [each for name, each in self.network.family.items() if name]
