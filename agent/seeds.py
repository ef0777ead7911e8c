"""Random generators made from a seed, a purpose and a position, such as an episode's number.

Each generator is made afresh from those three values. So there is no random state to save in a
checkpoint, and the numbers do not depend on which process or thread draws them.
"""

import enum

import numpy as np


class Stream(enum.IntEnum):
    """What random numbers are used for. Renumbering would stop saved runs from resuming exactly."""

    TRAINING_EPISODES = 1
    TRAINING_ACTIONS = 2
    EVALUATION_EPISODES = 3
    EVALUATION_ACTIONS = 4
    WEIGHTS = 5
    MINIBATCHES = 6
    CURVATURE = 7
    SELECTION = 8
    FLICKER = 9
    REPLAY = 10
    GOAL_NOISE = 11
    OBJECTIVE = 12
    META_TASKS = 13
    NOISE_TABLE = 14
    DIRECTIONS = 15
    DEMONSTRATION = 16


def generator(seed: int, stream: Stream, *position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *position)))


def derive_seed(seed: int, stream: Stream, *position: int) -> int:
    return int(generator(seed, stream, *position).integers(2**31))
