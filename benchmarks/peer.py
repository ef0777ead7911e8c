"""Stable-Baselines3 with baselines' settings; prints its steps per second.

Runs in an environment of its own:
peer.py GAME ALGORITHM THREADS dummy|subproc|envpool WARMUP_STEPS STEPS
"""

import sys
import time
from typing import Any

import ale_py
import envpool
import gymnasium
import numpy as np
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack


class Pool(VecEnv):
    """EnvPool's games, which emulate, shrink and stack in C++ threads.

    A game that has ended restarts in its next step, which spares the peer a call to `reset`.
    """

    def __init__(self, game: str, count: int) -> None:
        protocol = {"episodic_life": True, "reward_clip": True}
        self._pool = envpool.make_gymnasium(f"{game}-v5", num_envs=count, seed=0, **protocol)
        super().__init__(count, self._pool.observation_space, self._pool.action_space)

    def reset(self) -> Any:
        return self._pool.reset()[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, _ = self._pool.step(self._actions)
        return observations, rewards, terminated | truncated, [{} for _ in rewards]

    def get_attr(self, *_: Any, **__: Any) -> list[None]:
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = get_attr

    def close(self) -> None:
        self._pool.close()


def make_games(game: str, count: int, vector: str) -> VecEnv:
    if vector == "envpool":
        return Pool(game, count)
    gymnasium.register_envs(ale_py)
    games = make_atari_env(
        f"{game}NoFrameskip-v4",
        n_envs=count,
        seed=0,
        vec_env_cls=SubprocVecEnv if vector == "subproc" else DummyVecEnv,
        vec_env_kwargs={"start_method": "fork"} if vector == "subproc" else None,
    )
    return VecFrameStack(games, 4)


def main(game: str, algorithm: str, threads: str, vector: str, warmup: str, steps: str) -> None:
    torch.set_num_threads(int(threads))
    games = make_games(game, 16 if algorithm == "a2c" else 8, vector)
    common = {"policy": "CnnPolicy", "env": games, "device": "cpu"}
    if algorithm == "a2c":
        rmsprop = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}
        model = A2C(**common, n_steps=5, ent_coef=0.01, policy_kwargs=rmsprop)
    else:
        shape = {"n_steps": 128, "n_epochs": 4, "batch_size": 256}
        model = PPO(**common, **shape, learning_rate=2.5e-4, clip_range=0.1, ent_coef=0.01)
    model.learn(int(warmup))
    before, started = model.num_timesteps, time.perf_counter()
    model.learn(int(steps), reset_num_timesteps=False)
    print((model.num_timesteps - before) / (time.perf_counter() - started))
    games.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
