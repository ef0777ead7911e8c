"""Stable-Baselines3 on Pong with baselines' settings; prints its steps per second.

Runs in an environment of its own: peer.py ALGORITHM THREADS dummy|subproc WARMUP_STEPS STEPS
"""

import sys
import time

import ale_py
import gymnasium
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack


def main(algorithm: str, threads: str, vector: str, warmup: str, steps: str) -> None:
    gymnasium.register_envs(ale_py)
    torch.set_num_threads(int(threads))
    games = make_atari_env(
        "PongNoFrameskip-v4",
        n_envs=16 if algorithm == "a2c" else 8,
        seed=0,
        vec_env_cls=SubprocVecEnv if vector == "subproc" else DummyVecEnv,
        vec_env_kwargs={"start_method": "fork"} if vector == "subproc" else None,
    )
    common = {"policy": "CnnPolicy", "env": VecFrameStack(games, 4), "device": "cpu"}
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
