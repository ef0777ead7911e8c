import contextlib
import threading

import numpy as np
import pytest

from agent.backend.threads import ThreadPool
from agent.experience.random_policy import RandomPolicy
from agent.experience.sampler import LocalSampler
from agent.interfaces import Plan
from envs.protocol import GameSpec
from tests.envs.test_vector import vector


class Counting(RandomPolicy):
    """Always goes right; its value is the position plus 10, and its memory counts the steps."""

    def act(self, observations, memory, first, draws, noise=None):
        decision = super().act(observations, memory + 1, first, draws)
        return decision._replace(
            actions=np.ones(len(first), int), values=observations.argmax(axis=1) + 10.0
        )


def test_a_rollout_across_a_time_limit():
    spec = GameSpec("Toy/Corridor-v0", atari=False, max_frames=3)
    with vector(spec, count=3) as games:
        sampler = LocalSampler(games, ThreadPool(2), 0, np.zeros((3, 1), np.float32))
        rollout, later = (
            sampler.collect(Counting(2), Plan(4)),
            sampler.collect(Counting(2), Plan(1)),
        )
    assert rollout.observations[:, 2].argmax(axis=1).tolist() == [0, 1, 2, 0, 1]
    assert rollout.values[:, 2].tolist() == [10, 11, 12, 10, 11]
    assert rollout.first[:, 2].tolist() == [True, False, False, True, False]
    assert rollout.truncated[:, 2].tolist() == [False, False, True, False]
    assert not rollout.terminated.any()
    assert rollout.final_values[:, 2].tolist() == [0, 0, 13, 0]
    assert later.memory.tolist() == [[4]] * 3  # looking at values leaves no trace
    assert (sampler.steps, sampler.take_finished()) == (15, [(0, 3, True, 0)] * 3)
    assert sampler.take_finished() == []


def test_the_score_so_far_is_of_the_episodes_that_are_being_played():
    with vector(GameSpec("CartPole-v1", atari=False, max_frames=3), count=3) as games:
        sampler, scores = LocalSampler(games, ThreadPool(), 0, np.zeros((3, 0), np.float32)), []
        for _ in range(4):
            sampler.collect(RandomPolicy(2), Plan(1))
            scores.append(sampler.unfinished_score)
    assert scores == [1, 2, 0, 1]


def test_draws_and_the_order_of_finished_games_do_not_depend_on_the_grouping():
    results = []
    for groups in (1, 3):
        with vector(GameSpec("CartPole-v1", atari=False), groups=groups) as games:
            sampler = LocalSampler(games, ThreadPool(groups), 0, np.zeros((5, 0), np.float32))
            actions = sampler.collect(RandomPolicy(2), Plan(100)).actions
            results.append((actions.tolist(), sampler.take_finished()))
    assert results[0] == results[1]
    assert len(results[0][1]) > 10


@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_lanes_keep_the_order(count):
    with contextlib.closing(ThreadPool(count)) as threads:
        assert threads.map(str, range(5)) == list("01234")


def test_lanes_run_at_the_same_time_and_pass_errors_on():
    meeting = threading.Barrier(2, timeout=30)
    with contextlib.closing(ThreadPool(2)) as threads:
        assert sorted(threads.map(lambda _: meeting.wait(), range(2))) == [0, 1]
        with pytest.raises(ZeroDivisionError):
            threads.map(lambda x: 1 / x, [1, 0])


def test_numbers_in_info_are_averaged_over_the_steps_that_have_them():
    spec = GameSpec("tests.odd_envs:Informative-v0", atari=False, log_info="time,end.height,no")
    with vector(spec, count=3) as games:
        sampler = LocalSampler(games, ThreadPool(2), 0, np.zeros((3, 0), np.float32))
        sampler.collect(RandomPolicy(2), Plan(2))
        sampler.collect(RandomPolicy(2), Plan(2))
        early = sampler.info_means()
        sampler.clear_info()
        sampler.collect(RandomPolicy(2), Plan(3))
        late, heights = sampler.info_means(), games.buffers.info[:, 1].copy()
    absent = {"info_end.height": np.nan, "info_no": np.nan}
    assert early == pytest.approx(absent | {"info_time": 2.5}, nan_ok=True)
    found = {"info_time": 6, "info_end.height": heights.mean()}
    assert late == pytest.approx(absent | found, nan_ok=True)
    assert len(set(heights)) == 3
