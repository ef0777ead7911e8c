import numpy as np

from envs.batch import EnvBatch
from envs.buffers import map_buffers
from envs.making import describe


def one_env(spec, seed=0):
    """A batch of one environment in this process, its buffers and its number of actions."""
    spaces = describe(spec)
    buffers = map_buffers(spaces, 1)
    return EnvBatch(spec, seed, 0, buffers), buffers, spaces.num_actions


def play(batch, buffers, actions):
    """A copy of the environment's row of every buffer after each step."""
    steps = []
    for action in actions:
        buffers.actions[0] = action
        batch.step()
        steps.append({name: array[0].copy() for name, array in vars(buffers).items()})
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}


def random_actions(count, num_actions, seed=0):
    return np.random.default_rng(seed).integers(num_actions, size=count)
