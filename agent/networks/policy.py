"""A network as a `Policy`: NumPy in, actions out."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from agent.config.settings import Config
from agent.interfaces import Decision, State, Tensor
from agent.networks.actor_critic import ActorCritic, QNetwork
from agent.networks.feudal import FeudalNetwork
from agent.ops.compilation import compiled, floats
from agent.ops.sampling import choose_actions, log_policy_of
from agent.ops.stopwatch import Phase, timed
from envs.protocol import Spaces
from envs.seeds import Stream, generator
from envs.vector import split_evenly


def build_network(config: Config, spaces: Spaces) -> Any:
    random = generator(config.seed, Stream.WEIGHTS)
    common = (config.architecture, spaces, random, config.standardize_observations)
    match config.learner.model:
        case "feudal":
            return FeudalNetwork(config, spaces, random)
        case "q_network":
            return QNetwork(*common, dueling=config.dueling)
    return ActorCritic(*common)


class NetworkPolicy:
    def __init__(self, config: Config, spaces: Spaces) -> None:
        self.network = network = build_network(config, spaces)
        self._greedy_epsilon = config.greedy_epsilon
        # Every argument costs time, so a call has only those that its network reads.
        signature = [network.observation_spec(None)]
        if network.memory_size:
            signature += [floats(None, network.memory_size), tf.TensorSpec([None], tf.bool)]
        if network.noise_size:
            signature.append(floats(None, network.noise_size))
        self._forward = compiled(self._step, signature)
        # XLA runs a small batch of frames faster, but is slow to compile for each new size.
        sizes = {
            group.stop - group.start for group in split_evenly(config.num_env, config.num_groups)
        }
        self._fused_sizes = sizes - {1} if config.architecture.convolutions else set()
        if self._fused_sizes:
            self._fused = compiled(self._step, signature, fuse=True)

    def _step(self, inputs: list[Tensor]) -> list[Tensor]:
        """Acting is an unroll of length one."""
        if self.network.memory_size:
            observations, memory, *others = inputs
            output = self.network(observations[None], memory, *(each[None] for each in others))
        else:
            output = self.network(inputs[0][None], None, None)
        columns = [output.logits[0], output.values[0, :, None]]
        if self.network.memory_size:
            columns.append(output.memory)
        return [tf.concat(columns, axis=1), *output.activations]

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
    ) -> Decision:
        network, count = self.network, len(observations)
        inputs = [observations, memory, first] if network.memory_size else [observations]
        if network.noise_size:
            inputs.append(np.zeros((count, network.noise_size), "f4") if noise is None else noise)
        if count == 1:  # oneDNN convolves a batch of one 100 times slower than of two
            packed, *doubled = self._forward([np.repeat(each, 2, axis=0) for each in inputs])
            activations = [layer.numpy()[:1] for layer in doubled]
        else:
            forward = self._fused if count in self._fused_sizes else self._forward
            packed, *activations = forward(inputs)
        columns, width = packed.numpy()[:count], network.spaces.num_actions
        logits, values, memory = columns[:, :width], columns[:, width], columns[:, width + 1 :]
        log_policy = log_policy_of(logits, self._greedy_epsilon)
        draw = network.draw_goal and functools.partial(
            network.draw_goal, observations[0], memory[0]
        )
        actions = choose_actions(log_policy, draws)
        return Decision(actions, logits, log_policy, values, memory, activations, draw)

    def get_state(self) -> State:
        state: State = self.network.get_state()
        return state

    def set_state(self, state: State) -> None:
        self.network.set_state(state)
