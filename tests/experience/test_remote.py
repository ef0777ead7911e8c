"""Other people's games on Ray. A policy without a network keeps TensorFlow out of the actors."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

from agent.backend.threads import ThreadPool
from agent.errors import WorkerFailure
from agent.experience.random_policy import RandomPolicy
from agent.experience.ray.cluster import private_cluster_variables
from agent.experience.ray.pool import RayPool
from agent.experience.ray.sampler import GroupPlayer, RemoteSampler
from agent.experience.sampler import LocalSampler
from agent.interfaces import Plan
from envs.making import describe
from envs.protocol import GameSpec
from envs.vector import split_evenly
from tests.envs.test_vector import vector
from tests.helpers import ROOT

pytestmark = pytest.mark.slow
pytest.importorskip("ray")
MEMORY = np.zeros((3, 0), np.float32)


class Coin(RandomPolicy):
    def __init__(self):
        super().__init__(2)
        assert os.environ.get("http_proxy") != "off://"  # in an actor too

    def get_state(self):
        return {}

    def set_state(self, state):
        pass


@contextlib.contextmanager
def on_ray(spec):
    before = {name: os.environ.get(name) for name in private_cluster_variables()}
    with contextlib.closing(RayPool("local", 1, 60)) as pool:
        assert before == {name: os.environ.get(name) for name in before}
        spaces = describe(spec)
        pool.start(1, GroupPlayer, spec, spaces, 0, Coin)
        yield RemoteSampler(pool, spaces, split_evenly(3, 2), 0, MEMORY)


def a_wrapped_game_that_stacks_its_frames_resumes_on_ray_as_it_would_here():
    wrapper = "tests.envs.wrappers:bonus,gymnasium.wrappers:RecordEpisodeStatistics"
    wrapper += ",gymnasium.wrappers:NormalizeReward"
    spec = GameSpec(
        "tests.odd_envs:OwnStack-v0", False, frame_size=16, wrapper=wrapper, log_info="episode.r"
    )
    with vector(spec, count=3) as games:
        local = LocalSampler(games, ThreadPool(), 0, MEMORY)
        local.collect(Coin(), Plan(5))
        local.clear_info()
        state, expected = local.get_state(), local.collect(Coin(), Plan(10))
        wrappers = local.get_wrapper_states()
    with on_ray(spec) as remote:
        reports = []
        remote.on_restore = lambda *report: reports.append(report)
        remote.set_state(state)
        found = remote.collect(Coin(), Plan(10))
    assert (reports[0], reports[-1], remote.envs_not_restored) == ((0, 15), (15, 15), 0)
    np.testing.assert_array_equal(found.observations, expected.observations)
    np.testing.assert_array_equal(found.rewards, expected.rewards)
    assert remote.get_wrapper_states() == wrappers != ("",)
    games, info = remote.take_finished(), remote.info_means()
    assert (games, info) == (local.take_finished(), local.info_means())
    assert info["info_episode.r"] == pytest.approx(np.mean([game.score for game in games]) + 0.7)


def a_users_traceback_comes_back():
    with (
        on_ray(GameSpec("tests.odd_envs:Raising-v0", atari=False)) as remote,
        pytest.raises(WorkerFailure, match=r"(?s)odd_envs.py.*the joystick fell off$") as caught,
    ):
        remote.collect(Coin(), Plan(2))
    assert "site-packages/ray" not in str(caught.value)


def test_on_ray():
    """In a process of its own, since Ray changes the environment and remembers its token."""
    checks = (
        a_wrapped_game_that_stacks_its_frames_resumes_on_ray_as_it_would_here,
        a_users_traceback_comes_back,
    )
    code = "; ".join([f"from {__name__} import *", *(f"{check.__name__}()" for check in checks)])
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, timeout=300)
