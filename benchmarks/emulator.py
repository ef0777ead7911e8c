"""The bare emulator's steps per second on Pong: the yardstick for any learner."""

import random
import subprocess
import sys
import time

from agent.machine import usable_cores
from benchmarks.harness import ROOT
from envs.atari import load_emulator

BARE_SECONDS = 8


def bare_rate() -> float:
    """On one core: four frames of a random action a step, and nothing else."""
    ale, steps = load_emulator("pong"), 0
    actions, started = ale.getMinimalActionSet(), time.perf_counter()
    while (seconds := time.perf_counter() - started) < BARE_SECONDS:
        action = random.choice(actions)
        for _ in range(4):
            ale.act(action)
        if ale.game_over():
            ale.reset_game()
        steps += 1
    return steps / seconds


def bare_rate_of_all_cores() -> float:
    command = [
        sys.executable,
        "-c",
        "from benchmarks.emulator import bare_rate; print(bare_rate())",
    ]
    processes = [
        subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) for _ in range(usable_cores())
    ]
    return round(sum(float(process.communicate()[0]) for process in processes), 1)
