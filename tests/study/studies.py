"""Small studies of random search on CartPole, which trains without TensorFlow."""

import shlex

from agent.cli.studies import FLAGS, parse_study
from agent.study.plan import plan_study
from tests.helpers import train_here

TINY = {"alg": "ars", "env": "CartPole-v1", "directions": 2, "num_timesteps": 300, "workers": 1}
TINY_LINE = " ".join(f"--{name} {value}" for name, value in TINY.items())


def plan(line, folder):
    return plan_study(parse_study("sweep", "", FLAGS, shlex.split(line)).study, folder)


def names(line, folder):
    return [job.name for job in plan(line, folder).jobs]


def tiny_run(directory, **settings):
    train_here(directory, **TINY | settings)
    return directory
