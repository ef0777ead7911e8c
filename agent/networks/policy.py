"""A network as a `Policy`: NumPy in, actions out."""

import functools
import threading
from collections.abc import Callable, Collection

import numpy as np

from agent.backend.compilation import compiled, floats
from agent.backend.lazy import tf
from agent.backend.stopwatch import Phase, timed
from agent.backend.variables import arrays_of, assign
from agent.interfaces import Decision, State, Tensor
from agent.networks.network import Network
from agent.ops.rewards import RewardScale
from agent.ops.sampling import choose_actions, log_policy_of


class NetworkPolicy:
    def __init__(
        self,
        network: Network,
        greedy_epsilon: float | None,
        usual_sizes: Collection[int] = (),
        reward_scale: RewardScale | None = None,
    ) -> None:
        """`usual_sizes` are those of the batches that it will mostly act on."""
        self.reward_scale = reward_scale  # the unit of its values, so it is saved with the weights
        self.network, self._greedy_epsilon, self.shows_heads = network, greedy_epsilon, False
        # Every argument costs time, so a call has only those that its network reads.
        self._signature = [network.observation_spec(None)]
        if network.memory_size:
            self._signature += [floats(None, network.memory_size), tf.TensorSpec([None], tf.bool)]
        if network.noise_size:
            self._signature.append(floats(None, network.noise_size))
        if network.spaces.own_actions:
            self._signature.append(tf.TensorSpec([None], tf.int32))
        # XLA is slow to compile for each new size.
        self._fused_sizes = set(filter(network.gains_from_xla, {1, *usual_sizes}))
        self._compiled: dict[tuple[bool, bool], Callable[[list[np.ndarray]], list[Tensor]]] = {}
        self._compiling = threading.Lock()

    def _run(self, inputs: list[np.ndarray]) -> list[Tensor]:
        fuse = len(inputs[0]) in self._fused_sizes
        # oneDNN convolves a batch of one 100 times slower than of two.
        double = len(inputs[0]) == 1 and not fuse
        if (variant := (fuse, double)) not in self._compiled:
            with self._compiling:
                if variant not in self._compiled:
                    step = self._step_doubled if double else self._step
                    self._compiled[variant] = compiled(step, self._signature, fuse=fuse)
        return self._compiled[variant](inputs)

    def _step(self, inputs: list[Tensor]) -> list[Tensor]:
        """Acting is an unroll of length one."""
        observations, *others = inputs
        game_ids = others.pop()[None] if self.network.spaces.own_actions else None
        recurrent = [*others[:1], *(each[None] for each in others[1:])]  # memory has no time axis
        output = self.network(observations[None], *recurrent, game_ids=game_ids)
        columns = [output.logits[0], output.values[0, :, None]]
        if self.network.memory_size:
            columns.append(output.memory)
        heads = output.heads | {"features": output.features}
        self._head_names = list(heads)
        shown = [head[0] for head in heads.values()]
        return [tf.concat(columns, axis=1), *(shown if self.shows_heads else output.activations)]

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
        packed, *others = self._run(inputs)
        columns, width = packed.numpy(), network.spaces.num_actions
        logits, values, memory = columns[:, :width], columns[:, width], columns[:, width + 1 :]
        log_policy = log_policy_of(logits, self._greedy_epsilon)
        draw = network.draw_goal and functools.partial(
            network.draw_goal, observations[0], memory[0]
        )
        actions = choose_actions(log_policy, draws)
        if self.shows_heads:
            heads = {
                name: head.numpy() for name, head in zip(self._head_names, others, strict=True)
            }
            return Decision(actions, logits, log_policy, values, memory, (), draw, heads)
        return Decision(actions, logits, log_policy, values, memory, others, draw)

    def values(self, observations: np.ndarray) -> np.ndarray:
        """The critic's values [N], for a network without memory on a single game."""
        packed: np.ndarray = self._run([observations])[0].numpy()
        return packed[:, self.network.spaces.num_actions]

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
