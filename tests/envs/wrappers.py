"""Wrappers and factories, as a user would write them."""

import os

import ale_py
import gymnasium
import numpy as np
from gymnasium import spaces, wrappers


def stacked_pong():
    game = ale_py.env.AtariEnv("pong", frameskip=1, repeat_action_probability=0.0)
    return wrappers.FrameStackObservation(wrappers.AtariPreprocessing(game, noop_max=0), 3)


def unchanged(env):
    return env


def bonus(env):
    return wrappers.TransformReward(env, lambda reward: reward + 0.1)


def tenfold(env):
    return wrappers.TransformReward(env, lambda reward: 10 * reward)


def stacked(env):
    return wrappers.FrameStackObservation(env, 2)


def inverted(env):
    return wrappers.TransformObservation(env, np.invert, env.observation_space)


def three_torques(env):
    return wrappers.TransformAction(env, lambda a: np.float32([2 * a - 2]), spaces.Discrete(3))


def forgetful(env):
    wrappers.TimeLimit(env, 10)


class Tiring(gymnasium.RewardWrapper):
    """It remembers earlier games."""

    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward / self.steps


class Drifting(gymnasium.ObservationWrapper):
    """It remembers earlier games, and can save that."""

    def __init__(self, env):
        super().__init__(env)
        self.drift = np.zeros(env.observation_space.shape, np.float32)

    def observation(self, observation):
        self.drift += 0.01 * observation
        return observation + self.drift

    def get_state(self):
        return {"drift": self.drift}

    def set_state(self, state):
        self.drift = state["drift"]


class Unsavable(Drifting):
    def get_state(self):
        return {"drift": self.drift, "seen": {1, 2}}


def normalized_cartpole():
    return wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))


class DropsTheSeed(gymnasium.Wrapper):
    def reset(self, **_):
        return self.env.reset()


class ResetsOnce(gymnasium.Wrapper):
    first = None

    def reset(self, **arguments):
        self.first = self.first or self.env.reset(**arguments)
        return self.first


def flipped_on_request(env):
    """With FLIP_REWARDS set, the learner is paid for the opposite, and so collapses."""
    sign = -1 if os.environ.get("FLIP_REWARDS") else 1
    return wrappers.TransformReward(env, lambda reward: sign * reward)


def normalized_twice():
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"), epsilon=0.5)
    return gymnasium.wrappers.NormalizeReward(env)


def clipped(env):
    return gymnasium.wrappers.TransformObservation(env, lambda values: values.clip(-10, 10), None)
