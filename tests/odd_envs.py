"""Environments that misbehave, or have unusual spaces. Use as tests.odd_envs:NAME-v0."""

import ctypes
import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Plain(gymnasium.Env):
    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 1, (2,), np.float32)
    lifetime = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        self.lifetime += 1
        return self.observe(), self.reward(action), self.time == 7, False, {}

    def observe(self):
        return self.np_random.random(2, np.float32)

    def reward(self, action):
        return float(action)


class Unrepeatable(Plain):
    def observe(self):
        return np.frombuffer(os.urandom(8), np.uint32).astype(np.float32) / 2**32


class LateNan(Plain):
    def reward(self, action):
        return np.nan if self.lifetime > 50 else 0.0


class LateHuge(Plain):
    def reward(self, action):
        return 1e30 if self.lifetime > 50 else 0.0


class Pale(Plain):
    """It draws in floats from 0 to 1."""

    render_mode = "rgb_array"

    def render(self):
        return np.full((4, 4, 3), 0.95)


class Raising(Plain):
    """Late enough to pass for sound when it is tried out."""

    def reward(self, action):
        if self.lifetime > 1:
            raise RuntimeError("the joystick fell off")
        return 0.0


class Broken(Plain):
    def reward(self, action):
        return {}["prize"]


class FourValues(Plain):
    def step(self, action):
        observation, reward, over, _, info = super().step(action)
        return observation, reward, over, info


class BareReset(Plain):
    def reset(self, **arguments):
        return super().reset(**arguments)[0]


class Wordy(Plain):
    observation_space = spaces.Dict(speed=spaces.Box(0, 1, (1,)), orders=spaces.Space())


class Informative(Plain):
    def step(self, action):
        *rest, _ = super().step(action)
        last = {"end": {"height": np.array([self.np_random.random()])}} if self.time == 7 else {}
        return *rest, {"time": self.time, "name": "x", **last}


class OwnStack(Plain):
    """Its two frames are unrelated to earlier ones, so they cannot be rebuilt from those."""

    observation_space = spaces.Box(0, 255, (2, 16, 16), np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=(2, 16, 16), dtype=np.uint8)


class Loud(Plain):
    def reward(self, action):
        print("from Python")
        ctypes.CDLL(None).puts(b"from C")
        return 0.0


class Structured(Plain):
    action_space = spaces.Discrete(3, start=-1)
    observation_space = spaces.Dict(cell=spaces.Discrete(3), speed=spaces.Box(0, 1, (1,)))

    def observe(self):
        return {"cell": 2, "speed": np.array([0.5], np.float32)}


class Red(Plain):
    observation_space = spaces.Box(0, 255, (48, 64, 3), np.uint8)

    def observe(self):
        return np.full((48, 64, 3), (255, 0, 0), np.uint8)


class Grey(Plain):
    observation_space = spaces.Box(0, 255, (48, 64, 1), np.uint8)

    def observe(self):
        return np.full((48, 64, 1), 76, np.uint8)


class Small(Plain):
    observation_space = spaces.Box(0, 255, (1, 16, 16), np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=(1, 16, 16), dtype=np.uint8)


class Slow(Plain):
    def reward(self, action):
        time.sleep(0.4)
        return 0.0


class Chatty(Plain):
    def reward(self, action):
        print("hello", flush=True)
        return 0.0


for env in Plain.__subclasses__():
    gymnasium.register(f"{env.__name__}-v0", env)


class BreaksAfter151Games(Plain):
    games = 0

    def reset(self, **options):
        self.games += 1
        return super().reset(**options)

    def observe(self):
        return super().observe() * (np.nan if self.games == 152 else 1)
