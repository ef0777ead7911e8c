"""What an iteration of each learner costs on two Ray actors: bytes, playing and serial time."""

import contextlib
import dataclasses
import os
import time
from typing import Any
from unittest import mock

import numpy as np

from agent.algorithms.learner import iterate
from agent.backend.lazy import start_tensorflow
from agent.backend.threads import ThreadPool
from agent.config.learners import learner_of
from agent.config.resolve import resolve
from agent.display.spectators import SpectatorGroup
from agent.experience.ray.pool import RayPool
from benchmarks.cluster import ON_LOOPBACK, free_address, ray_node
from benchmarks.harness import save_results

ACTORS, SECONDS = 2, 6
METHODS: dict[str, dict[str, Any]] = {
    **{alg: {"alg": alg} for alg in ("a2c", "acktr", "ppo", "feudal", "meta", "ars")},
    # The published DQN has one game, which cannot be spread.
    "dqn": {"alg": "dqn", "network": "cnn_compact", "frame_size": 42, "learning_starts": 0}
    | {"standardize_observations": True, "num_env": 16, "train_freq": 16, "batch_size": 64},
}


def payload(value: Any) -> int:
    """Bytes of arrays and numbers, without Ray's own framing."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        return sum(map(payload, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, np.ndarray) else 8 * isinstance(value, int | float)


class Meter:
    """Counts what passes through a `RayPool`, and how long the training process waits for it."""

    def __init__(self) -> None:
        self.shared = self.sent = self.received = 0
        self.playing = self.dispatching = 0.0

    @contextlib.contextmanager
    def attached(self) -> Any:
        real_share, real_map = RayPool.share, RayPool.map

        def share(pool: RayPool, value: Any) -> Any:
            self.shared += payload(value)
            return real_share(pool, value)

        def timed_map(pool: RayPool, method: str, jobs: int, arguments: Any, owned: bool) -> Any:
            wall, cpu = time.perf_counter(), time.process_time()
            results = real_map(pool, method, jobs, arguments, owned)
            self.playing += time.perf_counter() - wall
            self.dispatching += time.process_time() - cpu
            self.sent += payload([arguments(job, False) for job in range(jobs)])
            self.received += payload(results)
            return results

        with mock.patch.multiple(RayPool, share=share, map=timed_map):
            yield


def measure(flags: dict[str, Any]) -> dict[str, float]:
    config, spaces = resolve(flags)
    meter, iterations, threads = Meter(), 0, ThreadPool(ACTORS)
    with contextlib.ExitStack() as resources:
        make_sampler = learner_of(config).runtime.start_envs(
            config, spaces, resources, config.ray_workers
        )
        learner = learner_of(config)(config, spaces, threads)
        sampler = make_sampler(learner.policy, threads, SpectatorGroup())
        for _ in range(20 if config.alg == "acktr" else 1):  # past its early decompositions
            iterate(learner, sampler, 0)
        steps, started = sampler.steps, time.perf_counter()
        least = getattr(config, "kfac_inverse_interval", 2) if config.alg == "acktr" else 2
        with meter.attached():
            while iterations < least or time.perf_counter() - started < SECONDS:
                iterate(learner, sampler, 0)
                iterations += 1
        seconds = time.perf_counter() - started
    totals = vars(meter) | {"steps": sampler.steps - steps, "learning": seconds - meter.playing}
    return {name: round(total / iterations, 4) for name, total in totals.items()}


def main() -> None:
    os.environ |= ON_LOOPBACK
    start_tensorflow("cpu", ACTORS, ACTORS)
    address, results = free_address(), {}
    with ray_node(address, head=True, cpus=ACTORS):
        for name, flags in METHODS.items():
            each = measure(flags | {"ray_address": address, "threads": ACTORS})
            results[name] = {"each_iteration": each}
            print(name, results[name], flush=True)
    save_results("scaling", results)


if __name__ == "__main__":
    main()
