"""An actor-critic as a `Policy`: NumPy in, actions out."""

import numpy as np
import tensorflow as tf

from agent.config.settings import Config
from agent.interfaces import Decision, State, Tensor
from agent.networks.actor_critic import ActorCritic
from agent.ops.compilation import compiled, floats
from agent.ops.sampling import choose_actions, log_softmax
from envs.protocol import Spaces
from envs.seeds import Stream, generator


class NetworkPolicy:
    def __init__(self, config: Config, spaces: Spaces) -> None:
        self.network = network = ActorCritic(
            config.architecture,
            spaces,
            generator(config.seed, Stream.WEIGHTS),
            config.standardize_observations,
        )
        signature = [network.observation_spec(None)]
        if network.memory_size:  # every argument costs time, so a feed-forward call has just one
            signature += [floats(None, network.memory_size), tf.TensorSpec([None], tf.bool)]
        self._forward = compiled(self._step, signature)

    def _step(self, inputs: list[Tensor]) -> list[Tensor]:
        """Acting is an unroll of length one."""
        memory, first = (inputs[1], inputs[2][None]) if self.network.memory_size else (None, None)
        output = self.network(inputs[0][None], memory, first)
        columns = [output.logits[0], output.values[0, :, None]]
        if self.network.memory_size:
            columns.append(output.memory)
        return [tf.concat(columns, axis=1), *output.activations]

    def initial_memory(self, count: int) -> np.ndarray:
        return np.zeros((count, self.network.memory_size), np.float32)

    def act(
        self,
        observations: np.ndarray,
        memory: np.ndarray,
        first: np.ndarray,
        draws: np.ndarray | None,
    ) -> Decision:
        inputs = [observations, memory, first] if self.network.memory_size else [observations]
        if len(observations) == 1:  # oneDNN convolves a batch of one 100 times slower than of two
            packed, *doubled = self._forward([np.repeat(each, 2, axis=0) for each in inputs])
            activations = [layer.numpy()[:1] for layer in doubled]
        else:
            packed, *activations = self._forward(inputs)
        columns, count = packed.numpy()[: len(observations)], self.network.spaces.num_actions
        log_policy = log_softmax(columns[:, :count])
        actions = choose_actions(log_policy, draws)
        return Decision(
            actions, log_policy, columns[:, count], columns[:, count + 1 :], activations
        )

    def get_state(self) -> State:
        return self.network.get_state()

    def set_state(self, state: State) -> None:
        self.network.set_state(state)
